"""Whether a cell keeps within a gate's limit and, while that is open, what would settle it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from trtmatrix.config.gates import WIDE, WIDE_BYTES, WIDE_SHARE, Budget, Limit
from trtmatrix.core import words
from trtmatrix.core.gates import GAUGES, as_cost
from trtmatrix.core.results import GateName, LatencyVerdict
from trtmatrix.judge.latency import ENOUGH_BUILDS, FEWEST_ROUNDS, Ratio, Rounds, Sample, ratio
from trtmatrix.judge.speed import COMPUTE, END_TO_END, best_kind

MOST_BUILDS = 4
VALUE = "value"
"""The kind of all that is not the time of one call."""
# Copies and the host add noise that no release answers for, so end to end fails only when it is clear.
_CLEAR_END_TO_END = 0.1
# Stalls in a few calls leave the median alone. Means are noisy, so they too fail only when it is clear.
_CLEAR_MEAN = 0.5
# Noise that is this small a part of the allowance is not worth more rounds. For a ratio that is closer to
# the allowance than that, they go on to the second.
_PRECISE, _MOST_PRECISE = 0.2, 0.04
_FINE = 0.01

_Summary = Callable[[Sequence[Sequence[float]]], float]


class Side(NamedTuple):
    name: str
    rounds: Rounds
    builds: Literal["none", "untimed", "timed"] = "none"
    """`timed` builds pick kernels by racing them, so luck has a part. `none`: they cannot differ."""


class _Test(NamedTuple):
    ratio: Ratio
    allowance: float
    opening: str

    @property
    def is_precise(self) -> bool:
        unit, distance = self.allowance or 0.05, abs(math.log(self.ratio.value / (1 + self.allowance)))
        most = _PRECISE * unit
        # A round is far cheaper than the build that would come next.
        enough = most / 2 if self.ratio.luck else min(max(distance, _MOST_PRECISE * unit), most)
        return self.ratio.rounds >= FEWEST_ROUNDS and self.ratio.noise <= enough


@dataclass(frozen=True)
class Comparison:
    candidate: Side
    baseline: Side
    limit: Limit
    """A budget takes the baseline's place."""
    among: int
    """How many comparisons the run makes."""
    gate: GateName = "latency"

    @cached_property
    def allowance(self) -> float | None:
        """As a share of the baseline's cost."""
        if isinstance(self.limit, Budget):
            return 0
        if self.limit == WIDE:
            return max(WIDE_SHARE, WIDE_BYTES / self.main.baseline if self.main else 0)
        return self.limit and self.limit / (1 - self.limit if self.gate == "throughput" else 1)

    @property
    def limit_in_words(self) -> str | None:
        if isinstance(self.limit, Budget):
            return GAUGES[self.gate].show(self.limit.amount)
        if self.limit == WIDE:
            return f"both {WIDE_SHARE:.0%} and {WIDE_BYTES >> 20} MiB"
        return None if self.limit is None else words.percent(self.limit)

    @cached_property
    def kind(self) -> str:
        if self.gate not in ("latency", "p99"):
            return VALUE
        sides = self._sides[: 1 if isinstance(self.limit, Budget) else 2]
        return COMPUTE if all(best_kind(side.rounds) == COMPUTE for side in sides) else END_TO_END

    @cached_property
    def main(self) -> Ratio | None:
        return self.ratio(self.kind, _p99 if self.gate == "p99" else None)

    @property
    def builds(self) -> list[int]:
        """How many of each side's builds were measured against the other side."""
        ours, theirs = (side.rounds for side in self._sides)
        return [len({rounds[index].build for index in ours if index in theirs}) for rounds in (ours, theirs)]

    @property
    def is_beyond(self) -> bool:
        """So far: more rounds or builds may be needed to confirm it."""
        return self._beyond is not None

    @property
    def verdict(self) -> LatencyVerdict | None:
        if self.allowance is None:
            return None
        if self.main is None or (self._beyond and (self.wants_rounds or any(self.wants_builds))):
            return "inconclusive"
        return "slower" if self._beyond else self.main.verdict(self.allowance)

    @property
    def wants_rounds(self) -> bool:
        if self.main is None:
            return True
        if self._beyond:
            return self.main.rounds < FEWEST_ROUNDS
        return not all(test.is_precise for test in self._open)

    @property
    def wants_builds(self) -> list[bool]:
        """For the candidate and the baseline, whether one more independent build is needed."""
        counts = list(zip((side.builds for side in self._sides), self.builds, strict=True))
        if test := self._beyond:
            far = test.ratio.low > (1 + test.allowance) * (1 + GAUGES[self.gate].luck)
            needed = {"none": 1, "untimed": 2, "timed": 2 if far else ENOUGH_BUILDS}
            return [count < needed[builds] for builds, count in counts]
        lucky = any(test.ratio.luck > test.ratio.noise for test in self._open)
        fewest = min((count for builds, count in counts if builds == "timed"), default=0)
        return [lucky and builds == "timed" and count == fewest < MOST_BUILDS for builds, count in counts]

    @property
    def is_rough(self) -> bool:
        """Whether its interval is wider than a quiet GPU can make it."""
        return self.main is not None and self.main.noise > _FINE

    def ratio(self, kind: str, summary: _Summary | None = None) -> Ratio | None:
        """Of the turns' medians, or else of each process's `summary`."""
        gauge = GAUGES[self.gate]
        ours, theirs = (_summed_up(side.rounds, kind, summary) for side in self._sides)
        luck = [gauge.luck * (side.builds == "timed") for side in self._sides]
        # Tails are so noisy that they take many rounds, and each look is one more chance of a false alarm.
        among = self.among * (max(len(ours), 1) if self.gate in ("p99", "throughput") else 1)
        return ratio(ours, theirs, kind, among, gauge.spread, luck)

    def fault(self) -> str:
        """For the verdict `slower`."""
        assert self._beyond
        found, allowance, opening = self._beyond
        said = self._in_words(found)
        if isinstance(self.limit, Budget):
            return f"{GAUGES[self.gate].title} is outside its budget: {said}."
        if self.gate == "latency":
            return f"{opening} {said}, beyond the allowance of {words.percent(allowance)}."
        return f"{GAUGES[self.gate].title} is {said}, beyond the allowance of {self.limit_in_words}."

    def doubt(self, why_stopped: str) -> str:
        """For the verdict `inconclusive`."""
        if not self._tests:
            return f"too few rounds: {why_stopped}"
        test = self._beyond or self._tests[0]
        if not self._beyond and not any(self.wants_builds) and test.ratio.luck > test.ratio.noise:
            why_stopped = "builds of one release differ by more than its distance from the allowance"
        elif not self._beyond and not any(self.wants_builds) and test.is_precise:
            why_stopped = "it sits at the allowance itself"
        return f"{self._in_words(test.ratio)}, after {words.count(test.ratio.rounds, 'round')}: {why_stopped}"

    def _in_words(self, found: Ratio) -> str:
        show, other = GAUGES[self.gate].show, self._sides[1].name
        ours, theirs = (as_cost(self.gate, cost) for cost in (found.candidate, found.baseline))
        if self.gate == "throughput":
            found = replace(found, candidate=ours, baseline=theirs, low=1 / found.high, high=1 / found.low)
        if not isinstance(self.limit, Budget):
            other = f"{'the time' if self.gate == 'latency' else 'that'} of {other}"
        return f"{found} {other}, {show(ours)} against {show(theirs)}"

    @cached_property
    def _sides(self) -> tuple[Side, Side]:
        if not isinstance(self.limit, Budget):
            return self.candidate, self.baseline
        cost = as_cost(self.gate, self.limit.amount)
        flat = {
            index: Sample(0, {kind: [[cost]] * len(slices) for kind, slices in sample.slices.items()})
            for index, sample in self.candidate.rounds.items()
        }
        return self.candidate, Side("the budget", flat)

    @cached_property
    def _tests(self) -> list[_Test]:
        """Each ratio that can fail the cell. The main one is first."""
        if self.allowance is None or self.main is None:
            return []
        tests = [_Test(self.main, self.allowance, "Takes")]
        if self.gate != "latency" or isinstance(self.limit, Budget):
            return tests
        if self.kind == COMPUTE and (whole := self.ratio(END_TO_END)):
            allowance = max(2 * self.allowance, _CLEAR_END_TO_END)
            tests.append(_Test(whole, allowance, "End to end, with copies, takes"))
        if mean := self.ratio(self.kind, _mean):
            allowance = max(2 * self.allowance, _CLEAR_MEAN)
            tests.append(_Test(mean, allowance, "Some calls stall. On average it takes"))
        return tests

    @property
    def _beyond(self) -> _Test | None:
        return next((test for test in self._tests if test.ratio.low > 1 + test.allowance), None)

    @property
    def _open(self) -> list[_Test]:
        """The main one until it is clear, and the others while they look bad."""
        main = [test for test in self._tests[:1] if test.ratio.high > 1 + test.allowance]
        return main + [test for test in self._tests[1:] if test.ratio.value > 1 + test.allowance]


def _summed_up(rounds: Rounds, kind: str, summary: _Summary | None) -> Rounds:
    if summary is None:
        return rounds
    return {
        index: Sample(each.build, {kind: [[summary(each.slices[kind])]]}) for index, each in rounds.items()
    }


def _mean(turns: Sequence[Sequence[float]]) -> float:
    return fmean(ms for turn in turns for ms in turn)


def _p99(turns: Sequence[Sequence[float]]) -> float:
    """A turn's first call finds the caches full of the process before it."""
    return float(np.percentile([ms for turn in turns for ms in turn[1:] or turn], 99))
