"""Keeps account of a run's parts: which are left, what came back, and what `--resume` may reuse."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from trtmatrix.core.errors import InputError
from trtmatrix.core.log import log
from trtmatrix.core.threads import in_background
from trtmatrix.explain.sources import note_sources
from trtmatrix.fleet.merging import merge, not_measured
from trtmatrix.fleet.parts import Outcome, Part
from trtmatrix.fleet.process import CLEANS_UP_WITHIN_S
from trtmatrix.pipeline.group import INTERRUPTED
from trtmatrix.pipeline.journal import Journal
from trtmatrix.pipeline.records import Measured
from trtmatrix.prepare.materials import Materials
from trtmatrix.store.cache import digest
from trtmatrix.store.files import remove
from trtmatrix.store.outputs import add_output

RETURNED = ("cells", "repro")
"""The folders of a part that belong in the run folder."""


class PartTracker:
    def __init__(self, materials: Materials, parts: Sequence[Part], folder: Path, resume: bool) -> None:
        self._materials, self._settings = materials, materials.settings
        self._parts, self._folder = parts, folder
        self.incoming = folder.resolve() / "progress" / "incoming"
        """Holds a folder for each attempt at a part. Only that of the one which finishes is kept."""
        self.stop = threading.Event()
        stored = {part: self._journal(part).read(_key(part)) for part in parts if resume}
        self._done = {part: measured for part, measured in stored.items() if measured}

    @property
    def left(self) -> list[Part]:
        return [part for part in self._parts if part not in self._done]

    def accept(self, part: Part, outcome: Outcome, files: Path) -> None:
        if outcome.log:
            log.info("the log of %s:\n%s", part, outcome.log)
        if outcome.problems:
            raise InputError(*outcome.problems)
        if not (measured := outcome.measured):
            self.give_up(part, str(outcome.unavailable))
            return

        @cache  # Several cells may share one bundle.
        def adopted(relative: str | None) -> str | None:
            return relative and self._adopt(part, files, relative)

        cells = [
            cell.replace(
                folder=adopted(cell.folder),
                explanations=[each.replace(bundle=adopted(each.bundle)) for each in cell.explanations],
            )
            for cell in measured.cells
        ]
        measured = measured.replace(cells=cells)
        self._journal(part).keep(_key(part), measured, cells)
        self._done[part] = measured

    def give_up(self, part: Part, reason: str) -> None:
        self._done[part] = not_measured(self._settings, part, reason)

    def complete(self, work: Callable[[], object], on_interruption: Callable[[Measured], None]) -> Measured:
        """`work` settles the parts that are left, and returns early once `stop` is set."""
        remove(self.incoming)
        self.incoming.mkdir(mode=0o700, parents=True)  # Bundles pass through it.
        # Off the main thread, so that an interruption arrives here and not in the middle of a library.
        working = in_background(work)
        try:
            working.result()
        except BaseException:
            self.stop.set()
            with suppress(OSError):
                on_interruption(self._measured())
            wait([working], timeout=CLEANS_UP_WITHIN_S + 5)
            raise
        finally:
            with suppress(OSError):
                remove(self.incoming)
        measured = self._measured()
        note_sources(self._materials, measured.cells, self._folder)
        return measured

    def _measured(self) -> Measured:
        parts = [
            (part, self._done.get(part) or not_measured(self._settings, part, INTERRUPTED))
            for part in self._parts
        ]
        return merge(self._settings, parts)

    def _adopt(self, part: Part, files: Path, relative: str) -> str:
        """Moves `cells/x` into the run folder, as `cells/<target>/x` where there are targets."""
        kind, *rest = Path(inside(relative)).parts
        target = (
            [f"{quote(part.target, safe='').replace('%', '_')[:40]}_{digest(part.target)[:6]}"]
            if part.target
            else []
        )
        place, source = str(Path(kind, *target, *rest)), files / relative
        return add_output(self._folder, place, source.rename) if source.exists() else place

    def _journal(self, part: Part) -> Journal[Measured]:
        return Journal(self._folder / "progress" / digest(part.target, part.model), Measured)


def inside(relative: str) -> str:
    """A path that a node names must stay within the part's own folders."""
    kind, *rest = Path(relative).parts
    if kind not in RETURNED or not rest or ".." in rest:
        raise ValueError(f"{relative} is no file of a part.")
    return relative


def _key(part: Part) -> str:
    return digest(part.order.model_dump(mode="json"), version("trtmatrix"))
