"""Keeps the stored runs and the cache within the limits under `keep:`."""

import time
from contextlib import suppress
from pathlib import Path

from trtmatrix.config.settings import Retention
from trtmatrix.store.cache import SCRATCH, Cache
from trtmatrix.store.catalog import StoredRun, stored_runs
from trtmatrix.store.flock import BusyError
from trtmatrix.store.inventory import items_in
from trtmatrix.store.locks import cache_alone
from trtmatrix.store.runs import RESULTS, remove_run

_SCRATCH_SECONDS = 7 * 24 * 3600


def apply_retention(keep: Retention, reports: Path, cache: Cache, matrix: str | None = None) -> None:
    """Call it outside `cache_in_use`. What is busy or cannot be removed is left for the next time.

    One matrix's limit does not touch another's runs. `matrix` defaults to that of the newest run.
    """
    if keep.runs:
        for run in _surplus(stored_runs(reports), keep.runs, matrix):
            with suppress(BusyError, OSError):
                remove_run(run.folder)
    with suppress(BusyError, OSError), cache_alone(cache):
        _trim(cache, keep.cache)


def _surplus(runs: list[StoredRun], limit: int, matrix: str | None) -> list[StoredRun]:
    matrix = matrix or next((run.heading.matrix for run in reversed(runs) if run.heading), "")
    of_matrix = [run for run in runs if run.ours and run.is_of(matrix)]
    if len(of_matrix) < limit:
        return []
    # Runs that died before their first results never push out a real one, and go when their time has passed.
    dead = [run for run in runs if run.ours and not (run.folder / RESULTS).exists()]
    return of_matrix[:-limit] + [run for run in dead if run.started < of_matrix[-limit].started]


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
