import pytest

from trtmatrix.config.plan import expand, plan_cells
from trtmatrix.config.settings import Settings

MATRIX = "models: {m: m.onnx}\nprecisions: fp32\n"


@pytest.fixture(params=["typed", "stored"])
def plans(request, load):
    """Settings are stored with a run and sent to nodes, and must mean the same afterwards."""

    def plans(text):
        settings = load(MATRIX + text)
        if request.param == "stored":
            settings = Settings.model_validate_json(settings.model_dump_json())
        return plan_cells(settings, expand(settings))

    return plans


@pytest.mark.parametrize(
    ("top", "inner", "allowance"),
    [
        ("{latency: off}", "{}", None),
        ("{latency: 10%}", "{}", 0.1),
        ("{latency: off}", "{latency: 5%}", 0.05),
        ("{}", "{latency: off}", None),
        ("{}", "{}", 0.05),
    ],
)
def test_gates_are_inherited_key_by_key(plans, top, inner, allowance):
    _, candidate = plans(f"gates: {top}\nenvironments: {{a: {{}}, b: {{gates: {inner}}}}}")
    assert candidate.gates.latency == allowance
    assert ("latency" in candidate.required) == (allowance is not None)


def test_a_count_that_is_typed_is_run_in_full_even_if_it_is_the_default(plans):
    (plan,) = plans("environments: {a: {}}\ndeterminism: {repeats: 30}")
    assert plan.seconds_for("repeats") > 1e6
    assert plan.seconds_for("rounds") == 0.5


@pytest.mark.parametrize("kind", ["history-step", "tensorrt-share"])
def test_every_kind_of_finding_can_be_accepted(plans, kind):
    (plan,) = plans(f"environments: {{a: {{}}}}\naccept: {{kind: {kind}, reason: known}}")
    assert plan.waives(kind)
