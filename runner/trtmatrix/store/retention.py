"""Keeps the stored runs and the cache within the limits under `keep:`."""

import time
from contextlib import suppress
from pathlib import Path

from trtmatrix.config.settings import Retention
from trtmatrix.store.cache import SCRATCH, Cache
from trtmatrix.store.catalog import StoredRun, matrix_name, stored_runs
from trtmatrix.store.flock import BusyError
from trtmatrix.store.inventory import items_in
from trtmatrix.store.locks import cache_alone
from trtmatrix.store.outputs import RESULTS
from trtmatrix.store.runs import LATEST, remove_run
from trtmatrix.store.settings import matrix_of

_SCRATCH_SECONDS = 7 * 24 * 3600


def apply_retention(keep: Retention, reports: Path, cache: Cache, matrix: str) -> None:
    """Call it outside `cache_in_use`. What is busy or cannot be removed is left for the next time."""
    if keep.runs:
        runs = [run for run in stored_runs(reports) if _may_be_of(run, matrix)]
        for run in surplus(runs, keep.runs):
            if run.folder.resolve() != (reports / LATEST).resolve():  # The clock may have been set back.
                with suppress(BusyError, OSError):
                    remove_run(run.folder)
    with suppress(BusyError, OSError), cache_alone(cache):
        _trim(cache, keep.cache)


def surplus(runs: list[StoredRun], limit: int) -> list[StoredRun]:
    """Those beyond the newest `limit`. A run is pushed out only by runs that hold at least as much."""
    newer: list[int] = []
    found = []
    for run in reversed([run for run in runs if run.removable]):
        worth = 0 if run.heading is None else 2 if run.heading.whole else 1
        if sum(other >= worth for other in newer) >= limit:
            found.append(run)
        else:
            newer.append(worth)
    return found


def _may_be_of(run: StoredRun, matrix: str) -> bool:
    """Results that cannot be read may be of any matrix, or of a newer trtmatrix, so they stay."""
    if (run.folder / RESULTS).exists():
        return run.is_of(matrix)
    reports = run.folder.parent
    return matrix_name(str(matrix_of(run.folder) or matrix), reports) == matrix_name(matrix, reports)


def _trim(cache: Cache, limit: int | None) -> None:
    kept = []
    for item in items_in(cache):
        if item.abandoned or (item.kind == SCRATCH and time.time() - item.last_used > _SCRATCH_SECONDS):
            with suppress(OSError):
                item.remove()
        else:
            kept.append(item)
    if limit is None:
        return
    sizes = {item: item.size for item in kept}
    excess = sum(sizes.values()) - limit
    for item in kept:
        if excess <= 0:
            break
        with suppress(OSError):
            item.remove()
            excess -= sizes[item]
