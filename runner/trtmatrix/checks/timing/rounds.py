"""One timing round: a fresh process for each cell, timed in short turns while all the others wait."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from trtmatrix.checks.checked import CheckedCell
from trtmatrix.checks.execution import repeat
from trtmatrix.checks.precision import check_precision
from trtmatrix.checks.timing.turns import LoadedModel, time_in_turns
from trtmatrix.core.cells import CellId
from trtmatrix.core.check_result import CheckResult
from trtmatrix.core.errors import FailureError
from trtmatrix.core.results import Conditions, Failure
from trtmatrix.core.threads import side_by_side
from trtmatrix.judge.determinism import ProcessRuns
from trtmatrix.judge.latency import Sample
from trtmatrix.runtime.context import RunContext
from trtmatrix.runtime.devices import PROCESSORS, Device, Need
from trtmatrix.runtime.runner import ModelRunner

_MOST_PASSING_FAILURES = 2
_CUDA_CONTEXT_BYTES = 700 << 20
# Repeats in every fresh process catch what only some processes do.
_REPEATS, _REPEAT_SECONDS = 10, 0.05


@dataclass(eq=False)
class TimedCell:
    """What the rounds have gathered on a cell. Only this package changes it."""

    checked: CheckedCell
    builds: list[Path]
    cuda_graph: bool = False
    judged: bool = False
    rounds: dict[int, Sample] = field(default_factory=dict)
    processes: list[ProcessRuns] = field(default_factory=list)
    precision: CheckResult | None = None
    failure: Failure | None = None
    passing_failures: list[Failure] = field(default_factory=list)
    """Those after which it was tried again."""

    @property
    def id(self) -> CellId:
        return self.checked.id

    @property
    def baseline(self) -> str | None:
        return self.checked.baseline

    @property
    def device(self) -> Device:
        return self.checked.ready.environment.device

    def least_sampled_build(self) -> tuple[int, int]:
        """Its index and its number of rounds. Ties go to the newest: the first build has already run once."""
        sampled = Counter(sample.build for sample in self.rounds.values())
        index = min(reversed(range(len(self.builds))), key=sampled.__getitem__)
        return index, sampled[index]

    def drop(self, failure: Failure) -> None:
        """A candidate answers for any crash. But without its baseline, nothing could be said about it."""
        if (
            failure.cause == "memory"
        ):  # It has run before, so the lack is the machine's and not the release's.
            failure = failure.replace(cause="unavailable")
        forgiven = self.checked.ready.plan.is_only_baseline or failure.cause == "unavailable"
        if forgiven and len(self.passing_failures) < _MOST_PASSING_FAILURES:
            self.passing_failures.append(failure)
        else:
            self.failure = failure


def fit_together(context: RunContext, cells: Sequence[CheckedCell]) -> bool:
    def need(cell: CheckedCell) -> Need:
        guess, facts = cell.ready.guessed_need, cell.execution.facts
        on_device = (facts.memory_bytes or guess.device_bytes) + _CUDA_CONTEXT_BYTES
        return Need(guess.device, on_device, facts.host_memory_bytes)

    return context.devices.fit(map(need, cells))


def waves(context: RunContext, sets: Sequence[Sequence[TimedCell]]) -> Iterator[list[TimedCell]]:
    """As many cells as fit in memory at once. Each set stays together if it fits on its own."""

    def fit(cells: Sequence[TimedCell]) -> bool:
        return fit_together(context, [cell.checked for cell in cells])

    wave: list[TimedCell] = []
    for cells in sets:
        for part in [cells] if fit(cells) else [[cell] for cell in cells]:
            if wave and not fit([*wave, *part]):
                yield wave
                wave = []
            wave += part
    if wave:
        yield wave


def time_wave(context: RunContext, wave: Sequence[TimedCell], index: int) -> list[Conditions]:
    """Adds round `index` to each cell, unless its device was disturbed."""
    devices = list(dict.fromkeys(cell.device for cell in wave))
    for device in devices:
        device.monitor.before_workers()
    runners = {cell: cell.checked.ready.runner(**cell.checked.execution.facts.timing_env) for cell in wave}
    with ExitStack() as stack:
        stack.callback(side_by_side, ModelRunner.close, runners.values())
        models = side_by_side(lambda cell: _load(cell, runners[cell]), wave, most=2 * PROCESSORS)
        loaded = {cell: model for cell, model in zip(wave, models, strict=True) if model}
        for device in devices:
            device.monitor.before_timing()
        timings = time_in_turns(list(loaded.values()))
        conditions = {device: device.monitor.after_timing() for device in devices}
        for cell, timing in zip(loaded, timings, strict=True):
            if isinstance(timing, Failure):
                cell.drop(timing)
            elif not conditions[cell.device].disturbed:
                cell.rounds[index] = Sample(cell.processes[-1].build, timing)
        side_by_side(
            lambda cell: _inspect(context, cell, runners[cell]),
            [cell for cell in loaded if runners[cell].job and not (cell.failure or cell.precision)],
            most=1 if any(device.gpu for device in devices) else PROCESSORS,
        )
    return [state for device, state in conditions.items() if device.gpu]


def _load(cell: TimedCell, runner: ModelRunner) -> LoadedModel | None:
    ready, (build, _) = cell.checked.ready, cell.least_sampled_build()
    try:
        runner.load(ready.job, cell.builds[build])
        cell.processes.append(repeat(ready, cell.checked.expected, runner, build, _REPEATS, _REPEAT_SECONDS))
        if cell.cuda_graph and not runner.capture(ready.sample):
            text = "a CUDA graph that was captured before could not be captured again"
            raise FailureError(Failure(stage="inference", cause="unavailable", text=text))
    except FailureError as error:
        cell.drop(error.failure)
        return None
    group = cell.id._replace(environment="")
    return LoadedModel(runner, ready.plan.environment, ready.sample, cell.cuda_graph, cell.judged, group)


def _inspect(context: RunContext, cell: TimedCell, runner: ModelRunner) -> None:
    with suppress(FailureError):
        runner.pin(sorted(os.sched_getaffinity(0)))
    cell.precision = check_precision(context, cell.checked, runner)
