"""Where each cell of a run stands, for a person who waits."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Self

from trtmatrix.core.cells import CellId
from trtmatrix.core.log import Progress

# For checks and timing, which take this long on a GPU for models of usual size.
_SECONDS_PER_CELL, _SECONDS_PER_RUN = 1.5, 4


def seconds_beside_builds(cells: int) -> float:
    return _SECONDS_PER_RUN + _SECONDS_PER_CELL * cells


class Board:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._activities: dict[object, tuple[CellId, str]] = {}
        self._done: set[CellId] = set()
        self.cells: list[CellId] = []
        self.seconds_of_builds: Callable[[], float] = lambda: 0

    def expect(self, cells: Iterable[CellId]) -> None:
        self.cells += cells

    @contextmanager
    def doing(self, cell: CellId, activity: str) -> Iterator[None]:
        self._activities[token := object()] = cell, activity
        try:
            self._progress(BoardLine(f"{cell}: {activity}", self))
            yield
        finally:
            del self._activities[token]

    def finish(self, cell: CellId, status: str | None = None) -> None:
        """Its own checks are over. Without a status, nothing is said."""
        self._done.add(cell)
        if status:
            self._progress(BoardLine(f"{cell}: {status}", self))

    @property
    def done(self) -> int:
        return len(self._done.intersection(self.cells))

    def activities(self) -> dict[CellId, str]:
        """The latest of each cell that is busy."""
        return dict(self._activities.copy().values())

    def seconds_left(self) -> float | None:
        """None once only timing is left, which lasts until the noise allows a verdict."""
        builds = self.seconds_of_builds()
        if not builds and self.done == len(self.cells):
            return None
        return builds + seconds_beside_builds(len(self.cells))


class BoardLine(str):
    """A line of progress. A display that can show more finds it on the `board`."""

    __slots__ = ("board",)
    board: Board

    def __new__(cls, text: str, board: Board) -> Self:
        line = super().__new__(cls, text)
        line.board = board
        return line

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)
