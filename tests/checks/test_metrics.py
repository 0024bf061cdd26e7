"""A metric judges only where it could show a fault."""

import numpy as np
import pytest

from tests.checks.test_limits import BODY, WEIGHTS
from tests.checks.test_picked_rows import CORNERS
from tests.matrix.harness import normal
from trtmatrix.core.errors import InputError


def scored_by(model, folder, expression):
    (folder / "m.py").write_text(f"import numpy as np\ndef f(got, right, _): return {expression}")
    metric = {"kind": "python", "python": folder / "m.py", "function": "f"}
    text = f"g (float[2, 64] x) => (float[2, 200] logits) {{ {BODY} }}"
    return model(text, WEIGHTS, {"x": normal(2, 64)}, "fp16", metrics=[metric])


def test_a_negative_error_may_fall_a_little_below_zero(model, tmp_path):
    graph = scored_by(model, tmp_path, "-np.square(got['logits'] - right['logits']).mean()")
    assert not graph.failures([graph.converted()])
    assert "The f is" in graph.failures([{"logits": graph.truth()["logits"] + 1}])[-1]


def test_a_function_that_is_infinite_for_the_reference_is_refused(model, tmp_path):
    graph = scored_by(model, tmp_path, "np.inf if (got['logits'] == right['logits']).all() else 60")
    with pytest.raises(InputError, match="inf for the reference itself"):
        graph.result([graph.converted()])


@pytest.mark.parametrize("kind", ["agreement", "cosine"])
def test_rows_of_one_value_have_no_best_class_or_direction(model, kind):
    text = "g (float[2, 64] x) => (float[2, 1] y) { a = MatMul(x, w) y = Sigmoid(a) }"
    parts, metrics = (text, {"w": normal(64, 1, seed=1)}, {"x": normal(2, 64)}), [{"kind": kind}]
    compared = model(*parts, metrics=metrics)
    assert compared.result([compared.truth()]).check.state == "made"
    ignored = model(*parts, metrics=metrics, tolerances={"y": {"ignore": True}})
    assert "the rows of 'y' have only 1 value" in ignored.result([compared.truth()]).check.reason


@pytest.mark.parametrize(("level", "state"), [(0, "made"), (99, "missed")])
def test_detections_prove_nothing_where_the_reference_has_none(model, level, state):
    picks = "row = Squeeze(logits, zero) over = Greater(row, level) y = Compress<axis = 0>(boxes, over)"
    weights = {
        "zero": np.array([0]),
        "level": np.array(level, "f"),
        "boxes": np.hstack([CORNERS, CORNERS + 40]),
    }
    settings = {"metrics": [{"kind": "detections"}], "tolerances": {"y": {"ignore": True}}}
    text = f"g (float[1, 64] x) => (float[N, 4] y) {{ {BODY} {picks} }}"
    graph = model(text, WEIGHTS | weights, {"x": normal(1, 64)}, **settings)
    assert graph.result([graph.converted()]).check.state == state
