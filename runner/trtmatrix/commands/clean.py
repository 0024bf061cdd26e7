"""What `trtmatrix clean` removes. Each function yields a line for each thing that it has dealt with."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from trtmatrix.core import words
from trtmatrix.core.errors import UnavailableError
from trtmatrix.store.cache import Cache
from trtmatrix.store.catalog import stored_runs
from trtmatrix.store.files import size_of
from trtmatrix.store.flock import BusyError
from trtmatrix.store.inventory import items_in
from trtmatrix.store.locks import cache_alone
from trtmatrix.store.outputs import outputs_of
from trtmatrix.store.retention import surplus
from trtmatrix.store.runs import remove_run


def clean_cache(cache: Cache, dry_run: bool) -> Iterator[str]:
    """The entries, and the derived images that were made from them."""
    try:
        with cache_alone(cache) if cache.root.is_dir() and not dry_run else nullcontext():
            yield from _clean_entries(cache, dry_run)
            yield from _clean_images(dry_run)
    except BusyError:
        raise UnavailableError(f"A run is using {cache.root}. Clean it when that run has ended.") from None


def clean_runs(reports: Path, keep: int, dry_run: bool) -> Iterator[str]:
    """All runs but the newest `keep`."""
    runs = stored_runs(reports)
    yield from (f"Kept {run.folder}: trtmatrix did not name it." for run in runs if not run.removable)
    for run in surplus(runs, keep):
        size = sum(map(size_of, outputs_of(run.folder)))
        try:
            if not dry_run:
                remove_run(run.folder)
        except BusyError:
            yield f"Kept {run.folder}: it is running."
        else:
            kept = "; the files that you added or changed stay" if not dry_run and run.folder.exists() else ""
            yield f"{_verb(dry_run)} the run {run.folder} ({words.size(size)}){kept}."


def _clean_entries(cache: Cache, dry_run: bool) -> Iterator[str]:
    kinds = defaultdict(list)
    for item in items_in(cache):
        kinds[item.kind].append(item)
    if not kinds:
        yield f"Nothing is cached in {cache.root}."
    for kind, items in sorted(kinds.items()):
        size = words.size(sum(item.size for item in items))
        if not dry_run:
            for item in items:
                item.remove()
        entries = words.count(len(items), "entry", "entries")
        yield f"{_verb(dry_run)} {entries} in {cache.root / kind} ({size})."


def _clean_images(dry_run: bool) -> Iterator[str]:
    from trtmatrix.launch.derived import REPOSITORY, remove_derived_images

    if dry_run:
        yield f"Would remove any {REPOSITORY} images that are not in use."
        return
    try:
        for tag in remove_derived_images():
            yield f"Removed the image {tag}."
    except UnavailableError as error:  # Many hosts use no Docker at all.
        yield f"Did not look for derived images: {error}"


def _verb(dry_run: bool) -> str:
    return "Would remove" if dry_run else "Removed"
