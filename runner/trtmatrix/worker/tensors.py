"""Tensors travel as a folder with one .npy file for each name."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Dict
from urllib.parse import quote, unquote

import numpy as np

from .ast_lock import parse_in_turns

parse_in_turns()  # Here, since every worker imports this module.

Tensors = Dict[str, "np.ndarray[Any, Any]"]

# Output buffers are filled with these bytes before a run. As a float the first is a NaN that no
# arithmetic produces; as an integer it would be an ordinary -1, hence the second.
FLOAT_POISON = 0xFF
INTEGER_POISON = 0xA5
LARGE_BYTES, _PIECE_BYTES = 1 << 22, 1 << 16
_LONGEST_FILE = 200


def save(folder: Path, tensors: Tensors, like: Path | None = None) -> None:
    """A large tensor that the folder `like` already holds is linked, not written again."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in tensors.items():
        file = folder / file_name(name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)
        if like and array.nbytes > LARGE_BYTES and holds(like / file_name(name), array):
            with suppress(OSError):
                os.link(like / file_name(name), file)
                continue
        np.save(file, np.asarray(array, order="C"), allow_pickle=False)


def holds(file: Path, array: np.ndarray[Any, Any]) -> bool:
    """Bit for bit. Reading is several times quicker than hashing or writing."""
    with suppress(OSError, ValueError), file.open("rb") as stream:
        np.lib.format.read_magic(stream)
        if np.lib.format.read_array_header_1_0(stream) == (array.shape, False, array.dtype):
            data = array.ravel().view(np.uint8)
            pieces = (data[at : at + _PIECE_BYTES] for at in range(0, data.size, _PIECE_BYTES))
            return all(stream.read(_PIECE_BYTES) == piece.tobytes() for piece in pieces)
    return False


def file_name(name: str) -> str:
    """A name that is too long for one file continues in folders."""
    quoted = quote(name, safe="")
    return "/".join(quoted[at : at + _LONGEST_FILE] for at in range(0, len(quoted), _LONGEST_FILE)) + ".npy"


def files(folder: Path) -> dict[str, Path]:
    found = sorted(folder.rglob("*.npy"))
    return {unquote("".join(file.relative_to(folder).parts)[:-4]): file for file in found}


def load(folder: Path) -> Tensors:
    return {name: np.load(file) for name, file in files(folder).items()}


def mapped(folder: Path) -> Tensors:
    """Read-only views, for tensors that may not fit in memory."""
    return {name: np.load(file, mmap_mode="r") for name, file in files(folder).items()}
