"""Runs a few cells of a matrix again, with other settings, and keeps nothing but their builds."""

import shutil
import threading
from collections.abc import Sequence

from trtmatrix.config.plan import CellPlan
from trtmatrix.core.cells import CellId
from trtmatrix.core.results import Cell
from trtmatrix.pipeline.group import Group
from trtmatrix.pipeline.local import time_and_finish
from trtmatrix.prepare.materials import Materials
from trtmatrix.runtime.context import open_context
from trtmatrix.runtime.deadline import Deadline


def run_again(
    materials: Materials, among: int, plans: Sequence[CellPlan], subject: CellId, deadline: Deadline
) -> list[Cell]:
    """`plans` are of one model and shape. Nothing is timed once `subject` has failed. Raises OutOfTimeError.

    `among` is the number of latency comparisons in the whole run, so that each is as strict as it is there.
    """
    seconds = deadline.seconds_left()
    with open_context(materials, None) as context:
        alarm = threading.Timer(seconds, context.environments.close)
        alarm.start()
        try:
            group = Group(context, plans, context.scratch / "run")
            group.check()
            checked = next((cell for cell in group.to_time if cell.id == subject), None)
            if checked and all(map(checked.ready.plan.waives, checked.faults)):
                time_and_finish(context, [group], among)
            else:
                group.finish({}, [])
        finally:
            alarm.cancel()
            context.environments.close()
            shutil.rmtree(context.scratch, ignore_errors=True)
            deadline.seconds_left()  # What workers say as they are stopped is no result.
    return group.cells()
