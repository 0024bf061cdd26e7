"""The services that the cells of a run share."""

import resource
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from trtmatrix.config.settings import Settings
from trtmatrix.core.board import Board
from trtmatrix.core.cells import CellId
from trtmatrix.core.log import Progress
from trtmatrix.prepare.materials import Materials
from trtmatrix.runtime.builds import BuildQueue
from trtmatrix.runtime.devices import Devices
from trtmatrix.runtime.environments import Environments
from trtmatrix.runtime.references import References
from trtmatrix.store.cache import Cache
from trtmatrix.store.runs import folder_name

CHECKED = "checked.json"
"""In a cell's scratch folder, from the end of its own checks until its group has finished."""


@dataclass(frozen=True)
class RunContext:
    settings: Settings
    cache: Cache
    progress: Progress
    board: Board
    materials: Materials
    scratch: Path
    """The only place where workers can write."""
    devices: Devices
    environments: Environments
    references: References
    builds: BuildQueue

    def scratch_of(self, cell: CellId) -> Path:
        return self.scratch / "cells" / folder_name(cell)


@contextmanager
def open_context(
    materials: Materials, run_folder: Path | None, *, resume: bool = False
) -> Iterator[RunContext]:
    """Scratch files outlive an interruption, and `resume` starts from them."""
    settings, cache, progress = materials.settings, materials.cache, materials.progress
    scratch = cache.scratch(run_folder.resolve() if run_folder else Path(secrets.token_hex()))
    if not resume:
        shutil.rmtree(scratch, ignore_errors=True)
    cache.create()
    scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Every mapped tensor and every worker takes a descriptor, and desktops allow only 1,024 by default.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 1 << 16), most))
    devices = Devices()
    environments = Environments(devices, cache, scratch, settings.budgets.step, progress)
    references, board = References.of(environments, cache, scratch), Board(progress)
    builds = BuildQueue(devices, cache, board)
    board.seconds_of_builds = builds.seconds_left
    try:
        yield RunContext(
            settings, cache, progress, board, materials, scratch, devices, environments, references, builds
        )
    finally:
        environments.close()
    if not any(scratch.glob(f"cells/*/{CHECKED}")):
        shutil.rmtree(scratch, ignore_errors=True)
