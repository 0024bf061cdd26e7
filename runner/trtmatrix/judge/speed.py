"""What timing rounds mean for a cell: its figures, whether its comparison is decided, and its findings."""

import statistics
from dataclasses import dataclass
from typing import Literal

import numpy as np

from trtmatrix.core.results import Finding, Latency
from trtmatrix.judge.latency import Ratio, Rounds, Sample, ratio

COMPUTE, END_TO_END, ENQUEUE = "compute", "end_to_end", "enqueue"
# Copies and the host add noise that no release answers for, so end to end fails only when it is clear.
_CLEAR_END_TO_END = 0.1
# Stalls in a few calls leave the median alone. Means are noisy, so they too fail only when it is clear.
_CLEAR_MEAN = 0.5
# How much slower than a higher precision, or than the native framework, is worth saying.
_NOTICEABLE = 0.05
_FINE = 0.01


def best_kind(rounds: Rounds) -> str:
    return COMPUTE if all(COMPUTE in sample.slices for sample in rounds.values()) else END_TO_END


def figures(rounds: Rounds, cuda_graph: bool) -> Latency:
    def iterations(kind: str) -> list[float]:
        return [ms for sample in rounds.values() for piece in sample.slices.get(kind, []) for ms in piece]

    kind = best_kind(rounds)
    times, enqueue = iterations(kind), iterations(ENQUEUE)
    median, p90, p99 = np.percentile(times, [50, 90, 99]).tolist()
    return Latency(
        median_ms=median,
        p90_ms=p90,
        p99_ms=p99,
        end_to_end_ms=float(np.median(iterations(END_TO_END))),
        enqueue_ms=float(np.median(enqueue)) if enqueue else None,
        throughput=1e3 / max(float(np.mean(times)), float(np.mean(enqueue or [0])), 1e-6),
        cuda_graph=cuda_graph,
        rounds=len(rounds),
        process_medians_ms=[float(np.median(sample.medians(kind))) for sample in rounds.values()],
        deciles_ms=np.percentile(times, range(0, 101, 10)).tolist(),
        basis=_basis(kind),
    )


@dataclass(frozen=True)
class Comparison:
    """A candidate's rounds against its baseline's."""

    candidate: Rounds
    baseline: Rounds
    same_backend: bool
    allowance: float | None
    among: int
    """How many comparisons the run makes."""

    @property
    def kind(self) -> str:
        both = self.same_backend and best_kind(self.candidate) == best_kind(self.baseline) == COMPUTE
        return COMPUTE if both else END_TO_END

    def ratio(self, kind: str | None = None) -> Ratio | None:
        return ratio(self.candidate, self.baseline, kind or self.kind, self.among)

    @property
    def slower(self) -> bool:
        return any(found.verdict(allowance) == "slower" for found, allowance, _ in self._gates())

    @property
    def open(self) -> bool:
        """Whether more rounds could change the verdict."""
        gates = self._gates()
        if not gates or self.slower:
            return self.ratio() is None
        (main, allowance, _), *rest = gates
        undecided = main.verdict(allowance) == "inconclusive" and not main.sits_at(allowance)
        return undecided or any(found.value > 1 + limit for found, limit, _ in rest)

    @property
    def rough(self) -> bool:
        """Whether its interval is wider than a quiet GPU can make it."""
        main = self.ratio()
        return main is not None and main.high / main.value > 1 + _FINE

    def judge(self, figures: Latency, baseline: str, why_stopped: str) -> tuple[Latency, Finding | None]:
        """The candidate's `figures` with the comparison added."""
        main, whole = self.ratio(), self.ratio(END_TO_END)
        latency = figures.replace(allowance=self.allowance, basis=_basis(self.kind))
        if main and whole:
            latency = latency.replace(
                ratio=main.value,
                interval=(main.low, main.high),
                end_to_end_ratio=whole.value,
                end_to_end_interval=(whole.low, whole.high),
            )
        if self.allowance is None:
            return latency, None
        for found, allowance, takes in self._gates():
            if found.verdict(allowance) == "slower":
                message = f"{takes} {found} the time of {baseline}, beyond the allowance of {allowance:.0%}."
                return latency.replace(verdict="slower"), Finding(
                    kind="slower", severity="fail", message=message
                )
        if main and (verdict := main.verdict(self.allowance)) != "inconclusive":
            return latency.replace(verdict=verdict), None
        if main and main.builds_disagree:
            why_stopped = "builds of one release differ in speed"
        elif main and main.sits_at(self.allowance):
            why_stopped = "it sits at the allowance itself"
        measured = f"{main} the time of {baseline} after {main.rounds} rounds" if main else "too few rounds"
        return latency.replace(verdict="inconclusive", reason=f"{measured}: {why_stopped}"), None

    def _gates(self) -> list[tuple[Ratio, float, str]]:
        """Each ratio that can fail the cell, with its allowance and how to say it. The main one is first."""
        main, whole = self.ratio(), self.ratio(END_TO_END)
        mean = ratio(
            _means(self.candidate, self.kind), _means(self.baseline, self.kind), self.kind, self.among
        )
        if self.allowance is None or not (main and whole and mean):
            return []
        gates = [(main, self.allowance, "Takes")]
        if self.kind == COMPUTE:
            gates.append(
                (whole, max(2 * self.allowance, _CLEAR_END_TO_END), "End to end, with copies, takes")
            )
        return [*gates, (mean, max(2 * self.allowance, _CLEAR_MEAN), "Some calls stall. On average it takes")]


def _means(rounds: Rounds, kind: str) -> Rounds:
    return {
        index: Sample(
            sample.build, {kind: [[statistics.fmean(ms for piece in sample.slices[kind] for ms in piece)]]}
        )
        for index, sample in rounds.items()
    }


def against_higher_precision(
    rounds: Rounds, higher: Rounds, name: str, among: int, on_gpu: bool
) -> Finding | None:
    found = ratio(rounds, higher, best_kind(rounds), among)
    if not found or found.verdict(_NOTICEABLE) != "slower":
        return None
    message = (
        f"Takes {found} the time of {name} in the same environment, so the lower precision gains nothing."
    )
    return Finding(
        kind="slower-than-higher-precision", severity="warning" if on_gpu else "note", message=message
    )


def against_native(
    latency: Latency, rounds: Rounds, native: Rounds, name: str, among: int
) -> tuple[Latency, Finding | None]:
    if not (found := ratio(rounds, native, END_TO_END, among)):
        return latency, None
    latency = latency.replace(
        native_speedup=1 / found.value, native_speedup_interval=(1 / found.high, 1 / found.low)
    )
    if found.verdict(_NOTICEABLE) != "slower":
        return latency, None
    message = f"Takes {found} the time of native TensorFlow in {name}."
    return latency, Finding(kind="slower-than-native", severity="warning", message=message)


def _basis(kind: str) -> Literal["compute", "end-to-end"]:
    return "compute" if kind == COMPUTE else "end-to-end"
