"""What timing rounds mean for a cell apart from its gates: its figures, and what is worth a warning."""

from typing import Literal

import numpy as np

from trtmatrix.core import words
from trtmatrix.core.results import Finding, Latency
from trtmatrix.judge.latency import Ratio, Rounds, ratio

COMPUTE, END_TO_END, ENQUEUE = "compute", "end_to_end", "enqueue"
# How much slower than a higher precision, or than the native framework, is worth saying.
_NOTICEABLE = 0.05
# trtexec warns at the same share of the GPU time.
_LAUNCH_BOUND = 0.8


def best_kind(rounds: Rounds) -> str:
    return COMPUTE if all(COMPUTE in sample.slices for sample in rounds.values()) else END_TO_END


def figures(rounds: Rounds, cuda_graph: bool) -> Latency:
    def iterations(kind: str) -> list[float]:
        return [ms for sample in rounds.values() for ms in sample.values(kind)]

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
        basis=basis(kind),
    )


def launch_bound(latency: Latency, why_no_graph: str) -> list[Finding]:
    if latency.cuda_graph or (latency.enqueue_ms or 0) <= _LAUNCH_BOUND * latency.median_ms:
        return []
    message = (
        f"Launching takes {words.ms(latency.enqueue_ms)} and the GPU {words.ms(latency.median_ms)}, so the "
        f"host may set the pace. It was timed without a CUDA graph, since {why_no_graph}."
    )
    return [Finding(kind="launch-bound", severity="warning", message=message)]


def against_higher_precision(
    rounds: Rounds, higher: Rounds, name: str, among: int, on_gpu: bool
) -> Finding | None:
    found = ratio(rounds, higher, best_kind(rounds), among)
    if not found or found.verdict(_NOTICEABLE) != "slower":
        return None
    message = f"{_takes(found, f'{name} in the same environment')}, so the lower precision gains nothing."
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
    message = f"{_takes(found, f'native TensorFlow in {name}')}."
    return latency, Finding(kind="slower-than-native", severity="warning", message=message)


def _takes(found: Ratio, other: str) -> str:
    return (
        f"Takes {found} the time of {other}, {words.ms(found.candidate)} against {words.ms(found.baseline)}"
    )


def basis(kind: str) -> Literal["compute", "end-to-end"]:
    return "compute" if kind == COMPUTE else "end-to-end"
