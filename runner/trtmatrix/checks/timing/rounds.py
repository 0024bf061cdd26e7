"""One timing round: a fresh process for each cell, timed in short turns while all the others wait."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress

from trtmatrix.checks.checked import CheckedCell
from trtmatrix.checks.execution import repeat
from trtmatrix.checks.precision import check_precision
from trtmatrix.checks.timing.alone import energy, grows
from trtmatrix.checks.timing.cell import GLANCE, Series, TimedCell, Wanted
from trtmatrix.checks.timing.turns import FEWEST_TAIL_CALLS, LoadedModel, Slices, time_in_turns
from trtmatrix.config.gates import WIDE
from trtmatrix.core import words
from trtmatrix.core.errors import FailureError
from trtmatrix.core.results import Conditions, Failure
from trtmatrix.core.threads import side_by_side
from trtmatrix.judge.latency import FEWEST_ROUNDS, Sample
from trtmatrix.judge.speed import END_TO_END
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
    # What starts a worker sooner leaves one context's speed alone, but not that of several.
    quick = {cell for cell, wanted in wave.items() if all(series.name != "throughput" for series in wanted)}
    runners = {
        cell: cell.checked.ready.runner(**cell.checked.execution.facts.timing_env if cell in quick else {})
        for cell in wave
    }
    with ExitStack() as stack:
        stack.callback(side_by_side, ModelRunner.close, runners.values())
        if not index:
            context.progress(f"repeating {words.count(len(wave), 'cell')} in fresh processes")
        started = side_by_side(lambda cell: _load(cell, runners[cell], wave[cell]), wave, 2 * PROCESSORS)
        loaded = {cell: wave[cell] for cell, runs in zip(wave, started, strict=True) if runs}
        context.progress(f"timing round {index + 1}: {words.count(len(wave), 'cell')}")
        for device in devices:
            device.monitor.before_timing()
        timings = _measure(context, loaded, runners)
        conditions = {device: device.monitor.after_timing() for device in devices}
        for (cell, series), slices in timings.items():
            if not conditions[cell.device].disturbed:
                cell.series[series][index] = Sample(cell.processes[-1].build, slices)
        worn = {
            cell for (cell, _), slices in timings.items() if _calls(slices) > _REPEATS and runners[cell].job
        }
        side_by_side(lambda cell: _repeat_once_more(cell, runners[cell]), worn, PROCESSORS)
        if fresh := [cell for cell in loaded if runners[cell].job and not cell.precision]:
            context.progress(f"inspecting {words.count(len(fresh), 'cell')}")
            most = 1 if any(device.gpu for device in devices) else PROCESSORS
            side_by_side(lambda cell: _inspect(context, cell, runners[cell], cell in quick), fresh, most)
    return [state for device, state in conditions.items() if device.gpu]


def _measure(
    context: RunContext, loaded: Wanted, runners: dict[TimedCell, ModelRunner]
) -> dict[tuple[TimedCell, Series], Slices]:
    """Latency comes first, before a long load has warmed the device. A cell that fails loses its worker."""
    measured: dict[tuple[TimedCell, Series], Slices] = {}
    for name in ("latency", "throughput", "energy"):
        jobs = [(cell, each) for cell in loaded for each in loaded[cell] if each.name == name]
        jobs = [(cell, series) for cell, series in jobs if runners[cell].job]
        if name == "energy":
            timings = [energy(cell, runners[cell], series.graph) for cell, series in jobs]
        else:
            timings = [*time_in_turns([_model(context, cell, runners[cell], each) for cell, each in jobs])]
        for (cell, series), timing in zip(jobs, timings, strict=True):
            if not isinstance(timing, Failure):
                measured |= {(cell, series): timing} if timing else {}
                if cell.has_tail and name == "latency" and _calls(timing) < FEWEST_TAIL_CALLS:
                    cell.unmeasurable["p99"] = f"{FEWEST_TAIL_CALLS} calls a round exceed `budgets.timing`"
            elif name == "throughput" and timing.cause in ("memory", "unavailable"):
                cell.unmeasurable[name] = timing.text.rstrip(".")
            else:
                runners[cell].close()
                cell.drop(timing)
    return measured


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


def _calls(slices: Slices) -> int:
    return sum(map(len, slices.get(END_TO_END, [])))


def _repeat_once_more(cell: TimedCell, runner: ModelRunner) -> None:
    """Timed calls are not looked at, so this is what shows a runtime that goes wrong after many."""
    checked, process = cell.checked, cell.processes[-1]
    try:
        process.runs += repeat(checked.ready, checked.expected, runner, process.build, 1, 0).runs
    except FailureError as error:
        runner.close()
        cell.drop(error.failure)


def _model(context: RunContext, cell: TimedCell, runner: ModelRunner, series: Series) -> LoadedModel:
    ready, group = cell.checked.ready, cell.id._replace(environment="")
    tail_seconds = cell.has_tail * context.settings.budgets.timing / FEWEST_ROUNDS
    contexts = (series.name == "throughput") * ready.plan.determinism.threads
    return LoadedModel(
        runner, ready.plan.environment, ready.sample, series.graph, cell.judged, group, tail_seconds, contexts
    )


def _inspect(context: RunContext, cell: TimedCell, runner: ModelRunner, has_one_context: bool) -> None:
    """Its layers, and a glance at its memory: on a GPU, at what comes free as the process ends."""
    plan, held = cell.checked.ready.plan, 0

    def finish() -> None:
        try:
            runner.pin(sorted(os.sched_getaffinity(0)))
            cell.grows = plan.gates.memory == WIDE and cell.baseline is not None and grows(cell, runner)
            cell.precision = check_precision(context, cell.checked, runner)
        except FailureError as error:
            cell.drop(error.failure)
        runner.close()

    if cell.device.gpu and has_one_context and plan.gates.memory == WIDE:
        if not (held := cell.device.monitor.memory_released(finish)):
            cell.unmeasurable[GLANCE.name] = "nothing came free as its process ended"
    else:
        if has_one_context and not plan.environment.on_gpu:
            with suppress(FailureError):
                held = max(runner.peak_bytes(), cell.checked.execution.facts.host_memory_bytes)
        finish()
    if held:
        cell.record(GLANCE, 0, cell.processes[-1].build, held)
