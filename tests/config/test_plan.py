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


@pytest.mark.parametrize(
    ("environments", "skipped", "baselines"),
    [
        ("{a: {}, b: {}, c: {}}", "a", "--b"),
        ("{a: {}, b: {}, c: {}}", "b", "--a"),
        ("{a: {}, b: {}, c: {}}", "ab", "---"),
        ("{a: {}, b: {}, c: {baseline: b}}", "b", "--a"),
        ("{a: {}, b: {backend: tftrt}, c: {}}", "a", "-c-"),
        ("{a: {}, b: {}, c: {}}\nbaseline: c", "c", "-a-"),
        ("{a: {}, b: {baseline: c}, c: {baseline: d}, d: {baseline: a}}", "a", "-cd-"),
    ],
)
def test_a_skipped_baseline_gives_way(load, environments, skipped, baselines):
    settings = load(f"{MATRIX}environments: {environments}").skipping(dict.fromkeys(skipped, "why"))
    plans = plan_cells(settings, expand(settings))
    assert "".join(plan.baseline or "-" for plan in plans) == baselines
    assert "".join(plan.id.environment for plan in plans if plan.skipped) == skipped


def test_what_one_host_skips_is_not_stored_or_sent(load):
    written = load(MATRIX + "environments: {a: {}, b: {}, c: {}}")
    settled = written.skipping({"a": "why"})
    assert [cell.environment for cell in expand(settled, "c")] == ["b", "c"]
    assert settled.model_dump_json() == written.model_dump_json()
    assert not written.skipped
