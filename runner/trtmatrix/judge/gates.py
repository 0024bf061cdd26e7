"""Whether a cell keeps within an allowance and, while that is open, what would settle it."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal, NamedTuple

from trtmatrix.core import words
from trtmatrix.core.results import LatencyVerdict
from trtmatrix.judge.latency import ENOUGH_BUILDS, FEWEST_ROUNDS, Ratio, Rounds, Sample, ratio
from trtmatrix.judge.speed import COMPUTE, END_TO_END, best_kind

MOST_BUILDS = 4
_LUCK = 0.03
# Copies and the host add noise that no release answers for, so end to end fails only when it is clear.
_CLEAR_END_TO_END = 0.1
# Stalls in a few calls leave the median alone. Means are noisy, so they too fail only when it is clear.
_CLEAR_MEAN = 0.5
# Noise that is this small a part of the allowance is not worth more rounds.
_PRECISE = 0.2
_FINE = 0.01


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
        # A round is far cheaper than the build that would come next.
        enough = _PRECISE * (self.allowance or 0.05) / (2 if self.ratio.luck else 1)
        return self.ratio.rounds >= FEWEST_ROUNDS and self.ratio.noise <= enough


@dataclass(frozen=True)
class Comparison:
    candidate: Side
    baseline: Side
    allowance: float | None
    among: int
    """How many comparisons the run makes."""

    @cached_property
    def kind(self) -> str:
        both = best_kind(self.candidate.rounds) == best_kind(self.baseline.rounds) == COMPUTE
        return COMPUTE if both else END_TO_END

    @cached_property
    def main(self) -> Ratio | None:
        return self.ratio(self.kind)

    @property
    def builds(self) -> list[int]:
        """How many of each side's builds were measured against the other side."""
        shared = self.candidate.rounds.keys() & self.baseline.rounds.keys()
        return [len({side.rounds[index].build for index in shared}) for side in self._sides]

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
            far = test.ratio.low > (1 + test.allowance) * (1 + _LUCK)
            needed = {"none": 1, "untimed": 2, "timed": 2 if far else ENOUGH_BUILDS}
            return [count < needed[builds] for builds, count in counts]
        lucky = any(test.ratio.luck > test.ratio.noise for test in self._open)
        fewest = min((count for builds, count in counts if builds == "timed"), default=0)
        return [lucky and builds == "timed" and count == fewest < MOST_BUILDS for builds, count in counts]

    @property
    def is_rough(self) -> bool:
        """Whether its interval is wider than a quiet GPU can make it."""
        return self.main is not None and self.main.noise > _FINE

    def ratio(self, kind: str, of_means: bool = False) -> Ratio | None:
        ours, theirs = (_means(side.rounds, kind) if of_means else side.rounds for side in self._sides)
        luck = _LUCK * (self.candidate.builds == "timed"), _LUCK * (self.baseline.builds == "timed")
        return ratio(ours, theirs, kind, self.among, luck=luck)

    def fault(self) -> str:
        """For the verdict `slower`."""
        assert self._beyond
        found, allowance, opening = self._beyond
        return f"{opening} {self._in_words(found)}, beyond the allowance of {words.percent(allowance)}."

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
        figures = f"{words.ms(found.candidate)} against {words.ms(found.baseline)}"
        return f"{found} the time of {self.baseline.name}, {figures}"

    @property
    def _sides(self) -> tuple[Side, Side]:
        return self.candidate, self.baseline

    @cached_property
    def _tests(self) -> list[_Test]:
        """Each ratio that can fail the cell. The main one is first."""
        if self.allowance is None or self.main is None:
            return []
        tests = [_Test(self.main, self.allowance, "Takes")]
        if self.kind == COMPUTE and (whole := self.ratio(END_TO_END)):
            allowance = max(2 * self.allowance, _CLEAR_END_TO_END)
            tests.append(_Test(whole, allowance, "End to end, with copies, takes"))
        if mean := self.ratio(self.kind, of_means=True):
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


def _means(rounds: Rounds, kind: str) -> Rounds:
    return {index: Sample(each.build, {kind: [[fmean(each.values(kind))]]}) for index, each in rounds.items()}
