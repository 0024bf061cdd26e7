"""Times loaded models in short turns, so that the machine's drift falls on all alike."""

import os
import random
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import FailureError
from trtmatrix.core.results import Failure
from trtmatrix.judge.gates import VALUE
from trtmatrix.judge.latency import Sample
from trtmatrix.judge.speed import END_TO_END, best_kind
from trtmatrix.runtime.runner import ModelRunner

Slices = dict[str, list[list[float]]]
"""For each kind of time, the iterations' milliseconds, turn by turn."""

_TURN_MS = 5
_MOST_ITERATIONS = 100
# A processor shares its time with the rest of the machine, so it takes more turns to cancel the drift.
_GPU_TURNS, _CPU_TURNS, _FEWEST_TURNS = 5, 25, 2
_MOST_MS_PER_PROCESS = 600
_BUSY_MS = 50
FEWEST_TAIL_CALLS, _MOST_TAIL_CALLS, _TAIL_MS = 100, 1000, 2000


@dataclass(frozen=True, eq=False)
class LoadedModel:
    runner: ModelRunner
    environment: Environment
    inputs: Path
    cuda_graph: bool
    judged: bool = True
    """Otherwise a few turns will do."""
    group: Hashable = None
    """Those that are compared with each other take their turns next to each other."""
    tail_seconds: float = 0
    """How long the calls for a p99 may take, if one is wanted."""
    contexts: int = 0
    """With any, a turn keeps that many busy and gives the milliseconds for each inference."""

    def time(self, iterations: int) -> dict[str, list[float]]:
        if self.contexts:
            return {VALUE: [self.runner.sustain(self.inputs, self.contexts, _BUSY_MS / 1e3, self.cuda_graph)]}
        return self.runner.time(self.inputs, iterations, self.cuda_graph)


def time_in_turns(models: Sequence[LoadedModel]) -> list[Slices | Failure]:
    # Processors differ in speed from moment to moment, so single-threaded models share one.
    processor = random.choice(sorted(os.sched_getaffinity(0)))
    slices: dict[LoadedModel, Slices] = {model: {} for model in models}
    failures: dict[LoadedModel, Failure] = {}
    left: dict[LoadedModel, list[int]] = {}
    pending = list(models)
    while pending:
        for model in _shuffled(pending):
            try:
                if model not in left:
                    left[model], slices[model] = _warm_up(model, processor)
                else:
                    for kind, times in model.time(left[model].pop()).items():
                        slices[model].setdefault(kind, []).append(times)
            except FailureError as error:
                failures[model] = error.failure
        pending = [model for model in pending if model not in failures and left[model]]
    return [failures.get(model) or slices[model] for model in models]


def quick_medians(runners: Sequence[ModelRunner], environment: Environment, inputs: Path) -> list[float]:
    """From one process each, so they inform and decide no verdict. Raises FailureError."""
    graph = all([runner.capture(inputs) for runner in runners])  # noqa: C419
    medians = []
    for timed in time_in_turns([LoadedModel(runner, environment, inputs, graph) for runner in runners]):
        if isinstance(timed, Failure):
            raise FailureError(timed)
        sample = Sample(0, timed)
        medians.append(median(sample.medians(best_kind({0: sample}))))
    return medians


def _warm_up(model: LoadedModel, processor: int) -> tuple[list[int], Slices]:
    """The iterations of each of its turns. A slow model that is not judged has had its only one here."""
    on_gpu = model.environment.on_gpu
    most = _CPU_TURNS if model.judged and not on_gpu else _GPU_TURNS
    if model.contexts:
        model.runner.pin(sorted(os.sched_getaffinity(0)))
        ms = max(model.time(1)[VALUE][0] * model.contexts, _BUSY_MS)
        return [1] * max(_FEWEST_TURNS, min(most, int(_MOST_MS_PER_PROCESS / ms))), {}
    if not on_gpu and model.environment.threads == 1:
        model.runner.pin([processor])
    first = model.time(1)
    if first[END_TO_END][0] < _MOST_MS_PER_PROCESS:  # One call may have lost the processor.
        first = min(first, model.time(1), key=lambda times: times[END_TO_END])
    ms = max(first[END_TO_END][0], 1e-3)
    if not model.judged and not on_gpu and ms > _TURN_MS * _GPU_TURNS:
        return [], {kind: [times] for kind, times in first.items()}
    iterations = max(1, min(round(_TURN_MS / ms), _MOST_ITERATIONS))
    if on_gpu:
        model.time(iterations)  # Clocks rise under load.
    budget = _MOST_MS_PER_PROCESS if model.judged else _TURN_MS * _GPU_TURNS
    turns = max(_FEWEST_TURNS, min(most, int(budget / ms)))
    if FEWEST_TAIL_CALLS * ms <= model.tail_seconds * 1e3:
        calls = max(FEWEST_TAIL_CALLS, min(int(_TAIL_MS / ms), _MOST_TAIL_CALLS))
        iterations = max(iterations, calls // turns + 2)
    return [iterations] * turns, {}


def _shuffled(models: Sequence[LoadedModel]) -> list[LoadedModel]:
    places = {model.group: random.random() for model in models}
    return sorted(models, key=lambda model: (places[model.group], random.random()))
