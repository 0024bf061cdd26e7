"""Measures a matrix on this machine."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from trtmatrix.checks.timing.groups import TimingGroup, time_groups
from trtmatrix.checks.timing.rounds import fit_together
from trtmatrix.config.plan import CellPlan, comparisons
from trtmatrix.core.errors import InputError
from trtmatrix.core.grouping import grouped
from trtmatrix.core.threads import in_background, side_by_side
from trtmatrix.explain.failures import explain_failures
from trtmatrix.explain.layers import compare_layers
from trtmatrix.explain.sources import note_sources
from trtmatrix.pipeline.group import Group
from trtmatrix.pipeline.records import Measured, gather
from trtmatrix.prepare.materials import Materials
from trtmatrix.prepare.user_code import load_function
from trtmatrix.runtime.context import RunContext, open_context
from trtmatrix.runtime.devices import devices_locked
from trtmatrix.runtime.references import ONNX_RUNTIME

_GROUPS_AT_ONCE = 8
_UNJUDGED_TIMING_SHARE = 0.1


def stage(materials: Materials, plans: Sequence[CellPlan]) -> None:
    """Reads every model, data set and metric in use, so that all bad files are reported at the outset."""

    def problems(group: Sequence[CellPlan]) -> tuple[str, ...]:
        (name, _, _, shape), model = group[0].id, group[0].model
        precisions = {plan.id.precision for plan in group}
        try:
            materials.dataset(name, shape)
            for metric in model.metrics:
                if metric.python and metric.function:
                    load_function(metric.python, metric.function)
            if model.calibration and "int8" in precisions:
                materials.calibration(name, shape)
            for plan in group:
                materials.check(plan)
        except InputError as error:
            return error.problems
        return ()

    groups = _by_model_and_shape([plan for plan in plans if not plan.skipped])
    if found := [problem for group in side_by_side(problems, groups, _GROUPS_AT_ONCE) for problem in group]:
        raise InputError(*dict.fromkeys(found))


def measure(
    materials: Materials,
    plans: Sequence[CellPlan],
    folder: Path,
    *,
    resume: bool = False,
    among: int | None = None,
    on_interruption: Callable[[Measured], None] = lambda measured: None,
) -> Measured:
    """Writes the cells' files into the run `folder`. `on_interruption` gets what was known by then.

    `among` is the number of latency comparisons in the whole run, where `plans` is only a part of it.
    """
    used = {plan.id.environment: plan.environment for plan in plans if not plan.skipped}
    with (
        devices_locked(
            (environment for environment in used.values() if environment.on_gpu), materials.progress
        ),
        open_context(materials, folder, resume=resume) as context,
    ):
        context.board.expect(plan.id for plan in plans if plan.id.environment in used)
        for name in dict.fromkeys(plan.id.environment for plan in plans if plan.id.environment not in used):
            context.progress(f"{name}: skipped")
        groups = [Group(context, group, folder) for group in _by_model_and_shape(plans)]
        start = time.monotonic()
        try:
            if used:
                in_background(context.references.runtimes[ONNX_RUNTIME].start)
            side_by_side(Group.check, groups, _GROUPS_AT_ONCE)
            spare = (time.monotonic() - start) * _UNJUDGED_TIMING_SHARE
            time_and_finish(
                context, [each for each in groups if not each.finished], among or comparisons(plans), spare
            )
            measured = gather(context, groups)
            note_sources(materials, measured.cells, folder)
            cells = compare_layers(measured.cells, folder)
            return measured.replace(
                cells=explain_failures(context, cells, folder, context.settings.budgets.explain)
            )
        except BaseException:
            with suppress(OSError):
                on_interruption(gather(context, groups))
            raise


def _by_model_and_shape(plans: Sequence[CellPlan]) -> list[list[CellPlan]]:
    return list(grouped(plans, lambda plan: (plan.id.model, plan.id.shape)).values())


def time_and_finish(
    context: RunContext, groups: Sequence[Group], among: int, spare_seconds: float = 0
) -> None:
    for together in _fitting_in_memory(context, groups):
        context.references.close_idle()
        timings = [
            TimingGroup(context, group.to_time, among, spare_seconds / len(groups)) for group in together
        ]
        judged = [
            cell.checked.ready.plan.environment for timing in timings for cell in timing.cells if cell.judged
        ]
        with devices_locked(
            (environment for environment in judged if not environment.on_gpu), context.progress
        ):
            conditions = time_groups(context, timings)
        for group, timing in zip(together, timings, strict=True):
            group.finish(timing.results(), conditions if group is together[0] else [])


def _fitting_in_memory(context: RunContext, groups: Sequence[Group]) -> Iterator[list[Group]]:
    together: list[Group] = []
    for group in groups:
        if together and not fit_together(
            context, [cell for each in (*together, group) for cell in each.to_time]
        ):
            yield together
            together = []
        together.append(group)
    if together:
        yield together
