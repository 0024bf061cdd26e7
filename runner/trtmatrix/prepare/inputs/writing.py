"""Writes batches into a cache entry, a chunk at a time, in the model's own types."""

import math
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from trtmatrix.core.errors import InputError
from trtmatrix.graph.staged import Batch, Dataset, StagedModel
from trtmatrix.prepare.inputs.arrays import Array
from trtmatrix.prepare.inputs.batching import Key, Rows
from trtmatrix.prepare.inputs.shapes import check_size
from trtmatrix.worker.tensors import file_name

_COPY_BYTES = 1 << 24


class BadExpectedError(InputError):
    """Tells the expected outputs' faults from the inputs', since both are written together."""


def write_dataset(folder: Path, batches: Iterable[Rows], staged: StagedModel, notes: set[str]) -> Dataset:
    """Paths in the result are relative to `folder`."""
    types = {("inputs", spec.name): spec.dtype for spec in staged.inputs}
    types |= {("expected", spec.name): spec.dtype for spec in staged.outputs}
    written: list[Batch] = []
    extents: dict[str, list[tuple[int, ...]]] = {spec.name: [] for spec in staged.inputs}
    for index, rows in enumerate(batches):
        shapes = {key: array.shape for key, array in rows.shared.items()}
        for key, array in rows.arrays.items():
            shapes[key] = array.shape if rows.batch_size is None else (rows.batch_size, *array.shape[1:])
        inputs = {name: shapes["inputs", name] for name in extents}
        check_size(staged.inputs, inputs, f"Set shapes, so that {rows.name} is split into batches.")
        for name, shape in inputs.items():
            extents[name].append(shape)

        place = Path(str(index))
        (folder / place / "inputs").mkdir(parents=True)
        for key, array in (rows.arrays | rows.shared).items():
            file = "labels.npy" if key[0] == "labels" else f"{key[0]}/{file_name(key[1])}"
            try:
                _write(folder / place / file, array, shapes[key], types.get(key), key, notes)
            except InputError as error:
                kind = BadExpectedError if key[0] == "expected" else InputError
                raise kind(f"{rows.name}: {error}") from error
        short = rows.batch_size is not None and rows.count < rows.batch_size
        if short:
            notes.add(f"A batch with fewer than {rows.batch_size} rows was filled up by repeating its rows.")
        settings = {setting for setting, _ in shapes}
        expected = place / "expected" if "expected" in settings else None
        labels = place / "labels.npy" if "labels" in settings else None
        title = os.fsencode(rows.name).decode(errors="replace")  # JSON cannot hold every file name.
        written.append(Batch(title, place / "inputs", expected, labels, rows.count if short else None))

    for name, seen in extents.items():
        if len(ranks := {len(shape) for shape in seen}) > 1:
            raise InputError(f"'{name}' has {min(ranks)} axes in one sample and {max(ranks)} in another.")
    smallest = {name: tuple(map(min, zip(*seen, strict=True))) for name, seen in extents.items()}
    largest = {name: tuple(map(max, zip(*seen, strict=True))) for name, seen in extents.items()}
    return Dataset(tuple(written), folder.name, smallest, largest, notes=tuple(sorted(notes)))


def _write(
    path: Path, array: Array, shape: tuple[int, ...], dtype: str | None, key: Key, notes: set[str]
) -> None:
    """Rows that `array` lacks repeat the first ones. Labels, which have no `dtype`, keep their own."""
    path.parent.mkdir(parents=True, exist_ok=True)
    target = np.dtype(dtype or next((chunk.dtype for chunk in array.chunks()), np.int64)).newbyteorder("=")
    with path.open("w+b") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": target.str, "fortran_order": False, "shape": shape}
        )
        source = file.tell()
        end = source + math.prod(shape) * target.itemsize
        for chunk in array.chunks():
            file.write(np.ascontiguousarray(_cast(chunk, target, key, notes)).data)
        while (at := file.tell()) < end:
            file.seek(source)
            repeated = file.read(min(end - at, _COPY_BYTES))
            source = file.tell()
            file.seek(at)
            file.write(repeated)


def _cast(chunk: np.ndarray, dtype: np.dtype, key: Key, notes: set[str]) -> np.ndarray:
    """Floats may be rounded, but must not overflow. Nothing else may change."""
    label = f"{'Input' if key[0] == 'inputs' else 'Expected output'} '{key[1]}'"
    if key[0] != "labels" and chunk.dtype.kind == "f" and not np.isfinite(chunk).all():
        notes.add(f"{label} holds NaN or infinity.")
    if chunk.dtype.name == dtype.name:
        return chunk.astype(dtype, copy=False)
    with np.errstate(all="ignore"):
        result = chunk.astype(dtype)
        if chunk.dtype.kind == dtype.kind == "f":
            lost = np.isinf(result) & np.isfinite(chunk)
        else:
            lost = (result != chunk) | (result.astype(chunk.dtype) != chunk)
    if lost.any():
        raise InputError(
            f"'{key[1]}' is {chunk.dtype.name} and holds {chunk[lost][0]}, "
            f"which the model's {dtype.name} cannot."
        )
    notes.add(f"{label} was cast from {chunk.dtype.name} to the model's {dtype.name}.")
    return result
