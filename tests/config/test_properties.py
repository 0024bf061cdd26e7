import contextlib
import json
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.config.samples import FULL, matrix
from trtmatrix.config.plan import expand
from trtmatrix.config.schema import schema_text
from trtmatrix.config.settings import Settings
from trtmatrix.core.errors import InputError

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=300, suppress_health_check=list(HealthCheck)
)

WORDS = st.sampled_from(
    ["", "off", "5%", "0", "-1", "nan", "1e999", "9" * 5000, "~x", ".", "a\0", "m.onnx", "cpu"]
)
VALUES = st.recursive(
    st.none() | WORDS | st.text(max_size=8) | st.integers() | st.floats(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(WORDS | st.text(max_size=5), inner, max_size=3)
    ),
    max_leaves=5,
)


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def loads_or_explains(load, content):
    with contextlib.suppress(InputError):
        loaded = load(content)
        assert expand(loaded)
        assert Settings.model_validate_json(loaded.model_dump_json()) == loaded


@seeded
@given(data=st.data())
def test_any_value_anywhere_is_refused_or_survives_storage(load, data):
    tree = json.loads(json.dumps(yaml.safe_load(FULL)))
    node, key = data.draw(st.sampled_from(list(places(tree))))
    node[key] = data.draw(VALUES)
    loads_or_explains(load, yaml.safe_dump(tree))


@seeded
@given(
    at=st.integers(0, len(FULL)), cut=st.integers(0, 9), typed=st.text("{}[]:,&*!|>'\"#-?% \t\nx", max_size=3)
)
def test_any_slip_of_the_finger_is_refused_or_survives_storage(load, at, cut, typed):
    loads_or_explains(load, FULL[:at] + typed + FULL[at + cut :])


@seeded
@given(name=st.from_regex(r"[\w][\w.+-]{0,10}", fullmatch=True), percent=st.integers(0, 999))
def test_names_and_percentages_arrive_as_typed(load, name, percent):
    loaded = load(f"models:\n  {name}: m.onnx\nenvironments: {{e: {{}}}}\ngates: {{latency: {percent}%}}")
    assert (list(loaded.models), loaded.gates.latency) == ([name], percent / 100)


def test_the_published_schema_is_current():
    published = Path(__file__).parents[2] / "docs/matrix.schema.json"
    assert published.read_text() == schema_text(), f"Run: python -m trtmatrix.config.schema > {published}"


def test_the_schema_describes_what_is_typed():
    schema = json.loads(schema_text())
    jsonschema.validate(json.loads(json.dumps(yaml.safe_load(FULL))), schema)
    for wrong in ("gates: {latency: 5}", "precision: fp16", "precisions: [fp61]"):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(yaml.safe_load(matrix(top=wrong)), schema)
