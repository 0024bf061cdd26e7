"""What is measured with nothing else on the device: peak memory, energy and the time of a build."""

import time
from collections.abc import Iterable

from trtmatrix.checks.timing.cell import BUILD_TIME, MEMORY, TimedCell, Wanted
from trtmatrix.checks.timing.turns import Slices
from trtmatrix.config.gates import WIDE_BYTES
from trtmatrix.core.errors import FailureError
from trtmatrix.core.results import Failure
from trtmatrix.core.threads import in_background
from trtmatrix.judge.gates import VALUE
from trtmatrix.judge.speed import END_TO_END
from trtmatrix.runtime.context import RunContext
from trtmatrix.runtime.runner import ModelRunner
from trtmatrix.runtime.telemetry import COUNTER_STEP_SECONDS

_MOST_CALLS, _QUICKEST_MS, _SLOWEST_MS = 1000, 1000, 10_000
_MOST_GLANCE_CALLS, _GLANCE_MS = 20, 50
_MOST_UNSTEADY = 3
# The meter is read under steady load.
_LEAD_IN_S, _METERED_S, _LEAD_OUT_S = 0.4, 2.0, 0.1 + 2 * COUNTER_STEP_SECONDS


def measure_alone(context: RunContext, wanted: Wanted, index: int) -> float:
    """Cells that are compared with each other. Returns the seconds that it took, builds aside."""
    calls, seconds = _calls(wanted), 0.0
    for cell, series in wanted.items():
        start, built = time.monotonic(), 0.0
        try:
            if MEMORY in series and not cell.failure:
                context.progress(f"{cell.id}: measuring memory")
                _memory(cell, calls, index)
            if BUILD_TIME in series and not cell.failure:
                built = _build_time(context, cell, index)
        except FailureError as error:
            cell.drop(error.failure)
        seconds += time.monotonic() - start - built
    return seconds


def energy(cell: TimedCell, runner: ModelRunner, graph: bool) -> Slices | Failure:
    """Joules for each inference, or nothing."""
    monitor, seconds = cell.device.monitor, _LEAD_IN_S + _METERED_S + _LEAD_OUT_S
    if monitor.meters_power:
        ms = in_background(lambda: runner.sustain(cell.checked.ready.sample, 1, seconds, graph))
        time.sleep(_LEAD_IN_S)
        try:
            if joules := monitor.watts(_METERED_S) * ms.result() / 1e3:
                return {VALUE: [[joules]]}
        except FailureError as error:
            return error.failure
    cell.unmeasurable["energy"] = "its device has no power meter that can be read"
    return {}


def grows(cell: TimedCell, runner: ModelRunner) -> bool:
    """Whether a few more calls add memory at a rate that could matter to the default limit."""
    ready, monitor = cell.checked.ready, cell.device.monitor
    calls = min(round(_GLANCE_MS / min(_call_times([cell]), default=_GLANCE_MS)), _MOST_GLANCE_CALLS)
    free, resident = monitor.free_memory(), runner.growth(ready.sample, calls)
    added = free - monitor.free_memory() if ready.plan.environment.on_gpu else resident
    return calls > 0 and added / calls * _MOST_CALLS > WIDE_BYTES / 2


def _call_times(cells: Iterable[TimedCell]) -> list[float]:
    return [ms for cell in cells for sample in cell.rounds.values() for ms in sample.medians(END_TO_END)]


def _calls(cells: Wanted) -> int:
    """As many for all, so that a leak weighs alike. The quickest sets the number, as a leak slows calls."""
    times = _call_times(cells)
    fitting = min(_QUICKEST_MS / min(times), _SLOWEST_MS / max(times)) if times else 1
    return min(round(fitting) + 1, _MOST_CALLS)


def _memory(cell: TimedCell, calls: int, index: int) -> None:
    ready, build = cell.checked.ready, cell.next_build({MEMORY})

    def work() -> int:
        with ready.runner() as runner:
            runner.load(ready.job, cell.builds[build])
            return runner.exercise([batch.inputs for batch in ready.dataset.batches], calls)

    if peak := cell.device.monitor.memory_taken(work) if ready.plan.environment.on_gpu else work():
        cell.record(MEMORY, index, build, peak)
    else:
        cell.unsteady += 1
        if cell.unsteady >= _MOST_UNSTEADY:
            cell.unmeasurable["memory"] = "the GPU's free memory does not follow this process alone"


def _build_time(context: RunContext, cell: TimedCell, index: int) -> float:
    """Returns the seconds of a build in the queue. A runtime that keeps no engine builds as it loads."""
    ready = cell.checked.ready
    try:
        built = context.builds.build(ready, index + 1, alone=True)
    except FailureError as error:
        cell.unmeasurable["build_time"] = f"an independent build did not finish ({error})"
        return 0
    if built.record:
        cell.record(BUILD_TIME, index, 0, built.record.seconds)
        return built.record.seconds
    with ready.runner() as runner:
        runner.load(ready.job, built.folder)
    cell.record(BUILD_TIME, index, 0, runner.load_seconds)
    return 0
