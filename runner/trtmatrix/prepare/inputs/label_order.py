"""Says which line of a labels file belongs to which row of the inputs."""

import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from unicodedata import normalize

from trtmatrix.core.errors import InputError
from trtmatrix.core.grouping import grouped
from trtmatrix.core.words import count
from trtmatrix.prepare.inputs.batching import Rows
from trtmatrix.prepare.inputs.generator import ITEM

_OF_FILES = re.compile(r"((input|image|img|picture|photo)[ _-]?)?(file|path|f)?[ _-]?(name|path|id)?s?", re.I)
NUMBERING = re.compile(r"((sample|row)[ _-]?)?(id|idx|index|no|nr|number)?|unnamed: 0", re.I)
"""The title of a column that says which row a line is about."""
_FILE_NAME = re.compile(r".*\.(np[yz]|jpe?g|png|bmp|gif|webp|tiff?|p[pg]m|avif|wav|pb)", re.I)


class Column(NamedTuple):
    title: str | None
    cells: list[str]

    @property
    def numbers(self) -> list[int]:
        return list(map(int, self.cells)) if all(map(str.isdecimal, self.cells)) else []

    @property
    def identifies(self) -> bool:
        """Whether it seems to say which sample a line is about, rather than to describe that sample."""
        if any(map(_FILE_NAME.fullmatch, self.cells)):
            return True
        distinct = len(set(self.cells)) == len(self.cells)
        if self.title is None:
            return distinct
        numbering, files = NUMBERING.fullmatch(self.title), _OF_FILES.fullmatch(self.title)
        return distinct if numbering or self.title.lower() == "name" else bool(files)


def line_order(path: Path, columns: Sequence[Column], inputs: Sequence[Rows]) -> Sequence[int] | None:
    """By the column that names the inputs' files. None where the lines are in the order of the rows."""
    for column in sorted(columns, key=lambda column: (not column.identifies, bool(column.numbers))):
        if order := _by_name(path, column, inputs):
            return order
    # Rows that share a file, or that a generator gave, have no names for a column to disagree with.
    named = len(inputs) > 1 and all(rows.count == 1 and not ITEM.fullmatch(rows.name) for rows in inputs)
    for column in (column for column in columns if column.identifies):
        counting = [list(range(first, first + len(column.cells))) for first in (0, 1)]
        if column.numbers in counting:
            continue
        if named:
            raise InputError(
                f"{path} has a column of names such as '{column.cells[0]}', and the inputs are named like "
                f"'{inputs[0].name}'. Correct the names, or remove that column to go by the lines' order."
            )
        if sorted(column.numbers) in counting:
            raise InputError(
                f"{path} numbers its lines, but not in order. "
                "Sort them by that column, or remove it to go by their present order."
            )
    return None


def _by_name(path: Path, column: Column, inputs: Sequence[Rows]) -> list[int] | None:
    names = [_parts(rows.name) for rows in inputs]
    stems = {name[-1:] for name in names}
    # Lines about other files, or a total, have no say in how names are compared.
    relevant = [(name, at) for at, name in enumerate(map(_parts, column.cells)) if name[-1:] in stems]
    if not relevant:
        return None
    depth = min(len(name) for name in (*names, *(name for name, _ in relevant)))
    lines = grouped(relevant, lambda line: line[0][-depth:])
    found = [[at for _, at in lines.get(name[-depth:], ())] for name in names]
    if problem := _mismatch(inputs, found):
        if column.numbers:  # It only numbers the lines.
            return None
        raise InputError(f"{path} {problem}")
    return [at for ats in found for at in ats]


def _mismatch(inputs: Sequence[Rows], found: list[list[int]]) -> str | None:
    used = [at for ats in found for at in ats]
    if len(set(used)) < len(used):
        return "cannot be matched by file name, because a name occurs twice. Give the folders too."
    for rows, ats in zip(inputs, found, strict=True):
        if not ats:
            return f"has no label for {rows.name}."
        if len(ats) != rows.count:
            return f"has {count(len(ats), 'label')} for {rows.name}, which has {count(rows.count, 'row')}."
    return None


def _parts(name: str) -> tuple[str, ...]:
    """A path without its extension, however it was spelled. Windows paths take either slash."""
    path = PureWindowsPath(normalize("NFKC", name).casefold())
    return (*path.parts[:-1], path.stem) if path.name else ()
