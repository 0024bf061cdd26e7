"""What the builds in the cache tell the next ones: their kernel times, and how long they took."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from trtmatrix.config.plan import CellPlan
from trtmatrix.core.results import Record
from trtmatrix.store.cache import MANIFEST, Cache, digest
from trtmatrix.worker.backend import TIMING_CACHE

BUILDS = "builds"
# One processor is left for the checks of finished engines.
BUILDS_AT_ONCE = max(len(os.sched_getaffinity(0)) - 1, 2)
_NOTE = "note.json"


class Cost(NamedTuple):
    seconds: float
    """Of work, without waiting."""
    gpu_seconds: float
    """The part for which it needs the GPU to itself."""


# Guesses for a cell that was never built: between a small transformer and a ResNet-50.
_TIMED, _UNTIMED = Cost(50, 18), Cost(4, 0)


class Note(Record):
    """Lies beside a build."""

    cell: str
    cost: Cost
    timings: str | None = None
    """Builds with the same value share their kernel times."""
    replaces: list[str] = []
    """The entries whose timing caches it was given. It now holds their times, or found them unusable."""
    seconds_from_nothing: float
    """At most what it would have taken without them."""

    def save(self, entry: Path) -> None:
        (entry / _NOTE).write_text(self.model_dump_json())

    @classmethod
    def of(cls, entry: Path) -> Note:
        return cls.model_validate_json((entry / _NOTE).read_bytes())


class BuildHistory:
    def __init__(self, cache: Cache) -> None:
        found = []
        for manifest in cache.root.glob(f"{BUILDS}/*/{MANIFEST}"):
            with suppress(OSError, ValidationError):
                found.append(
                    ((manifest.parent / _NOTE).stat().st_mtime, manifest.parent, Note.of(manifest.parent))
                )
        self._notes = {entry: note for _, entry, note in sorted(found, key=lambda each: each[0])}

    def add(self, entry: Path) -> None:
        self._notes[entry] = Note.of(entry)

    def timing_caches(self, timings: str) -> dict[str, Path]:
        """By entry: the fewest files that hold all that was timed."""
        notes = self._sharing(timings)
        covered = {name for note in notes.values() for name in note.replaces}
        files = {entry.name: entry / "build" / TIMING_CACHE for entry in notes if entry.name not in covered}
        return {name: file for name, file in files.items() if file.is_file()}

    def gpu_seconds(self, timings: str) -> float:
        return sum(note.cost.gpu_seconds for note in self._sharing(timings).values())

    def has_timed(self, plan: CellPlan, timings: str) -> bool:
        return any(note.timings == timings for note in self._of(plan))

    def expected(self, plan: CellPlan, *, from_nothing: bool) -> Cost:
        if notes := self._of(plan):
            return max(note.cost for note in notes) if from_nothing else notes[0].cost
        environment = plan.environment
        if environment.backend == "tensorrt-rtx":
            return _UNTIMED
        return _TIMED if "tensorrt" in (environment.family, environment.provider) else Cost(0, 0)

    def _of(self, plan: CellPlan) -> list[Note]:
        cell = label(plan)
        return [note for note in self._newest_first().values() if note.cell == cell]

    def _sharing(self, timings: str) -> dict[Path, Note]:
        return {entry: note for entry, note in self._newest_first().items() if note.timings == timings}

    def _newest_first(self) -> dict[Path, Note]:
        return dict(reversed(self._notes.copy().items()))


def label(plan: CellPlan) -> str:
    """The same from run to run, whatever the weights, and known before anything is started."""
    return digest(plan.model.path, plan.environment.model_dump_json(), plan.id.precision, plan.id.shape)


def seconds_for(costs: Iterable[Cost]) -> float:
    """Builds overlap, except where they need the GPU."""
    seconds, gpu_seconds = zip(Cost(0, 0), *costs, strict=True)
    return float(max(sum(gpu_seconds), *seconds, sum(seconds) / BUILDS_AT_ONCE))
