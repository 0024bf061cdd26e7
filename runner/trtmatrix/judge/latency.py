"""Ratios with intervals. The sample is a round: one fresh process on each side."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median, stdev

from scipy.special import ndtri, stdtrit

from trtmatrix.core import words
from trtmatrix.core.grouping import grouped
from trtmatrix.core.results import CONFIDENCE, LatencyVerdict

FEWEST_ROUNDS = 3
ENOUGH_BUILDS = 3
"""From this many, a release's builds show for themselves how much they differ."""
_ERROR_RATE = 1 - CONFIDENCE
_MEDIAN_EFFICIENCY = math.sqrt(math.pi / 2)
_MAD_TO_SIGMA = 1.4826
# In standard errors of the builds' mean: what a pass must allow for luck, and what leaves no doubt.
_LEAST_LUCK, _CERTAIN_LUCK = 1.5, 3.5


@dataclass(frozen=True)
class Sample:
    """One fresh process. For each kind of time, its iterations' milliseconds, slice by slice."""

    build: int
    slices: Mapping[str, Sequence[Sequence[float]]]

    def medians(self, kind: str) -> list[float]:
        return [max(median(iterations), 1e-6) for iterations in self.slices[kind]]

    def values(self, kind: str) -> list[float]:
        return [value for iterations in self.slices.get(kind, []) for value in iterations]


Rounds = Mapping[int, Sample]


@dataclass(frozen=True)
class Ratio:
    candidate: float
    baseline: float
    low: float
    high: float
    rounds: int
    noise: float
    """The part of the interval's half-width, as a logarithm, that more rounds would narrow."""
    luck: float
    """The part that only more builds would."""

    @property
    def value(self) -> float:
        return self.candidate / self.baseline

    def verdict(self, allowance: float) -> LatencyVerdict:
        if self.low > 1 + allowance:
            return "slower"
        if self.high > 1 + allowance:
            return "inconclusive"
        return "faster" if self.high < 1 / (1 + allowance) else "same"

    def __str__(self) -> str:
        return f"{self.value:.3f}× ({words.confidence_interval(f'{self.low:.3f}', f'{self.high:.3f}')})"


@dataclass(frozen=True)
class _Round:
    builds: tuple[int, int]
    log: float
    baseline_log: float
    error: float


def ratio(
    candidate: Rounds,
    baseline: Rounds,
    kind: str,
    comparisons: int,
    spread: float = 0.1,
    luck: Sequence[float] = (0, 0),
) -> Ratio | None:
    """With an interval that holds for all of the run's `comparisons` together.

    `spread` is how rounds are taken to scatter until there are enough to show it, and `luck` what two
    builds of each side are taken to differ by.
    """
    rounds = [_round(candidate[index], baseline[index], kind) for index in candidate if index in baseline]
    if not rounds:
        return None
    # More rounds of the same builds say nothing about the next build, so each pair of builds counts once.
    pairs = grouped(rounds, lambda each: tuple(each.builds[side] for side in (0, 1) if luck[side])).values()
    means = [fmean(each.log for each in pair) for pair in pairs]
    squares = sum((each.log - mean) ** 2 for pair, mean in zip(pairs, means, strict=True) for each in pair)
    freedom, level = len(rounds) - len(pairs), 1 - _ERROR_RATE / comparisons / 2
    # A few rounds can agree by luck, more closely than each was measured.
    deviation = math.sqrt(max(squares / max(freedom, 1), median(each.error**2 for each in rounds)))
    if all(len(sample.slices[kind]) == 1 for sample in candidate.values()):  # No error shows in one value.
        deviation = max(deviation, spread / 5)
    if freedom < FEWEST_ROUNDS - 1:
        width = float(ndtri(level)) * max(deviation, spread)
    else:
        width = float(stdtrit(freedom, level)) * deviation
    noise = width * math.sqrt(sum(1 / len(pair) for pair in pairs)) / len(pairs)
    by_build = grouped(rounds, lambda each: each.builds[0]), grouped(rounds, lambda each: each.builds[1])
    chance, doubt = _luck(
        means, [(size, len(builds)) for size, builds in zip(luck, by_build, strict=True) if size]
    )
    mean = fmean(means)
    # A release is worse only if each of its builds is.
    each_build = (fmean(each.log for each in same) for side in by_build for same in side.values())
    low = min(mean - math.hypot(noise, doubt), *each_build)
    base = fmean(fmean(each.baseline_log for each in pair) for pair in pairs)
    high = math.exp(min(mean + math.hypot(noise, chance), 50))
    return Ratio(math.exp(base + mean), math.exp(base), math.exp(low), high, len(rounds), noise, chance)


def _luck(means: Sequence[float], sides: Sequence[tuple[float, int]]) -> tuple[float, float]:
    """What a pass must allow for, and the more that blame must.

    `sides` holds, for each whose builds vary, by how much they are taken to and how many were measured.
    """
    builds = min((count for _, count in sides), default=1)
    error = stdev(means) / math.sqrt(builds) if len(means) > 1 else 0
    assumed = math.sqrt(sum(size**2 / 2 / count for size, count in sides))
    shown = min(assumed, _CERTAIN_LUCK * error) if builds >= ENOUGH_BUILDS else assumed
    return max(shown, _LEAST_LUCK * error), max(assumed, _CERTAIN_LUCK * error)


def _round(candidate: Sample, baseline: Sample, kind: str) -> _Round:
    """Pairing slices cancels the machine's drift. The pair with the median ratio stands for the round."""
    slices = zip(candidate.medians(kind), baseline.medians(kind), strict=False)
    pairs = sorted((math.log(one / other), math.log(other)) for one, other in slices)
    log, baseline_log = map(fmean, zip(pairs[len(pairs) // 2], pairs[(len(pairs) - 1) // 2], strict=True))
    deviation = _MAD_TO_SIGMA * median(abs(each - log) for each, _ in pairs)
    error = _MEDIAN_EFFICIENCY * deviation / math.sqrt(len(pairs))
    return _Round((candidate.build, baseline.build), log, baseline_log, error)
