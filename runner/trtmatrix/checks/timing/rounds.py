"""One timing round: a fresh process for each cell, timed in short turns while all the others wait."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress

from trtmatrix.checks.checked import CheckedCell
from trtmatrix.checks.execution import repeat
from trtmatrix.checks.precision import check_precision
from trtmatrix.checks.timing.cell import Series, TimedCell, Wanted
from trtmatrix.checks.timing.turns import LoadedModel, time_in_turns
from trtmatrix.core import words
from trtmatrix.core.errors import FailureError
from trtmatrix.core.results import Conditions, Failure
from trtmatrix.core.threads import side_by_side
from trtmatrix.judge.latency import Sample
from trtmatrix.runtime.context import RunContext
from trtmatrix.runtime.devices import PROCESSORS, Need
from trtmatrix.runtime.runner import ModelRunner

_CUDA_CONTEXT_BYTES = 700 << 20
# Repeats in every fresh process catch what only some processes do.
_REPEATS, _REPEAT_SECONDS = 10, 0.05


def fit_together(context: RunContext, cells: Sequence[CheckedCell]) -> bool:
    def need(cell: CheckedCell) -> Need:
        guess, facts = cell.ready.guessed_need, cell.execution.facts
        on_device = (facts.memory_bytes or guess.device_bytes) + _CUDA_CONTEXT_BYTES
        return Need(guess.device, on_device, facts.host_memory_bytes)

    return context.devices.fit(map(need, cells))


def waves(context: RunContext, sets: Sequence[Wanted]) -> Iterator[Wanted]:
    """As many cells as fit in memory at once. Each set stays together if it fits on its own."""

    def fit(cells: Wanted) -> bool:
        return fit_together(context, [cell.checked for cell in cells])

    wave: Wanted = {}
    for cells in sets:
        for part in [cells] if fit(cells) else [{cell: cells[cell]} for cell in cells]:
            if wave and not fit(wave | part):
                yield wave
                wave = {}
            wave |= part
    if wave:
        yield wave


def time_wave(context: RunContext, wave: Wanted, index: int) -> list[Conditions]:
    """Adds round `index` to the cells' series, unless their device was disturbed."""
    devices = list(dict.fromkeys(cell.device for cell in wave))
    for device in devices:
        device.monitor.before_workers()
    runners = {cell: cell.checked.ready.runner(**cell.checked.execution.facts.timing_env) for cell in wave}
    with ExitStack() as stack:
        stack.callback(side_by_side, ModelRunner.close, runners.values())
        if not index:
            context.progress(f"repeating {words.count(len(wave), 'cell')} in fresh processes")
        started = side_by_side(lambda cell: _load(cell, runners[cell], wave[cell]), wave, 2 * PROCESSORS)
        loaded = [cell for cell, runs in zip(wave, started, strict=True) if runs]
        context.progress(f"timing round {index + 1}: {words.count(len(wave), 'cell')}")
        for device in devices:
            device.monitor.before_timing()
        models = {(cell, each): _model(cell, runners[cell], each) for cell in loaded for each in wave[cell]}
        timings = time_in_turns(list(models.values()))
        conditions = {device: device.monitor.after_timing() for device in devices}
        failures: dict[TimedCell, Failure] = {}
        for (cell, series), timing in zip(models, timings, strict=True):
            if isinstance(timing, Failure):
                failures.setdefault(cell, timing)
            elif not conditions[cell.device].disturbed:
                cell.series[series][index] = Sample(cell.processes[-1].build, timing)
        for cell, failure in failures.items():
            cell.drop(failure)
        if fresh := [cell for cell in loaded if cell not in failures and not cell.precision]:
            context.progress(f"inspecting {words.count(len(fresh), 'cell')}")
            most = 1 if any(device.gpu for device in devices) else PROCESSORS
            side_by_side(lambda cell: _inspect(context, cell, runners[cell]), fresh, most)
    return [state for device, state in conditions.items() if device.gpu]


def _load(cell: TimedCell, runner: ModelRunner, wanted: set[Series]) -> bool:
    ready, build = cell.checked.ready, cell.next_build(wanted)
    try:
        runner.load(ready.job, cell.builds[build])
        cell.processes.append(repeat(ready, cell.checked.expected, runner, build, _REPEATS, _REPEAT_SECONDS))
        if any(series.graph for series in wanted) and not runner.capture(ready.sample):
            text = "a CUDA graph that was captured before could not be captured again"
            raise FailureError(Failure(stage="inference", cause="unavailable", text=text))
    except FailureError as error:
        cell.drop(error.failure)
        return False
    return True


def _model(cell: TimedCell, runner: ModelRunner, series: Series) -> LoadedModel:
    ready, group = cell.checked.ready, cell.id._replace(environment="")
    return LoadedModel(runner, ready.plan.environment, ready.sample, series.graph, cell.judged, group)


def _inspect(context: RunContext, cell: TimedCell, runner: ModelRunner) -> None:
    with suppress(FailureError):
        runner.pin(sorted(os.sched_getaffinity(0)))
    cell.precision = check_precision(context, cell.checked, runner)
