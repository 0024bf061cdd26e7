"""A pass is proven, and a fail is the release's."""

import pytest

from tests.matrix.harness import HOST, normal, planted, run, save_model, small_network, upgrade

GATED = {"gates": {"latency": "5%"}}
SLOW = "time.sleep(0.02)"


def crashing(folder, processes):
    """Crashes in these processes, counted from 1. The first makes the checks, and the others are timed."""
    tally = str(folder / "processes")
    body = f"""
        if call == 0:
            with open({tally!r}, "a") as file:
                file.write(".")
            if os.path.getsize({tally!r}) in {processes}:
                os.abort()
    """
    return planted(folder, body, "crashing")


def states(outcome, environment):
    return {check["name"]: check["state"] for check in outcome.cell(environment)["checks"]}


@pytest.mark.parametrize("process", [1, 3], ids=["checks", "timing"])
def test_a_baseline_that_crashes_once_is_tried_again_and_still_sets_the_standard(tmp_path, cache, process):
    environments = {"old": crashing(tmp_path, [process]), "new": planted(tmp_path, SLOW)}
    outcome = run(tmp_path, cache, small_network(tmp_path), environments, **GATED)
    assert (outcome.code, list(outcome.findings("new"))) == (1, ["slower"])
    assert "worked when tried again" in outcome.findings("old", severity="warning")["failed"]


def test_a_baseline_that_is_lost_in_timing_leaves_the_run_undecided(tmp_path, cache):
    environments = {"old": crashing(tmp_path, range(3, 99)), "new": planted(tmp_path, SLOW)}
    outcome = run(tmp_path, cache, small_network(tmp_path), environments, **GATED)
    assert (outcome.code, states(outcome, "new")["latency"]) == (3, "missed")
    assert not outcome.cell("new")["findings"]


def test_a_baseline_that_never_runs_is_mended_and_nothing_is_compared(tmp_path, cache):
    environments = {"old": crashing(tmp_path, range(99)), "new": HOST}
    outcome = run(tmp_path, cache, small_network(tmp_path), environments, **GATED)
    assert (outcome.code, states(outcome, "new")["latency"]) == (0, "not-applicable")
    assert "It now runs" in outcome.findings("new", severity="warning")["fixed"]


@pytest.mark.parametrize("side", ["old", "new"])
def test_an_old_driver_is_no_fault_of_a_release(tmp_path, cache, side):
    broken = planted(tmp_path, "raise RuntimeError('CUDA initialization failure with error: 35')")
    outcome = run(tmp_path, cache, small_network(tmp_path), {"old": HOST, "new": HOST} | {side: broken})
    assert (outcome.code, outcome.cell(side)["failure"]["cause"]) == (3, "unavailable")


def test_an_accepted_failure_proves_nothing(tmp_path, cache):
    accept = [{"kind": "failed", "reason": "known"}]
    outcome = upgrade(tmp_path, cache, small_network(tmp_path), "os.abort()", accept=accept)
    assert outcome.code == 3
    assert "0 of 1 cell tested" in outcome.output


def test_one_release_on_both_sides_is_no_upgrade(tmp_path, cache):
    outcome = run(tmp_path, cache, small_network(tmp_path), {"ort-1.30": HOST, "ort-1.32": HOST})
    assert "PASS: No upgrade was tested: ort-1.30 and ort-1.32 both load onnxruntime" in outcome.output
    assert "can replace" not in outcome.output


def test_a_model_that_accepts_no_synthetic_inputs_asks_for_some(tmp_path, cache):
    text = "g (float[N, M] x) => (float[K, 1237] y) { y = Concat<axis=0>(x, w) }"
    model = save_model(tmp_path, text, {"w": normal(1, 1237)})
    outcome = run(tmp_path, cache, model, {"old": HOST, "new": HOST})
    assert (outcome.code, outcome.findings("new")) == (3, {})
    assert "Concat_0. Give it `inputs:`" in outcome.cell("new")["undecided"]


def test_a_metric_is_in_every_summary(tmp_path, cache):
    outcome = run(tmp_path, cache, small_network(tmp_path) | {"metrics": ["agreement"]}, {"only": HOST})
    assert "top-1 agreement: 1" in outcome.output
    for name in ("summary.md", "results.csv", "junit.xml", "report.html"):
        assert "top-1 agreement" in (outcome.folder / name).read_text()
