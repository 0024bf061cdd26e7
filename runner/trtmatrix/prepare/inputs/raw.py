"""Raw files, as trtexec takes and dumps them. They have no header, so the model says what they hold."""

import math
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import get_args
from urllib.parse import unquote

import numpy as np

from trtmatrix.config.tensor_files import TRTEXEC_TYPES, Dtype, TensorFile
from trtmatrix.core.errors import InputError
from trtmatrix.graph.axes import Pattern
from trtmatrix.graph.staged import TensorSpec
from trtmatrix.prepare.inputs.arrays import Array, open_raw
from trtmatrix.prepare.inputs.shapes import show
from trtmatrix.store.user_files import check_file

SUFFIXES = (".bin", ".raw", ".dat")
_DUMPED = re.compile(r"(?P<name>.+)\.(?P<role>input|output)\.(?P<shape>(?:\d+\.)*\d+|)\.(?P<dtype>\w+)\.raw")
_INSPECTED_BYTES = 1 << 16


def role_of(path: Path) -> str | None:
    return dumped["role"] if (dumped := _DUMPED.fullmatch(path.name)) else None


def tensor_of(path: Path, names: Collection[str]) -> str:
    """The tensor that a file is named after. trtexec writes `_` for each byte that it finds unsafe."""
    stem = dumped["name"] if (dumped := _DUMPED.fullmatch(path.name)) else unquote(path.stem)
    alike = [name for name in names if re.sub(rb"[^\w.,-]", b"_", name.encode()).decode() == stem]
    return alike[0] if len(alike) == 1 else stem


def open_raw_files(files: Mapping[TensorSpec, TensorFile], notes: set[str]) -> dict[str, Array]:
    """The files of one sample."""
    starts = {spec: _start(file.path) for spec, file in files.items()}
    widths = {spec: _integer_types(starts[spec]) for spec in files if spec.dtype == "int64"}
    arrays = {}
    for spec, file in files.items():
        stated, pattern = _stated(file)
        types = [stated] if stated else widths.get(spec, [spec.dtype])
        if ["int32"] in widths.values():  # What could be either is like its neighbours.
            types = types[::-1]
        dtype, shape = _reading(file.path, spec.name, types, spec.shape if pattern is None else pattern)
        if not stated and dtype == "float32" and _looks_like_float64(starts[spec]):
            advice = _state(file.path, spec.name, "dtype: float64")
            raise InputError(f"{file.path} seems to hold float64, and the model takes float32. {advice}")
        notes.add(f"'{spec.name}' was read from raw bytes as {dtype}.")
        arrays[spec.name] = open_raw(file.path, dtype, shape)
    return arrays


def _start(path: Path) -> bytes:
    check_file(path, at_least=0)  # A cache of keys and values starts out empty.
    with path.open("rb") as file:
        start = file.read(_INSPECTED_BYTES)
    if start.startswith((b"\x93NUMPY", b"PK\x03\x04")):
        raise InputError(f"{path} has a header, so it is no raw file. Give a NumPy file its own extension.")
    return start


def _stated(file: TensorFile) -> tuple[str | None, Pattern | None]:
    """The type and shape that the settings give, or else the name of a dumped file."""
    if not (dumped := _DUMPED.fullmatch(file.path.name)):
        return file.dtype, file.shape
    dtype = file.dtype or TRTEXEC_TYPES.get(dumped["dtype"], dumped["dtype"])
    if dtype not in get_args(Dtype):
        raise InputError(f"{file.path} holds {dtype}, which cannot be read. Dump it as fp32.")
    return dtype, file.shape or tuple(int(size) for size in dumped["shape"].split(".") if size)


def _reading(path: Path, name: str, types: list[str], pattern: Pattern | None) -> tuple[str, tuple[int, ...]]:
    """The first type and shape that make the file's size: of one batch, or else of one row."""
    size = path.stat().st_size
    if pattern is None or sum(not isinstance(axis, int) for axis in pattern) > 1:
        taken = "of any shape" if pattern is None else show(pattern)
        raise InputError(
            f"a raw file does not say its shape, and '{name}' is {taken}. "
            f"Set `shapes`. {_state(path, name, 'shape: [...]', 'Or')}"
        )
    fixed = math.prod(axis for axis in pattern if isinstance(axis, int))
    open_axis = not all(isinstance(axis, int) for axis in pattern)
    for dtype in types:
        step = fixed * np.dtype(dtype).itemsize
        free = size // step if open_axis and step else 1
        shape = tuple(axis if isinstance(axis, int) else free for axis in pattern)
        if step * free == size:
            return dtype, shape
        if len(shape) > 1 and not open_axis and 0 < step == size * shape[0]:
            return dtype, (1, *shape[1:])
    step = fixed * np.dtype(types[0]).itemsize
    floats = (
        dtype for dtype in ("float16", "float32", "float64") if fixed * np.dtype(dtype).itemsize == size
    )
    other = next(floats, None) if "float" in types[0] else None
    fits = f"dtype: {other}" if other else "dtype: TYPE, shape: [...]"
    raise InputError(
        f"{path} has {size:,} bytes, but '{name}' as {types[0]} {show(pattern)} takes "
        f"{'a multiple of ' * open_axis}{step:,}. {_state(path, name, fits)}"
    )


def _state(path: Path, name: str, keys: str, start: str = "If the file is right,") -> str:
    return f"{start} say what it holds: {{files: {{{name}: {{path: {path.name}, {keys}}}}}}}."


def _words(start: bytes, dtype: str) -> np.ndarray:
    return np.frombuffer(start, dtype, len(start) // np.dtype(dtype).itemsize)


def _integer_types(start: bytes) -> list[str]:
    """What a file for an int64 tensor may hold. Until TensorRT 10, engines took int32 in its place."""
    pairs, singles = _words(start, "<i8"), _words(start, "<i4")
    if (pairs == pairs.astype(np.int32)).all():
        return ["int64"] if np.count_nonzero(pairs) > 2 else ["int64", "int32"]
    return ["int32"] if (np.abs(singles / 2**24) < 1).all() else ["int64", "int32"]


def _looks_like_float64(start: bytes) -> bool:
    """NumPy's default type. Read as float32, every other value is moderate, and the rest are wild."""
    low, high = _words(start[: len(start) // 8 * 8], "<f4").reshape(-1, 2).T
    with np.errstate(invalid="ignore"):
        return bool(low.size >= 8 and (np.abs(high) < 64).all() and ((low > 1e15) & (low < 1e38)).any())
