"""Finds each cell's baseline among the others."""

from collections.abc import Callable, Iterable
from typing import Protocol

from trtmatrix.core.cells import CellId


class _Cell(Protocol):
    @property
    def id(self) -> CellId: ...

    @property
    def baseline(self) -> str | None: ...


def baseline_finder[Cell: _Cell](cells: Iterable[Cell]) -> Callable[[Cell], Cell | None]:
    """Cells that were measured on different targets are never a pair."""

    def key(cell: Cell, environment: str | None) -> object:
        return getattr(cell, "target", None), cell.id._replace(environment=environment or "")

    by_key = {key(cell, cell.id.environment): cell for cell in cells}
    return lambda cell: by_key.get(key(cell, cell.baseline))
