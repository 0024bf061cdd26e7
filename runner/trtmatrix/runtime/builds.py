"""Builds engines, or finds them in the cache. Builds overlap wherever that cannot change an engine."""

import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from trtmatrix.core.board import Board
from trtmatrix.core.errors import FailureError
from trtmatrix.core.results import Build
from trtmatrix.core.threads import once
from trtmatrix.runtime.build_history import (
    BUILDS,
    BUILDS_AT_ONCE,
    BuildHistory,
    Cost,
    Note,
    label,
    seconds_for,
)
from trtmatrix.runtime.devices import Devices
from trtmatrix.runtime.gpu_turns import GpuTurns
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.store.cache import Cache, content_digest, digest
from trtmatrix.worker.gpu_use import Use

# A builder that times kernels first loads them all, which takes 3 GB on the host and 1.7 GB on the GPU.
_KERNEL_LIBRARY_BYTES = 3 << 30


class Built(NamedTuple):
    folder: Path
    record: Build | None
    """None for a runtime that keeps nothing."""
    seconds_from_nothing: float = 0
    """At most what an independent build would take."""


@dataclass(eq=False)
class _Order:
    """A build that was not in the cache."""

    cell: ReadyCell
    first: str | None
    """For a later build, the digest of the first."""
    expected: Cost
    lead: ExitStack = field(default_factory=ExitStack)
    """Closing it lets the next precision of the model start."""
    family: object = None
    """Builds with the same value are made one after another."""
    turns: GpuTurns | None = None

    @property
    def timed(self) -> bool:
        return self.cell.environment.description.builds == "timed"

    @property
    def left(self) -> Cost:
        spent = self.turns.so_far if self.turns else Cost(0, 0)
        return Cost(
            *(max(whole - part, whole / 10) for whole, part in zip(self.expected, spent, strict=True))
        )


class BuildQueue:
    def __init__(self, devices: Devices, cache: Cache, board: Board) -> None:
        self._devices, self._cache, self._board = devices, cache, board
        self._orders: set[_Order] = set()
        self._slots, self._door = threading.Semaphore(BUILDS_AT_ONCE), threading.Lock()
        self._leads: dict[object, threading.Lock] = {}

    def build(self, cell: ReadyCell, index: int, *, alone: bool = False) -> Built:
        """The cell's build number `index`. Raises FailureError.

        Build 0 starts from what other builds have timed. Every other one is independent, and starts from
        nothing. One that is made `alone` has the device to itself from start to end. It is made for
        its time, so it is never cached.
        """
        if cell.environment.description.builds == "none":
            return Built(cell.scratch, None)
        return self._build(cell, index, alone)

    def seconds_left(self) -> float:
        return seconds_for([order.left for order in self._orders.copy()])

    @once
    def _history(self) -> BuildHistory:
        return BuildHistory(self._cache)

    @once
    def _build(self, cell: ReadyCell, index: int, alone: bool) -> Built:
        key = (cell.key, index, alone)
        first = self.build(cell, 0).folder if index else None
        entry = cached = None if alone else self._cache.find(BUILDS, key)
        if entry is None:
            expected = self._history().expected(cell.plan, from_nothing=index > 0)
            order = _Order(cell, (first.parent / "digest").read_text() if first else None, expected)
            self._orders.add(order)
            try:
                with order.lead, self._board.doing(cell.id, "queued"):
                    if alone:
                        cell.scratch.mkdir(parents=True, exist_ok=True)
                        self._make(order, entry := Path(tempfile.mkdtemp(dir=cell.scratch)), alone)
                    else:
                        entry = self._cache.entry(BUILDS, key, lambda entry: self._make(order, entry, alone))
                        self._history().add(entry)
            finally:
                self._orders.remove(order)
        record = Build.model_validate_json((entry / "build.json").read_bytes()).replace(cached=bool(cached))
        folder = first if first and not (entry / "build").exists() else entry / "build"
        return Built(folder, record, Note.of(entry).seconds_from_nothing)

    def _make(self, order: _Order, entry: Path, alone: bool) -> None:
        cell, history, timings = order.cell, self._history(), None
        if order.timed and not (order.first or cell.job.prebuilt or cell.job.options.get("timing_cache")):
            # The fastest FP32 kernel is another one where TF32 is allowed.
            strict = cell.id.precision == "fp32" and "tf32" in cell.environment.description.precisions
            timings = digest(cell.environment.key, cell.variables, strict)
            if history.has_timed(cell.plan, timings):
                order.expected = Cost(order.expected.seconds - order.expected.gpu_seconds, 0)
            else:  # The precisions of a model have most kernels in common, so each starts from the last.
                order.family = timings, cell.id.model, cell.id.shape
                order.lead.enter_context(self._leads.setdefault(order.family, threading.Lock()))
        caches: dict[str, Path] = {}
        try:
            with self._room(order, alone):
                caches = history.timing_caches(timings) if timings else {}
                cost = self._build_into(entry, order, list(caches.values()))
        except FailureError as error:
            # Only a builder that had the device to itself, and no times but its own, can be blamed.
            cause = error.failure.cause
            if not (cause == "memory" or (caches and cause in ("error", "crash"))):
                raise
            with self._room(order, alone or cause == "memory"):
                cost = self._build_into(entry, order, [])
        saved = history.gpu_seconds(timings) if timings and caches else 0
        Note(
            cell=label(cell.plan),
            cost=cost,
            timings=timings,
            replaces=list(caches),
            seconds_from_nothing=cost.seconds + saved,
        ).save(entry)

    def _is_awaited(self, order: _Order) -> bool:
        return bool(order.family) and any(
            other.family == order.family for other in self._orders.copy() - {order}
        )

    @contextmanager
    def _room(self, order: _Order, alone: bool) -> Iterator[None]:
        need = order.cell.guessed_need
        with ExitStack() as held:
            if order.timed:
                need = need._replace(
                    device_bytes=need.device_bytes + _KERNEL_LIBRARY_BYTES,
                    host_bytes=need.host_bytes + _KERNEL_LIBRARY_BYTES,
                )
                held.enter_context(self._slots)
            with self._door:  # So that a finished engine's checks never wait behind more than one build.
                held.enter_context(self._devices.room(need, alone=alone))
            with self._board.doing(order.cell.id, "building again" if order.first else "building"):
                yield

    def _build_into(self, entry: Path, order: _Order, timing_caches: list[Path]) -> Cost:
        """A later build that equals the first byte for byte is not kept, nor compiled for the GPU again."""
        cell = order.cell
        cell.scratch.mkdir(parents=True, exist_ok=True)
        busy: Use = "timing" if order.timed else "idle"
        with (
            tempfile.TemporaryDirectory(dir=cell.scratch) as scratch,
            cell.runner() as runner,
            GpuTurns(cell.environment.device, order.lead.close, partial(self._is_awaited, order)) as turns,
        ):
            (written := Path(scratch, "build")).mkdir()
            order.turns = turns
            if order.timed:
                runner.take_turns(turns.change)
            turns.change(busy)
            record = runner.build(replace(cell.job, timing_caches=list(map(str, timing_caches))), written)
            record = record.replace(seconds=min(record.seconds, turns.so_far.seconds))
            (entry / "digest").write_text(content := content_digest(written))
            if content != order.first:
                turns.change(busy)  # TF-TRT and ONNX Runtime may go on building in their first run.
                runner.load(cell.job, written)
                runner.run(cell.sample, Path(scratch, "outputs"))
                runner.keep_compiled(written)
                shutil.move(written, entry)
            (entry / "build.json").write_text(record.model_dump_json())
            return turns.so_far
