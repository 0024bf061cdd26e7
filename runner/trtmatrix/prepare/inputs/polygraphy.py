"""Polygraphy's saved inputs and outputs: JSON that holds each array as a NumPy file in base64."""

import io
import json
import mmap
import re
from base64 import b64decode
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from trtmatrix.core.errors import InputError
from trtmatrix.core.words import some
from trtmatrix.prepare.inputs.arrays import Array, npy_in, npz_in, reading
from trtmatrix.store.user_files import check_file

_BASE64_NPY, _BASE64_NPZ = "k05VTVBZ", "UEsDB"
_PAYLOAD = re.compile(rf'"(?:array|tensor)"\s*:\s*"(?={_BASE64_NPY}|{_BASE64_NPZ})'.encode())
_WINDOW = 1 << 24
_SAVE = "Save it with `polygraphy run --save-{}s`, or as a .npz file."


class _Span(NamedTuple):
    """Where a string lies in the file."""

    start: int
    stop: int


def role_of(path: Path) -> str | None:
    """Whether the file starts like saved inputs or like saved outputs."""
    with reading(str(path)), path.open("rb") as file:
        start = file.read(4096)
    return "output" if b'"lst"' in start else "input" if re.search(b'"(array|tensor)"', start) else None


def read_iterations(path: Path, role: str, notes: set[str]) -> list[dict[str, Array]]:
    check_file(path)
    with reading(str(path)):
        tree = _parse(path)
        if isinstance(tree, dict) and isinstance(tree.get("lst"), list):
            if role == "input":
                raise InputError(f"{path} holds outputs, which belong under `expected`. {_SAVE.format(role)}")
            tree = [result["outputs"] for result in _results(path, tree["lst"], notes)]
        feeds = tree if isinstance(tree, list) else [tree]
        if not feeds or not all(isinstance(feed, dict) for feed in feeds):
            raise InputError(f"{path} holds no arrays by name. {_SAVE.format(role)}")
        if feeds[0].keys() == {"name", "dimensions", "values"}:
            raise InputError(
                f"{path} is from trtexec's --exportOutput, which rounds to six digits. "
                "Use --dumpRawBindingsToFile, and give its folder."
            )
        return [{name: _array(path, name, value, role) for name, value in feed.items()} for feed in feeds]


def _results(path: Path, runs: list[Any], notes: set[str]) -> Any:
    """A comparison saves every runner's. TensorRT's are what was under test there."""
    chosen = [run for run in runs if not run[0].startswith("trt-runner")] or runs
    if len(chosen) != 1:
        names = some([name for name, _ in chosen]) or "none"
        raise InputError(f"{path} must hold the outputs of one runner to trust, and it has {names}.")
    ((runner, results),) = chosen
    notes.add(f"The expected outputs are those of Polygraphy's {runner}.")
    return results


def _array(path: Path, name: str, value: Any, role: str) -> Array:
    label = f"'{name}' in {path}"
    value = value.get("values", value) if isinstance(value, dict) else None
    if isinstance(value, dict) and "tensor" in value:
        raise InputError(f"{label} is a PyTorch tensor, which would need pickle. Save tensor.cpu().numpy().")
    payload = value.get("array") if isinstance(value, dict) else None
    if not isinstance(payload, _Span | str):
        raise InputError(f"{label} is not an array as Polygraphy saves it. {_SAVE.format(role)}")
    # The oldest releases wrote the bytes themselves, as Latin-1.
    content = b""
    if isinstance(payload, str):
        is_base64 = payload.startswith((_BASE64_NPY, _BASE64_NPZ))
        content = b64decode(payload, validate=True) if is_base64 else payload.encode("latin-1")

    def open_file() -> Any:
        return _Base64File(path, payload) if isinstance(payload, _Span) else io.BytesIO(content)

    with reading(label), open_file() as file:
        is_archive, size = file.read(2) == b"PK", file.seek(0, io.SEEK_END)
        if is_archive:
            (array,) = npz_in(label, open_file).values()
            return array
    return npy_in(label, size, open_file)


def _parse(path: Path) -> Any:
    """The JSON, with a `_Span` for each string of plain base64. Those stay in the file."""
    pieces, at = [], 0
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for start, stop in _payloads(data):
            pieces += [data[at : start - 1], b'{"\\u0000": [%d, %d]}' % (start, stop)]
            at = stop + 1
        text = b"".join([*pieces, data[at:]])
    try:
        return json.loads(text, object_hook=lambda table: _Span(*table["\0"]) if "\0" in table else table)
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not JSON, at line {error.lineno}: {error.msg}.") from error


def _payloads(data: mmap.mmap) -> Iterator[_Span]:
    at = 0
    while found := _PAYLOAD.search(data, at):
        at, plain, quote = found.end(), True, -1
        while quote < 0:
            if at == len(data):
                raise ValueError("it ends in the middle of an array.")
            quote = data.find(b'"', at, at + _WINDOW)
            stop = min(at + _WINDOW, len(data)) if quote < 0 else quote
            plain = plain and data.find(b"\\", at, stop) < 0
            if stop // _WINDOW > at // _WINDOW:
                data.madvise(mmap.MADV_DONTNEED)
            at = stop
        if plain:
            yield _Span(found.end(), at)


class _Base64File(io.RawIOBase):
    """The decoded bytes. Four characters always make three, so any part can be read alone."""

    def __init__(self, path: Path, span: _Span) -> None:
        self._file, self._span, self._at = path.open("rb"), span, 0
        self._file.seek(span.stop - 2)
        self._size = (span.stop - span.start) // 4 * 3 - self._file.read(2).count(b"=")

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = max(0, offset + (0, self._at, self._size)[whence])
        return self._at

    def read(self, size: int | None = -1) -> bytes:
        left = max(0, self._size - self._at)
        size = left if size is None or size < 0 else min(size, left)
        group, skip = divmod(self._at, 3)
        self._file.seek(self._span.start + 4 * group)
        self._at += size
        return b64decode(self._file.read((skip + size + 2) // 3 * 4), validate=True)[skip : skip + size]

    def close(self) -> None:
        self._file.close()
        super().close()
