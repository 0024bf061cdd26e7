"""The limits are measurements too: losing them never turns a fail or an undecided into a pass."""

from functools import cache

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.checks.test_limits import network
from tests.matrix.harness import normal
from trtmatrix.checks.accuracy.checker import OutputChecker


def passes(graph, got):
    result = graph.result([got])
    return result.check.state == "made" and all(each.severity != "fail" for each in result.findings)


def losing(widths):
    measured = OutputChecker._rounded_runs

    def fewer(self, graph, inputs, asked, gain=1):
        return measured(self, graph, inputs, tuple(set(asked) - widths), gain)

    return fewer


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_losing_probes_never_makes_a_pass(model, precision):
    graphs = cache(lambda head: network(model, head, precision, rows=4))

    @settings(derandomize=True, max_examples=40, deadline=None)
    @given(
        head=st.sampled_from(["logits", "softmax", "floor"]),
        part=st.sampled_from([np.s_[:], np.s_[1], np.s_[:, 7], np.s_[2, 3]]),
        decade=st.floats(-5, 0),
        widths=st.sets(st.integers(-4, 2)) | st.just(set(range(-4, 3))),
    )
    def holds(head, part, decade, widths):
        graph = graphs(head)
        got = graph.converted()
        got["y"][part] += (10**decade * normal(4, 200) * np.abs(got["y"]).mean())[part]
        assume(not passes(graph, got))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(OutputChecker, "_rounded_runs", losing(widths))
            assert not passes(graph, got)

    holds()


def test_without_probes_only_the_same_bits_or_the_users_limits_pass(model, monkeypatch):
    monkeypatch.setattr(OutputChecker, "_rounded_runs", lambda *_: [])
    graph = network(model, "logits", "fp32")
    near = {"y": graph.truth()["y"] * np.float32(1.0001)}
    assert passes(graph, graph.truth())
    assert "`tolerances:`" in graph.result([near]).check.reason
    assert passes(network(model, "logits", "fp32", tolerances={"y": {"rel_l2": 0.001}}), near)
