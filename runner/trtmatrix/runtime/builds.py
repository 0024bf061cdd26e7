"""Builds engines, or finds them in the cache."""

import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from trtmatrix.core.errors import FailureError
from trtmatrix.core.log import Progress
from trtmatrix.core.results import Build
from trtmatrix.core.threads import once
from trtmatrix.runtime.devices import Devices
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.store.cache import Cache, content_digest


class Built(NamedTuple):
    folder: Path
    record: Build | None
    """None for a runtime that keeps nothing."""


class BuildQueue:
    def __init__(self, devices: Devices, cache: Cache, progress: Progress) -> None:
        self._devices, self._cache, self._progress = devices, cache, progress

    @once
    def build(self, cell: ReadyCell, index: int) -> Built:
        """The cell's build number `index`. Raises FailureError."""
        if cell.environment.description.builds == "none":
            return Built(cell.scratch, None)
        made = []

        def make(folder: Path) -> None:
            made.append(folder)
            self._progress(f"{cell.id}: building{' again' * bool(index)}")
            try:
                self._build_into(cell, folder, index, alone=cell.environment.description.builds == "timed")
            except FailureError as error:
                if error.failure.cause != "memory":
                    raise
                self._build_into(cell, folder, index, alone=True)

        folder = self._cache.entry("builds", (cell.key, index), make)
        record = Build.model_validate_json((folder / "build.json").read_bytes()).replace(cached=not made)
        return Built(folder / "build" if (folder / "build").exists() else self.build(cell, 0).folder, record)

    def _build_into(self, cell: ReadyCell, folder: Path, index: int, alone: bool) -> None:
        """A later build that equals the first byte for byte is not kept, nor compiled for the GPU again."""
        first = (self.build(cell, 0).folder.parent / "digest").read_text() if index else None
        cell.scratch.mkdir(parents=True, exist_ok=True)
        with (
            self._devices.room(cell.guessed_need, alone=alone),
            tempfile.TemporaryDirectory(dir=cell.scratch) as scratch,
            cell.runner() as runner,
        ):
            (written := Path(scratch, "build")).mkdir()
            record = runner.build(cell.job, written)
            (folder / "digest").write_text(content := content_digest(written))
            if content != first:
                runner.load(cell.job, written)
                runner.run(cell.sample, Path(scratch, "outputs"))
                runner.keep_compiled(written)
                shutil.move(written, folder)
        (folder / "build.json").write_text(record.model_dump_json())
