"""Timing and gates in whole runs, on the real ONNX Runtime with planted faults."""

from pathlib import Path

from tests.matrix.harness import HOST, planted, run, small_network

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


def test_latency_that_is_off_takes_one_round_and_keeps_the_other_checks(tmp_path, cache):
    outcome = run(tmp_path, cache, small_network(tmp_path), {"old": HOST, "new": HOST})
    cell = outcome.cell("new")
    assert (cell["latency"]["rounds"], cell["determinism"]["processes"]["runs"]) == (1, 2)
    assert {check["state"] for check in cell["checks"]} == {"made"}
