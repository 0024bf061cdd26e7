"""What becomes of an earlier run when its folder is used again."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from trtmatrix.config.paths import absolute
from trtmatrix.core import words
from trtmatrix.core.cells import CellId
from trtmatrix.core.errors import InputError
from trtmatrix.core.log import redacted
from trtmatrix.report.render import write_no_verdict, write_reports
from trtmatrix.store.catalog import heading_of
from trtmatrix.store.flock import BusyError, locked, refuse
from trtmatrix.store.outputs import move_outputs, numbered, outputs_of
from trtmatrix.store.runs import MARKER, has_our_name, load_results, mark, remove_run

WHOLE_RUN = "whole-run"
_UNFINISHED = "The run did not finish."


@contextmanager
def earlier_verdict_withdrawn(out: Path | None, resume: bool, started: datetime) -> Iterator[None]:
    """However the block ends, even by a kill, CI cannot take the earlier run's verdict for this one's."""
    withdraw_verdict(out, resume, started, _UNFINISHED)
    try:
        yield
    except BaseException as error:
        withdraw_verdict(out, resume, started, str(error) or _UNFINISHED)
        raise


def withdraw_verdict(out: Path | None, resume: bool, started: datetime | None, reason: str) -> None:
    with suppress(OSError, BusyError):
        if out is None or not (out / MARKER).is_file():
            return
        with locked(out / MARKER, on_wait=refuse):
            stored = heading_of(out)
            # A resumed run is the same run, so what it has found stands. A pass must be earned again.
            if stored and (stored.started == started or (resume and stored.verdict != "pass")):
                return
            kept = "\nresults.json and report.html are those of an earlier run." if stored else ""
            write_no_verdict(redacted(reason) + kept, out)


def lasting_path(matrix: Path) -> Path:
    """A matrix in a run folder may be named through `reports/latest`, which the new run takes over."""
    in_a_run = any(os.path.isfile(folder / MARKER) for folder in matrix.parents)  # noqa: PTH113 - never raises.
    return absolute(str(matrix), Path.cwd()) if in_a_run else matrix


def protect_earlier_run(
    folder: Path, matrix: Path, only: str | None, left_out: Collection[CellId], resume: bool
) -> None:
    """Keeps a run from removing its matrix, and a partial one from replacing one that has more."""
    if (file := matrix.resolve()).is_relative_to(folder) and file in outputs_of(file.parent):
        raise InputError(
            f"{matrix} belongs to the run in {folder}, and would go with it. Name another --out."
        )
    if only is None:
        if has_our_name(folder / WHOLE_RUN, WHOLE_RUN):
            remove_run(folder / WHOLE_RUN)
        return
    try:
        earlier = load_results(folder)
    except InputError:
        return
    lost = [str(cell.id) for cell in earlier.cells if cell.id in left_out]
    if resume and lost:
        raise InputError(
            f"Resuming the run in {folder} with this --only would drop {words.some(lost)} from it. "
            "Resume it without --only, or run that part in another folder."
        )
    if not resume and earlier.only is None:
        aside = next(path for path in numbered(folder / WHOLE_RUN) if not path.exists())
        aside.mkdir()
        mark(aside, our_name=True)
        move_outputs(folder, aside)
        write_reports(earlier, aside)
