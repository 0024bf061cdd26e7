"""Latency ratios with intervals. The sample is a round: one fresh process on each side, timed in turns."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scipy.special import stdtrit

from trtmatrix.core import words
from trtmatrix.core.results import CONFIDENCE, LatencyVerdict

FEWEST_ROUNDS = 3
_ERROR_RATE = 1 - CONFIDENCE
# An interval that is this small a part of the allowance and still spans it will not decide soon.
_AT_THE_ALLOWANCE = 0.2
_MEDIAN_EFFICIENCY = math.sqrt(math.pi / 2)
_MAD_TO_SIGMA = 1.4826


@dataclass(frozen=True)
class Sample:
    """One fresh process. For each kind of time, its iterations' milliseconds, slice by slice."""

    build: int
    slices: Mapping[str, Sequence[Sequence[float]]]

    def medians(self, kind: str) -> list[float]:
        return [max(statistics.median(iterations), 1e-6) for iterations in self.slices[kind]]


Rounds = Mapping[int, Sample]


@dataclass(frozen=True)
class Ratio:
    value: float
    low: float
    high: float
    rounds: int
    builds_disagree: bool = False

    def verdict(self, allowance: float) -> LatencyVerdict:
        if self.low > 1 + allowance:
            return "slower"
        if self.high > 1 + allowance:
            return "inconclusive"
        return "faster" if self.high < 1 / (1 + allowance) else "same"

    def sits_at(self, allowance: float) -> bool:
        tight = (self.high - self.low) / 2 <= _AT_THE_ALLOWANCE * allowance
        return tight and self.verdict(allowance) == "inconclusive"

    def __str__(self) -> str:
        return f"{self.value:.3f}× ({words.confidence_interval(f'{self.low:.3f}', f'{self.high:.3f}')})"


def ratio(candidate: Rounds, baseline: Rounds, kind: str, comparisons: int) -> Ratio | None:
    """With an interval that holds for all of the run's `comparisons` together."""
    shared = sorted(candidate.keys() & baseline.keys())
    if len(shared) < FEWEST_ROUNDS:
        return None
    logs, errors = zip(*(_round(candidate[index], baseline[index], kind) for index in shared), strict=True)
    # A few rounds can agree by luck, more closely than each was measured.
    deviation = max(statistics.stdev(logs), math.sqrt(statistics.median(error**2 for error in errors)))
    quantile = float(stdtrit(len(logs) - 1, 1 - _ERROR_RATE / comparisons / 2))
    mean, half = statistics.fmean(logs), quantile * deviation / math.sqrt(len(logs))
    # More rounds of the same builds say nothing about the next build, so the interval covers each one.
    by_build = defaultdict(list)
    for index, log in zip(shared, logs, strict=True):
        by_build["candidate", candidate[index].build].append(log)
        by_build["baseline", baseline[index].build].append(log)
    means = [statistics.fmean(values) for values in by_build.values()]
    low, high = min(mean - half, *means), max(mean + half, *means)
    return Ratio(math.exp(mean), math.exp(low), math.exp(min(high, 50)), len(logs), high - low > 2.001 * half)


def _round(candidate: Sample, baseline: Sample, kind: str) -> tuple[float, float]:
    """One round's log ratio and its standard error. Pairing slices cancels the machine's drift."""
    logs = [math.log(a / b) for a, b in zip(candidate.medians(kind), baseline.medians(kind), strict=False)]
    middle = statistics.median(logs)
    deviation = _MAD_TO_SIGMA * statistics.median(abs(log - middle) for log in logs)
    return middle, _MEDIAN_EFFICIENCY * deviation / math.sqrt(len(logs))
