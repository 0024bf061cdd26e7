"""Arrays to and from an engine's types, which go by the names in `trt.DataType`.

`trt.nptype` is no help: in 8.5 it fails on NumPy 1.24 to 1.26, and no release maps BF16.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...backend import UnsupportedError
from ...tensors import FLOAT_POISON, INTEGER_POISON

_STORAGE = {
    "FLOAT": "float32",
    "HALF": "float16",
    "BF16": "uint16",
    "INT8": "int8",
    "UINT8": "uint8",
    "INT32": "int32",
    "INT64": "int64",
    "BOOL": "bool",
}


class ElementType:
    """The type of one of an engine's inputs or outputs."""

    def __init__(self, tensor: str, name: str) -> None:
        if name not in _STORAGE:
            raise UnsupportedError(f"{tensor} is {name}, which is not supported for inputs and outputs")
        self._tensor, self._bf16 = tensor, name == "BF16"
        self.storage: np.dtype[Any] = np.dtype(_STORAGE[name])
        self.poison = FLOAT_POISON if self._bf16 or self.storage.kind == "f" else INTEGER_POISON

    def encode(self, array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        """The bytes that the engine reads."""
        flat = array.ravel()
        if self._bf16:
            # A .npy file holds BF16 as two opaque bytes.
            return (flat if flat.dtype.kind == "V" else _round_to_bf16(flat)).view(np.uint8)
        cast = flat.astype(self.storage, copy=False)
        if cast is not flat and self.storage.kind != "f" and (cast != flat).any():
            raise ValueError(
                f"this release takes the input {self._tensor} as {self.storage}, "
                f"which cannot hold its value {flat[cast != flat][0]}"
            )
        return cast.view(np.uint8)

    def decode(self, raw: np.ndarray[Any, Any], shape: tuple[int, ...]) -> np.ndarray[Any, Any]:
        """A copy of what the engine wrote. BF16 becomes float32."""
        values = raw.view(self.storage)
        if not self._bf16:
            return values.copy().reshape(shape)
        wide = values.astype(np.uint32) << 16
        wide[values == 0xFFFF] = 0xFFFFFFFF  # Poison stays recognisable.
        return wide.view(np.float32).reshape(shape)


def _round_to_bf16(values: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """To nearest, ties to even."""
    single = values.astype(np.float32)
    bits = single.view(np.uint32)
    rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return np.asarray(np.where(np.isnan(single), 0x7FC0, rounded), np.uint16)
