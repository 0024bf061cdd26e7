import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trtmatrix.config.gates import Budget
from trtmatrix.judge.gates import Comparison, Side
from trtmatrix.judge.latency import Sample, ratio
from trtmatrix.judge.speed import against_higher_precision, against_native, figures, launch_bound

seeded = settings(derandomize=True, deadline=None, max_examples=50)


def rounds(random, ms, count, spread=0.002, builds=(1.0,), end_to_end=1.0):
    def sample(index):
        own = ms * builds[index % len(builds)] * np.exp(random.normal(0, spread))
        slices = own * np.exp(random.normal(0, 0.002, (5, 3)))
        return Sample(
            index % len(builds), {"compute": slices.tolist(), "end_to_end": (slices * end_to_end).tolist()}
        )

    return {index: sample(index) for index in range(count)}


def compared(candidate, baseline, allowance=0.05, builds="none"):
    return Comparison(Side("b", candidate, builds), Side("a", baseline, builds), allowance, 1)


def settled(random, factor, luck, builds=("timed", "timed")):
    """Measures and builds for as long as the comparison asks. `luck` is the deviation of a build's speed."""
    sides = [Side(name, {}, kind) for name, kind in zip("ba", builds, strict=True)]
    speeds, more = [[], []], [True, True]
    for index in range(50):
        for side, known, ms, wanted in zip(sides, speeds, (factor, 1), more, strict=True):
            known += [ms * np.exp(random.normal(0, luck * (side.builds == "timed")))] * wanted
            build = len(known) - 1 if wanted else index % len(known)
            side.rounds[index] = Sample(build, rounds(random, known[build], 1)[0].slices)
        comparison = Comparison(*sides, 0.05, 1)
        more = [False, False] if index < 2 or comparison.wants_rounds else comparison.wants_builds
        if index >= 2 and not (comparison.wants_rounds or any(more)):
            break
    return comparison.verdict, comparison.builds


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
    ("factor", "verdict"),
    [(1, "same"), (1.03, "same"), (0.8, "faster"), (1.15, "slower"), (1.05, "inconclusive")],
)
def test_verdicts(factor, verdict):
    random = np.random.default_rng(1)
    assert compared(rounds(random, factor, 6), rounds(random, 1, 6)).verdict == verdict


def test_a_ratio_at_the_allowance_gets_no_more_rounds_but_a_noisy_one_does():
    random = np.random.default_rng(1)
    assert not compared(rounds(random, 1.05, 6), rounds(random, 1, 6)).wants_rounds
    assert compared(rounds(random, 1, 6, 0.2), rounds(random, 1, 6, 0.2)).wants_rounds


@pytest.mark.parametrize(("factor", "verdict"), [(1.044, "same"), (1.056, "slower")])
def test_a_ratio_near_the_allowance_gets_the_rounds_that_settle_it(factor, verdict):
    random = np.random.default_rng(0)
    assert {settled(random, factor, 0, ("none", "none"))[0] for _ in range(50)} == {verdict}


def test_one_unlucky_build_does_not_convict_a_release():
    random = np.random.default_rng(2)
    unlucky = rounds(random, 1, 60, builds=(1.3, 1.3, 1.3, 1.0))
    comparison = compared(unlucky, rounds(random, 1, 60, builds=(1, 1, 1, 1)), builds="timed")
    assert comparison.verdict == "inconclusive"
    assert "builds of one release differ" in comparison.doubt("time is up")


@pytest.mark.parametrize(
    ("factor", "builds", "expected"),
    [
        (1, ("timed", "timed"), ("same", [1, 1])),
        (1.025, ("timed", "timed"), ("same", [2, 2])),
        (1.04, ("timed", "timed"), ("same", [3, 3])),
        (1.08, ("timed", "timed"), ("slower", [3, 3])),
        (1.177, ("timed", "timed"), ("slower", [2, 2])),
        (1.177, ("none", "timed"), ("slower", [1, 2])),
        (1.04, ("untimed", "untimed"), ("same", [1, 1])),
        (1.08, ("untimed", "untimed"), ("slower", [2, 2])),
    ],
)
def test_the_fewest_builds_settle_it(factor, builds, expected):
    assert settled(np.random.default_rng(0), factor, 0, builds) == expected


def test_a_release_is_never_slower_than_other_builds_of_itself():
    random = np.random.default_rng(0)
    verdicts = [settled(random, 1, 0.02)[0] for _ in range(100)]
    assert "slower" not in verdicts
    assert verdicts.count("inconclusive") <= 5


def test_gpu_time_is_judged_where_both_have_it_and_comes_with_its_two_figures():
    random = np.random.default_rng(3)
    baseline, candidate = rounds(random, 0.469, 4, end_to_end=1.44), rounds(random, 0.588, 4, end_to_end=1.35)
    found = compared(candidate, baseline).main
    assert (found.baseline, found.candidate, found.value) == pytest.approx((0.469, 0.588, 1.254), rel=0.005)
    for sample in candidate.values():
        del sample.slices["compute"]
    assert re.search(r"1\.17\d× .* 0\.79\d ms against 0\.67\d ms", compared(candidate, baseline).fault())


def test_a_clear_end_to_end_slowdown_fails():
    random = np.random.default_rng(3)
    assert "End to end" in compared(rounds(random, 1, 5, end_to_end=1.5), rounds(random, 1, 5)).fault()


def test_a_gate_that_is_off_reports_from_one_round_without_judging():
    random = np.random.default_rng(4)
    comparison = compared(rounds(random, 3, 1), rounds(random, 1, 1), allowance=None)
    assert (comparison.main.value, comparison.verdict) == (pytest.approx(3, rel=0.02), None)
    assert comparison.main.low < 2.5


def test_stalls_that_leave_the_median_alone_fail():
    random = np.random.default_rng(5)
    stalling = rounds(random, 1, 5)
    for sample in stalling.values():
        for iterations in sample.slices["compute"]:
            iterations[0] *= 30
    comparison = compared(stalling, rounds(random, 1, 5))
    assert comparison.main.value == pytest.approx(1, abs=0.02)
    assert "Some calls stall" in comparison.fault()


@pytest.mark.parametrize(("enqueue", "graph", "warns"), [(0.9, False, 1), (0.7, False, 0), (0.9, True, 0)])
def test_launches_that_may_set_the_pace_are_flagged(enqueue, graph, warns):
    latency = figures(rounds(np.random.default_rng(0), 1, 3), graph).replace(enqueue_ms=enqueue)
    assert len(launch_bound(latency, "a cannot capture one")) == warns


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
    latency, finding = against_native(figures(own, False), own, native, "tf", 1)
    low, high = latency.native_speedup_interval
    assert low < 1 / factor < high
    assert ([finding.kind] if finding else []) == kinds


@pytest.mark.parametrize(
    ("gate", "limit", "values", "builds", "verdict"),
    [
        ("memory", "wide", (300e6, 100e6), "none", "same"),
        ("memory", "wide", (1400e6, 1000e6), "none", "same"),
        ("memory", "wide", (400e6, 100e6), "none", "slower"),
        ("memory", 0.05, (108e6, 100e6), "timed", "inconclusive"),
        ("throughput", 0.5, (1.8, 1), "none", "same"),
        ("throughput", Budget(amount=500), (2.5, 9), "none", "slower"),
    ],
)
def test_other_gates(gate, limit, values, builds, verdict):
    sides = [Side("", dict.fromkeys(range(6), Sample(0, {"value": [[each]]})), builds) for each in values]
    assert Comparison(*sides, limit, 1, gate).verdict == verdict
