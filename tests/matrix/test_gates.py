"""Timing and gates in whole runs, on the real ONNX Runtime with planted faults."""

from pathlib import Path

import pytest

from tests.matrix.harness import HOST, normal, planted, release, run, save_model, small_network
from tests.matrix.test_builds import Builder

# The runtime has no CUDA graphs here, so one is grafted on. It makes a call ten times as quick.
_GRAPHS = """
import abc

def graft(cls):
    if cls.__name__ == "Session":
        cls.capture = lambda self, feed: {captures}
        cls.time = lambda self, feed, count, graph: dict.fromkeys(
            ("compute", "enqueue", "end_to_end"), [0.1 if graph else 1.0] * count
        )

abc.ABC.__init_subclass__ = classmethod(graft)
"""


def test_one_cell_that_captures_no_graph_costs_only_its_pair_the_graph(tmp_path, cache):
    environments = {name: planted(tmp_path, "pass", name) for name in ("old", "new", "plain")}
    for name in environments:
        Path(tmp_path, name, "sitecustomize.py").write_text(_GRAPHS.format(captures=name != "plain"))
    outcome = run(tmp_path, cache, small_network(tmp_path), environments, gates={"latency": "5%"})
    compared = [
        round(ms, 3) for name in ("new", "plain") for ms in outcome.cell(name)["latency"]["compared_ms"]
    ]
    assert (outcome.code, compared) == (0, [0.1, 0.1, 1, 1])
    assert "plain cannot capture" in outcome.findings("plain", severity="warning")["launch-bound"]


def test_latency_that_is_off_takes_one_round(tmp_path, cache):
    outcome = run(tmp_path, cache, small_network(tmp_path), {"old": HOST, "new": HOST})
    cell = outcome.cell("new")
    assert (cell["latency"]["rounds"], cell["determinism"]["processes"]["runs"]) == (1, 2)
    assert {check["state"] for check in cell["checks"]} == {"made"}
    assert "measuring memory" not in outcome.output


STEADY = "time.sleep(0.002)\n"
# Fresh pages take time, so a leak slows the calls that would show it.
LEAKS = "if call < 200: time.sleep(0.01); globals().setdefault('kept', []).append(np.ones(1 << 18))"


@pytest.mark.parametrize(
    ("gates", "fault", "kind"),
    [
        ({"p99": "2x"}, "time.sleep(0.06 * (call % 40 == 39))", "slower"),
        (
            {"throughput": "30%"},
            "with globals().setdefault('lock', threading.Lock()): time.sleep(0.002)",
            "slower",
        ),
        ({"memory": "300MB"}, LEAKS, "more-memory"),
        ({}, LEAKS, "more-memory"),
        ({}, "if not call: np.ones(1 << 26)", "more-memory"),
    ],
    ids=["stalls", "a lock", "a leak", "a leak by default", "a peak by default"],
)
def test_a_planted_fault_fails_its_gate_alone(tmp_path, cache, gates, fault, kind):
    faulty = fault if "lock" in fault else STEADY + fault
    environments = {"old": planted(tmp_path, STEADY, "old"), "new": planted(tmp_path, faulty, "new")}
    outcome = run(tmp_path, cache, small_network(tmp_path), environments, gates={"latency": "off"} | gates)
    assert (outcome.code, list(outcome.findings("new"))) == (1, [kind])
    assert outcome.cell("new")["gates"][next(iter(gates), "memory")]["verdict"] == "fail"


def test_a_release_passes_against_itself_all_that_can_be_measured(tmp_path, cache):
    gates = {"p99": "3x", "throughput": "30%", "memory": "5%", "energy": "10%", "build_time": "5x"}
    environments = {"old": HOST, "new": HOST}
    outcome = run(tmp_path, cache, small_network(tmp_path), environments, gates={"latency": "1s"} | gates)
    cell = outcome.cell("new")
    assert (outcome.code, outcome.findings("new")) == (3, {})
    assert [check["name"] for check in cell["checks"] if check["state"] != "made"] == ["energy"]
    assert "no power meter" in cell["undecided"]
    assert [measure["verdict"] for measure in cell["gates"].values()] == ["pass"] * 5


def test_a_budget_that_both_miss_is_the_models_problem(tmp_path, cache):
    gates = {"latency": "off", "memory": "1MB"}
    outcome = run(tmp_path, cache, small_network(tmp_path), {"old": HOST, "new": HOST}, gates=gates)
    assert (outcome.code, outcome.cell("new")["findings"][0]["also_in_baseline"]) == (1, True)
    assert "Do not move" not in outcome.output


def test_build_time_is_of_fresh_builds_in_every_run(tmp_path, cache):
    old, new = Builder(tmp_path, "old", "time.sleep(0.1)"), Builder(tmp_path, "new", "time.sleep(1)")
    settings = {"gates": {"latency": "off", "build_time": "2x"}, "determinism": {"builds": 1}}
    for builds in (4, 7):
        environments = {"old": old.settings, "new": new.settings}
        outcome = run(tmp_path, cache, small_network(tmp_path), environments, **settings)
        assert (list(outcome.findings("new")), new.builds >= builds) == (["slower-build"], True)


def test_the_scratch_memory_of_a_real_release_fails_its_gate(tmp_path, shared_cache):
    """https://github.com/microsoft/onnxruntime/issues/28466"""
    text = """g (float[2, 1, 40, 40, 40] x) => (float[2, 2, 40, 40, 40] y) {
        a = Conv(x, v) y = Conv<pads=[2, 2, 2, 2, 2, 2]>(a, w) }"""
    weights = {"v": normal(32, 1, 1, 1, 1), "w": normal(2, 32, 5, 5, 5)}
    environments = {version: release(version) | {"threads": 2} for version in ("1.23.0", "1.23.2")}
    gates = {"latency": "off", "memory": "25%"}
    outcome = run(tmp_path, shared_cache, save_model(tmp_path, text, weights), environments, gates=gates)
    assert (outcome.code, list(outcome.findings("1.23.2"))) == (1, ["more-memory"])
