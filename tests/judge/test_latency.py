import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trtmatrix.core.results import Cell, Latency
from trtmatrix.judge.latency import Sample, ratio
from trtmatrix.judge.speed import Comparison, against_higher_precision, against_native

seeded = settings(derandomize=True, deadline=None, max_examples=50)


def rounds(random, ms, count, spread=0.002, builds=(1.0,), end_to_end=1.0):
    def sample(index):
        own = ms * builds[index % len(builds)] * np.exp(random.normal(0, spread))
        slices = own * np.exp(random.normal(0, 0.002, (5, 3)))
        return Sample(
            index % len(builds), {"compute": slices.tolist(), "end_to_end": (slices * end_to_end).tolist()}
        )

    return {index: sample(index) for index in range(count)}


def judged(own, baseline, allowance=0.05):
    latency = Latency(median_ms=1, p90_ms=1, p99_ms=1, end_to_end_ms=1, throughput=1, rounds=len(own))
    latency, finding = Comparison(own, baseline, True, allowance, 1).judge(latency, "a", "time is up")
    identity = {"model": "m", "environment": "b", "precision": "fp16", "shape": "s", "status": "ok"}
    return Cell(**identity, latency=latency, findings=[finding] if finding else [], undecided=latency.reason)


@seeded
@given(st.integers(0), st.floats(0.01, 100), st.integers(3, 20))
def test_swapping_the_sides_inverts_the_interval(seed, factor, count):
    random = np.random.default_rng(seed)
    a, b = rounds(random, factor, count, 0.05), rounds(random, 1, count, 0.05)
    there, back = ratio(a, b, "compute", 4), ratio(b, a, "compute", 4)
    assert there.low < there.value < there.high
    assert (there.value, there.low) == pytest.approx((1 / back.value, 1 / back.high))


@pytest.mark.parametrize("spread", [0.002, 0.1])
@pytest.mark.parametrize("count", [3, 12])
def test_the_interval_covers_the_true_ratio(spread, count):
    random = np.random.default_rng(0)
    found = [
        ratio(rounds(random, 1.2, count, spread), rounds(random, 1, count, spread), "compute", 1)
        for _ in range(400)
    ]
    assert sum(not own.low <= 1.2 <= own.high for own in found) <= 20


def test_more_comparisons_widen_the_interval():
    random = np.random.default_rng(0)
    a, b = rounds(random, 1, 6), rounds(random, 1, 6)
    assert ratio(a, b, "compute", 100).high > ratio(a, b, "compute", 1).high


@pytest.mark.parametrize(
    ("factor", "verdict", "outcome"),
    [
        (1, "same", "pass"),
        (1.03, "same", "pass"),
        (0.8, "faster", "pass"),
        (1.15, "slower", "fail"),
        (1.05, "inconclusive", "undecided"),
    ],
)
def test_verdicts(factor, verdict, outcome):
    random = np.random.default_rng(1)
    cell = judged(rounds(random, factor, 6), rounds(random, 1, 6))
    assert (cell.latency.verdict, cell.verdict) == (verdict, outcome)


def test_a_ratio_at_the_allowance_gets_no_more_rounds_but_a_noisy_one_does():
    random = np.random.default_rng(1)
    assert not Comparison(rounds(random, 1.05, 6), rounds(random, 1, 6), True, 0.05, 1).open
    assert Comparison(rounds(random, 1, 6, 0.2), rounds(random, 1, 6, 0.2), True, 0.05, 1).open


def test_one_unlucky_build_does_not_convict_a_release():
    random = np.random.default_rng(2)
    cell = judged(rounds(random, 1, 60, builds=(1.3, 1.3, 1.0)), rounds(random, 1, 60))
    assert cell.latency.verdict == "inconclusive"
    assert "builds of one release differ" in cell.latency.reason


def test_a_clear_end_to_end_slowdown_fails():
    random = np.random.default_rng(3)
    cell = judged(rounds(random, 1, 5, end_to_end=1.5), rounds(random, 1, 5))
    assert [finding.kind for finding in cell.findings] == ["slower"]


def test_a_gate_that_is_off_reports_without_judging():
    random = np.random.default_rng(4)
    cell = judged(rounds(random, 3, 3), rounds(random, 1, 3), allowance=None)
    assert cell.latency.ratio == pytest.approx(3, rel=0.02)
    assert (cell.verdict, cell.findings) == ("pass", [])


def test_stalls_that_leave_the_median_alone_fail():
    random = np.random.default_rng(5)
    stalling = rounds(random, 1, 5)
    for sample in stalling.values():
        for iterations in sample.slices["compute"]:
            iterations[0] *= 30
    cell = judged(stalling, rounds(random, 1, 5))
    assert cell.latency.ratio == pytest.approx(1, abs=0.02)
    assert "Some calls stall" in cell.findings[0].message


def test_a_lower_precision_that_is_slower_is_flagged():
    random = np.random.default_rng(6)
    fp32 = rounds(random, 1, 4)
    assert (
        against_higher_precision(rounds(random, 100, 4), fp32, "fp32", 1, on_gpu=True).severity == "warning"
    )
    assert against_higher_precision(rounds(random, 1, 4), fp32, "fp32", 1, on_gpu=True) is None


@pytest.mark.parametrize(("factor", "kinds"), [(0.5, []), (1.15, ["slower-than-native"])])
def test_the_gain_over_native_tensorflow_has_an_interval(factor, kinds):
    random = np.random.default_rng(7)
    own, native = rounds(random, factor, 5), rounds(random, 1, 5)
    latency, finding = against_native(judged(own, own).latency, own, native, "tf", 1)
    low, high = latency.native_speedup_interval
    assert low < 1 / factor < high
    assert ([finding.kind] if finding else []) == kinds
