"""The rules of the verdict, from the results of checks to decided cells."""

import pytest

from trtmatrix.config.plan import expand, plan_cells
from trtmatrix.config.settings import Settings
from trtmatrix.core.check_result import CheckResult, Figures, ended, made
from trtmatrix.core.results import Accuracy, Failure, Finding, Probe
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
    return [first.replace(figures=figures, findings=FINDINGS.get(state, [])), *others]


def decided(states, environments=None, **settings):
    environments = environments or {name: {} for name in states}
    settings = Settings(models={"m": "m.onnx"}, environments=environments, precisions=["fp16"], **settings)
    plans = plan_cells(settings, expand(settings))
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
