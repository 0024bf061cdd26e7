"""Arrays that stay in their files until a chunk is needed, so that data of any size can be cut and joined."""

import math
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import onnx

from trtmatrix.core.errors import InputError
from trtmatrix.store.user_files import check_file

_CHUNK_ELEMENTS = 1 << 21
_Opener = Callable[[], AbstractContextManager[IO[bytes]]]


class _Part(NamedTuple):
    read: Callable[[int, int], np.ndarray]
    """Takes a range of elements in C order."""
    start: int
    stop: int


@dataclass(frozen=True)
class Array:
    shape: tuple[int, ...]
    parts: tuple[_Part, ...]

    @classmethod
    def lazy(cls, shape: Sequence[int], load: Callable[[], np.ndarray]) -> Array:
        """For what cannot be read in pieces. It is held only until its last element has been read."""
        held: list[np.ndarray] = []

        def read(start: int, stop: int) -> np.ndarray:
            flat = held.pop() if held else load().reshape(-1)
            if stop < flat.size:
                held.append(flat)
            return flat[start:stop]

        return cls(tuple(shape), (_Part(read, 0, math.prod(shape)),))

    @classmethod
    def of(cls, array: np.ndarray) -> Array:
        return cls.lazy(array.shape, lambda: array)

    @classmethod
    def join(cls, arrays: Sequence[Array]) -> Array:
        shape = (sum(array.shape[0] for array in arrays), *arrays[0].shape[1:])
        return cls(shape, tuple(part for array in arrays for part in array.parts))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def as_row(self) -> Array:
        return replace(self, shape=(1, *self.shape))

    def rows(self, first: int, last: int) -> Array:
        width = math.prod(self.shape[1:])
        skip, left = first * width, (last - first) * width
        parts = []
        for read, start, stop in self.parts:
            if left and skip < stop - start:
                taken = min(left, stop - start - skip)
                parts.append(_Part(read, start + skip, start + skip + taken))
                left -= taken
            skip = max(0, skip - (stop - start))
        return Array((last - first, *self.shape[1:]), tuple(parts))

    def chunks(self) -> Iterator[np.ndarray]:
        for read, start, stop in self.parts:
            for at in range(start, stop, _CHUNK_ELEMENTS):
                yield read(at, min(at + _CHUNK_ELEMENTS, stop))


def open_npy(path: Path) -> Array:
    check_file(path)
    return npy_in(str(path), path.stat().st_size, lambda: path.open("rb"))


def open_npz(path: Path) -> dict[str, Array]:
    check_file(path)
    return npz_in(str(path), lambda: path.open("rb"))


def open_raw(path: Path, dtype: str, shape: tuple[int, ...]) -> Array:
    count, little = math.prod(shape), np.dtype(dtype).newbyteorder("<")
    stream = _Stream(str(path), lambda: path.open("rb"), 0, little, count)
    return Array(shape, (_Part(stream.read, 0, count),))


def npy_in(label: str, size: int, open_file: _Opener) -> Array:
    with reading(label), open_file() as file:
        old = np.lib.format.read_magic(file) == (1, 0)
        header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = header(file)
        offset, count = file.tell(), math.prod(shape)
    _check_numeric(label, dtype)
    if min(shape, default=0) < 0:
        raise InputError(f"{label} is damaged: it has the shape {shape}.")
    if size < offset + count * dtype.itemsize:
        raise InputError(f"{label} is truncated: it is too short for its shape {shape}.")
    stream = _Stream(label, open_file, offset, dtype, count)
    if fortran:
        return Array.lazy(shape, lambda: stream.read(0, count).reshape(shape, order="F"))
    return Array(shape, (_Part(stream.read, 0, count),))


def npz_in(label: str, open_file: _Opener) -> dict[str, Array]:
    @contextmanager
    def member(entry: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
        with open_file() as file, zipfile.ZipFile(file) as archive, archive.open(entry) as stream:
            yield stream

    with reading(label), open_file() as file, zipfile.ZipFile(file) as archive:
        entries = {
            entry.filename[:-4]: entry for entry in archive.infolist() if entry.filename.endswith(".npy")
        }
    return {
        name: npy_in(f"'{name}' in {label}", entry.file_size, partial(member, entry))
        for name, entry in entries.items()
    }


def open_tensor_proto(path: Path) -> tuple[str, Array]:
    """The tensor's own name, which may be empty, and its values."""

    def load() -> np.ndarray:
        with reading(str(path)):
            array = onnx.numpy_helper.to_array(onnx.load_tensor(path), str(path.parent))
        _check_numeric(str(path), array.dtype)
        return array

    check_file(path)
    with reading(str(path)):
        tensor = onnx.load_tensor(path)
    return tensor.name, Array.lazy(tensor.dims, load)


class _Stream:
    """Stays open between reads, because a compressed member can only be read from its start."""

    def __init__(self, label: str, open_file: _Opener, offset: int, dtype: np.dtype, count: int) -> None:
        self._label, self._open, self._stack = label, open_file, ExitStack()
        self._offset, self._dtype, self._count = offset, dtype, count
        self._file: IO[bytes] | None = None

    def read(self, start: int, stop: int) -> np.ndarray:
        with reading(self._label):
            self._file = self._file or self._stack.enter_context(self._open())
            self._file.seek(self._offset + start * self._dtype.itemsize)
            chunk = np.frombuffer(
                self._file.read((stop - start) * self._dtype.itemsize), self._dtype, stop - start
            )
        if stop == self._count:
            self._stack.close()
            self._file = None
        return chunk


def _check_numeric(label: str, dtype: np.dtype) -> None:
    if dtype.hasobject:
        raise InputError(
            f"{label} is an object array, which would need pickle. Save plain numeric arrays, "
            "as in numpy.savez(file, **arrays)."
        )
    if dtype.kind not in "biuf":
        raise InputError(f"{label} holds {dtype}, not real numbers.")


@contextmanager
def reading(label: str) -> Iterator[None]:
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:  # NumPy, zipfile, its codecs and protobuf share no base class.
        raise InputError(f"{label} is damaged, or is not what its extension says: {error}") from error
