"""A pass is proven, and a fail is the release's."""

import pytest

from tests.matrix.harness import HOST, normal, planted, run, save_model, small_network, upgrade

GATED = {"gates": {"latency": "5%"}}
SLOW = "time.sleep(0.02)"


def crashing(folder, processes, wrong_in=()):
    """Crashes in these processes, counted from 1. The first makes the checks, and the others are timed."""
    tally = str(folder / "processes")
    body = f"""
        if call == 0:
            with open({tally!r}, "a") as file:
                file.write(".")
            if os.path.getsize({tally!r}) in {processes}:
                os.abort()
        if os.path.getsize({tally!r}) in {wrong_in}:
            outputs[0] *= 2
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


def test_a_baseline_that_is_wrong_once_still_sets_the_standard(tmp_path, cache):
    body = f"""
        if call == 30 and not os.path.exists({str(tmp_path / "seen")!r}):
            os.mkdir({str(tmp_path / "seen")!r})
            outputs[0][0, 0] += 1
    """
    environments = {"old": planted(tmp_path, body, "old"), "new": planted(tmp_path, SLOW)}
    settings = GATED | {"determinism": {"repeats": 30}}  # The batches follow the repeats.
    outcome = run(tmp_path, cache, small_network(tmp_path), environments, **settings)
    assert (outcome.code, list(outcome.findings("new"))) == (1, ["slower"])
    assert "worked when tried again" in outcome.findings("old", severity="warning")["inaccurate"]


def test_a_baseline_that_is_wrong_and_then_crashes_gets_a_third_try(tmp_path, cache):
    environments = {"old": crashing(tmp_path, [2], wrong_in=[1]), "new": HOST}
    assert states(run(tmp_path, cache, small_network(tmp_path), environments), "new")["baseline"] == "made"


def test_mending_a_baseline_excuses_neither_any_slowdown_nor_memory(tmp_path, cache):
    model, old = small_network(tmp_path), planted(tmp_path, "outputs[0] *= 1.01", "old")
    outcome = run(tmp_path, cache, model, {"old": old, "new": planted(tmp_path, SLOW)}, **GATED)
    assert (outcome.code, states(outcome, "new")["latency"]) == (3, "missed")
    greedy = planted(tmp_path, "if call == 0: fault.kept = np.ones(400 << 20, 'u1')", "greedy")
    outcome = run(
        tmp_path, cache, model, {"old": old, "new": greedy}, gates={"latency": "off", "memory": "25%"}
    )
    assert (outcome.code, list(outcome.findings("new"))) == (1, ["more-memory"])


def test_a_baseline_that_fails_only_in_a_probe_is_lost_and_not_outdone(tmp_path, cache):
    old = planted(tmp_path, "if len(feed['x']) == 1: os.abort()")
    outcome = run(tmp_path, cache, small_network(tmp_path), {"old": old, "new": HOST})
    assert (outcome.code, outcome.findings("new", severity="warning")) == (3, {})


def test_resuming_tries_a_baseline_again_that_ran_out_of_memory(tmp_path, cache):
    (full := tmp_path / "full").touch()
    old = planted(tmp_path, f"if os.path.exists({str(full)!r}): raise MemoryError")
    model, environments = small_network(tmp_path), {"old": old, "new": HOST}
    assert run(tmp_path, cache, model, environments).cell("old")["failure"]["cause"] == "memory"
    full.unlink()
    assert run(tmp_path, cache, model, environments, "--resume").cell("old")["status"] == "ok"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("outputs[0][0, 0] += 30", "outputs[0] *= 0"),
        ("outputs[0][0, 0] = np.nan", "outputs[0] *= np.nan"),
        ("if call > 2: os.abort()", "os.abort()"),
        ("if call % 2 and call < 20: outputs[0] += 0.01", "if call % 2 and call < 20: outputs[0] += 100"),
    ],
    ids=["values", "NaN", "batches", "spread"],
)
def test_a_candidate_that_is_far_worse_does_not_fail_like_its_baseline(tmp_path, cache, old, new):
    model = small_network(tmp_path, rows=12) | {"shapes": {"default": {"x": [4, 64]}}}
    environments = {"old": planted(tmp_path, old, "old"), "new": planted(tmp_path, new, "new")}
    repeats = {"repeats": 2 if "abort" in old else 30}
    assert "Do not move" in run(tmp_path, cache, model, environments, determinism=repeats).output


def test_a_metric_that_a_candidates_outputs_break_fails_that_candidate(tmp_path, cache):
    (tmp_path / "m.py").write_text("def f(got, right, labels): return 1 / float(abs(got['y']).max())")
    model = small_network(tmp_path) | {"metrics": ["m.py:f"], "tolerances": {"y": {"ignore": True}}}
    outcome = upgrade(tmp_path, cache, model, "outputs[0] *= 0")
    assert outcome.code == 1
    assert "ZeroDivisionError" in outcome.findings("new")["inaccurate"]


@pytest.mark.parametrize("side", ["old", "new"])
@pytest.mark.parametrize(
    "error",
    ["CUDA initialization failure with error: 35", "CUDA-capable device(s) is/are busy or unavailable"],
)
def test_an_old_driver_or_a_busy_gpu_is_no_fault_of_a_release(tmp_path, cache, side, error):
    broken = planted(tmp_path, f"raise RuntimeError({error!r})")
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
