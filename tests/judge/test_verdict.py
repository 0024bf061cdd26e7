"""The rules of the verdict, from the results of checks to decided cells."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trtmatrix.config.plan import expand, plan_cells
from trtmatrix.config.settings import Settings
from trtmatrix.core.check_result import CheckResult, Figures, ended, made, missed
from trtmatrix.core.results import Accuracy, Failure, Finding, MetricResult, OutputAccuracy, Probe
from trtmatrix.judge.verdict import decide, verdict_of
from trtmatrix.pipeline.assemble import assemble

CAUSES = {"failed": "crash"} | {
    cause: cause for cause in ("fallback", "unsupported", "wrong-format", "optional", "unavailable")
}
FINDINGS = {
    "inaccurate": [Finding(kind="inaccurate", severity="fail", message=".")],
    "jitters": [Finding(kind="nondeterministic", severity="note", message=".")],
}


def results_of(plan, state):
    if state in CAUSES:
        return [ended("execution", Failure(stage="load", cause=CAUSES[state], text="it did not"))]
    figures = Figures(
        accuracy=Accuracy(against="the reference", samples=1, outputs=[]),
        determinism={"repeats": Probe(runs=30, distinct=2 if state == "jitters" else 1)},
    )
    first, *others = (CheckResult(check=made(name, 1)) for name in plan.required)
    later = {
        "lost": [ended("latency", Failure(stage="inference", cause="crash", text="it crashed"))],
        "unproven": [CheckResult(check=made("accuracy", 0))],
    }
    return [first.replace(figures=figures, findings=FINDINGS.get(state, [])), *others, *later.get(state, [])]


def planned(environments, **more):
    matrix = Settings(models={"m": "m.onnx"}, environments=environments, precisions=["fp16"], **more)
    return plan_cells(matrix, expand(matrix))


def decided(states, environments=None, **more):
    environments = environments or {name: {} for name in states}
    plans = planned(environments, **more)
    return decide([assemble(plan, results_of(plan, states[plan.id.environment])) for plan in plans], plans)


@pytest.mark.parametrize(
    ("baseline", "candidate", "verdict", "kinds"),
    [
        ("right", "right", "pass", []),
        ("right", "inaccurate", "fail", ["inaccurate"]),
        ("right", "failed", "fail", ["failed"]),
        ("right", "fallback", "fail", ["fallback"]),
        ("right", "unsupported", "fail", ["unsupported"]),
        ("right", "wrong-format", "pass", []),
        ("right", "jitters", "fail", ["nondeterministic"]),
        ("jitters", "jitters", "pass", ["nondeterministic"]),
        ("inaccurate", "right", "pass", ["fixed"]),
        ("failed", "right", "pass", ["fixed"]),
        ("inaccurate", "inaccurate", "fail", ["inaccurate"]),
        ("inaccurate", "unsupported", "fail", ["unsupported"]),
        ("inaccurate", "unavailable", "fail", []),
        ("failed", "failed", "fail", ["failed"]),
        ("lost", "right", "undecided", []),
        ("right", "lost", "fail", ["failed"]),
        ("right", "unproven", "undecided", []),
        ("failed", "unproven", "undecided", []),
        ("unsupported", "right", "pass", []),
        ("unsupported", "unsupported", "undecided", []),
        ("optional", "optional", "undecided", []),
        ("optional", "right", "undecided", []),
        ("unavailable", "right", "undecided", []),
        ("unavailable", "inaccurate", "fail", ["inaccurate"]),
        ("right", "unavailable", "undecided", []),
    ],
)
def test_what_fails_a_run(baseline, candidate, verdict, kinds):
    cells = decided({"old": baseline, "new": candidate})
    assert verdict_of(cells) == verdict
    assert [finding.kind for finding in cells[1].findings] == kinds


def test_a_candidate_that_is_also_a_baseline_keeps_its_fault():
    cells = decided(
        {"a": "right", "b": "inaccurate", "c": "right"}, {"a": {}, "b": {}, "c": {"baseline": "b"}}
    )
    assert [own.verdict for own in cells] == ["pass", "fail", "pass"]


@pytest.mark.parametrize(
    ("scope", "verdict"),
    [
        ({}, "pass"),
        ({"precision": "fp16"}, "pass"),
        ({"precision": "fp32"}, "fail"),
        ({"environment": "old"}, "fail"),
    ],
)
def test_a_waiver_covers_only_what_it_names(scope, verdict):
    cells = decided(
        {"old": "right", "new": "inaccurate"}, accept=[{"kind": "inaccurate", "reason": "agreed", **scope}]
    )
    assert verdict_of(cells) == verdict


def test_a_model_that_ran_on_no_gpu_is_undecided_although_a_cpu_ran_it():
    cells = decided({"trt": "unsupported", "cpu": "right"}, {"trt": {}, "cpu": {"backend": "onnxruntime"}})
    assert verdict_of(cells) == "undecided"


@pytest.mark.parametrize(("error", "shared"), [(0.011, True), (0.5, False), (None, False)])
def test_a_candidate_far_worse_than_its_wrong_baseline_has_a_fault_of_its_own(error, shared):
    def wrong(plan, rel_l2):
        accuracy = Accuracy(
            against="", samples=1, outputs=[OutputAccuracy(name="y", passed=False, rel_l2=rel_l2)]
        )
        finding = Finding(kind="inaccurate", severity="fail", message=".", output="y")
        result = CheckResult(
            check=made("accuracy", 1), figures=Figures(accuracy=accuracy), findings=[finding]
        )
        return assemble(plan, [*results_of(plan, "right"), result])

    plans = planned({"old": {}, "new": {}})
    _, candidate = decide([wrong(plans[0], 0.01), wrong(plans[1], error)], plans)
    assert candidate.findings[0].also_in_baseline == shared


@pytest.mark.parametrize(("value", "shared"), [(0.8, True), (0, False)])
def test_so_has_one_whose_metric_loses_far_more(value, shared):
    def wrong(plan, value):
        metric = MetricResult(name="top-1 accuracy", value=value, reference=1, limit=0.9, passed=False)
        figures = Figures(accuracy=Accuracy(against="", samples=1, outputs=[], metrics=[metric]))
        result = CheckResult(check=made("accuracy", 1), figures=figures, findings=FINDINGS["inaccurate"])
        return assemble(plan, [*results_of(plan, "right"), result])

    plans = planned({"old": {}, "new": {}})
    _, candidate = decide([wrong(plans[0], 0.84), wrong(plans[1], value)], plans)
    assert candidate.findings[0].also_in_baseline == shared


FAULT_OF = {
    "accuracy": "inaccurate",
    "baseline": "inaccurate",
    "determinism": "nondeterministic",
    "latency": "slower",
}
LOST = Failure(stage="inference", cause="unavailable", text="its environment was stopped")


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.data())
def test_losing_a_measurement_never_makes_a_pass(data):
    """It is missed, or empty, or it ends its cell. A baseline may also crash at any point after its start."""
    plans = planned({"a": {}, "b": {}, "c": {"baseline": data.draw(st.sampled_from("ab"))}})

    def result(name):
        fails = name in FAULT_OF and data.draw(st.integers(0, 5)) == 0
        findings = [Finding(kind=FAULT_OF[name], severity="fail", message=".")] if fails else []
        return CheckResult(check=made(name, 1), findings=findings)

    def verdict(results):
        return verdict_of(decide([assemble(*pair) for pair in zip(plans, results, strict=True)], plans))

    results = [list(map(result, plan.required)) for plan in plans]
    cell = data.draw(st.integers(0, len(plans) - 1))
    at = data.draw(st.integers(0, len(results[cell]) - 1))
    name, before, after = plans[cell].required[at], results[cell][:at], results[cell][at + 1 :]
    ways = [
        [*after],
        [missed(name, "."), *after],
        [CheckResult(check=made(name, 0)), *after],
        [ended(name, LOST)],
    ]
    if at:
        ways.append([ended(name, LOST.replace(cause="crash"))])
    results[cell] = before + data.draw(st.sampled_from(ways))
    assert verdict(results) != "pass"
