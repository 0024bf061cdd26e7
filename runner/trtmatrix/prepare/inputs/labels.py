"""Class numbers for the rows of the inputs, from a .npy file or from text as people save it."""

import csv
import re
from itertools import dropwhile
from pathlib import Path
from unicodedata import normalize

import numpy as np

from trtmatrix.core.errors import InputError
from trtmatrix.prepare.inputs.arrays import Array, open_npy, open_npz
from trtmatrix.prepare.inputs.batching import Rows
from trtmatrix.prepare.inputs.label_order import NUMBERING, Column, line_order
from trtmatrix.store.user_files import check_file

_HEADER = re.compile(
    r"(true[ _-]?)?(label|class|target|category|y|gt|ground[ _-]?truth)s?([ _-]?(id|idx|index))?"
)
_CLASS = re.compile(r"[+-]?\d{1,15}([.,]0*)?|\d(\.\d+)?e[+-]?0?\d", re.IGNORECASE)  # As numpy.savetxt writes.
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]000")
_Table = list[tuple[int, list[str]]]


def attach_labels(inputs: list[Rows], path: Path) -> None:
    labels = _read(path, inputs)
    total = sum(rows.count for rows in inputs)
    if labels.shape[1:] == (1,) or not labels.shape:
        labels = Array((labels.size,), labels.parts)
    if labels.shape[0] != total:
        raise InputError(f"{path} has {labels.shape[0]} labels, but the inputs have {total} rows.")
    first = 0
    for rows in inputs:
        rows.arrays["labels", ""] = labels.rows(first, first + rows.count)
        first += rows.count


def _read(path: Path, inputs: list[Rows]) -> Array:
    check_file(path)
    if path.suffix.lower() == ".npy":
        return open_npy(path)
    if path.suffix.lower() == ".npz":
        arrays = open_npz(path)
        if len(arrays) != 1 and "labels" not in arrays:
            raise InputError(f"{path} must hold one array, or one named 'labels'.")
        return arrays.get("labels") or next(iter(arrays.values()))
    text = path.read_text("utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8, or as a .npy file.")
    try:
        table = _table(text)
    except csv.Error as error:
        raise InputError(f"{path} is not a table of labels: {error}.") from error
    if len(table) == 1 and len(table[0][1]) > 1 and all(map(_CLASS.fullmatch, table[0][1])):
        table = [(table[0][0], [cell]) for cell in table[0][1]]
    column, header, body = _label_column(path, table)
    plain = any("".join(cells[column:][:1]).isdecimal() for _, cells in body)
    for line, cells in body:
        if not _CLASS.fullmatch(cell := cells[column] if column < len(cells) else "") or _number(cell) % 1:
            raise InputError(f"{path}, line {line}: '{cell}' is not a class number.")
        if plain and _THOUSANDS.fullmatch(cell):
            raise InputError(f"{path}, line {line}: '{cell}' may be thousands. Write it with digits only.")
    others = [
        Column(
            header[index] if header else None, [cells[index] if cells[index:] else "" for _, cells in body]
        )
        for index in range(len(body[0][1]))
        if index != column
    ]
    order = line_order(path, others, inputs) or range(len(body))
    return Array.of(np.array([_number(body[at][1][column]) for at in order], np.int64))


def _number(cell: str) -> float:
    return float(cell.replace(",", "."))


def _table(text: str) -> _Table:
    """The lines that hold something, with their numbers."""
    lines = [
        (number, line)
        for number, line in enumerate(normalize("NFKC", text).splitlines(), 1)
        if line.strip(' \t,;|"') and not line.lstrip().startswith("#")
    ]
    delimiter = next(
        (mark for mark in "\t;,|" if 2 * sum(mark in line for _, line in lines) > len(lines)), None
    )

    def cells(line: str) -> list[str]:
        if delimiter:
            return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        # A file name may have spaces in it.
        return line.split() if all(map(_CLASS.fullmatch, line.split())) else line.rsplit(None, 1)

    return [(number, [cell.strip().strip("\"'") for cell in cells(line)]) for number, line in lines]


def _label_column(path: Path, table: _Table) -> tuple[int, list[str], _Table]:
    """The column, any header, and the lines below any title and header."""
    body = list(dropwhile(lambda row: not _numeric(row[1]), table))
    for at in reversed(range(len(table) - len(body))):
        header = table[at][1]
        named = [index for index, cell in enumerate(header) if _HEADER.fullmatch(cell.lower())]
        if body and named and len(header) == len(body[0][1]):  # A title has fewer cells.
            column = next((index for index in named if index in _numeric(body[0][1])), named[0])
            return column, header, table[at + 1 :]
    if not body:
        raise InputError(
            f"{path} has no class numbers. Labels are the indices of the classes, not their names."
        )
    line, cells = body[0]
    if len(columns := _numeric(cells)) > 1:
        raise InputError(
            f"{path}, line {line} has several numbers. Add a header that calls one column 'label'."
        )
    above = table[len(table) - len(body) - 1][1] if len(body) < len(table) else []
    if len(above) == len(cells) == 1 and NUMBERING.fullmatch(above[0]):
        raise InputError(
            f"{path} has only the column '{above[0]}'. If it holds the classes, call it 'label'."
        )
    return columns[0], above if len(above) == len(cells) else [], body


def _numeric(cells: list[str]) -> list[int]:
    return [index for index, cell in enumerate(cells) if _CLASS.fullmatch(cell)]
