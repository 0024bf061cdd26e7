"""How the elements of an input or output lie in memory, by the names in `trt.TensorFormat`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np


class Layout(NamedTuple):
    """Channels are padded to a multiple of `vector`. Either all come last, or each vector of them."""

    axis: int
    vector: int
    all_last: bool

    def stored_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        shape = self._with_channels(shape)
        before, after, vectors = (
            shape[: self.axis],
            shape[self.axis + 1 :],
            -(-shape[self.axis] // self.vector),
        )
        return (*before, *((*after, vectors) if self.all_last else (vectors, *after)), self.vector)

    def pack(self, array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        array = np.moveaxis(array.reshape(self._with_channels(array.shape)), self.axis, -1)
        padded = np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % self.vector)])
        split = padded.reshape(*array.shape[:-1], padded.shape[-1] // self.vector, self.vector)
        return split if self.all_last else np.moveaxis(split, -2, self.axis - 1)

    def unpack(self, stored: np.ndarray[Any, Any], shape: tuple[int, ...]) -> np.ndarray[Any, Any]:
        split = stored if self.all_last else np.moveaxis(stored, self.axis - 1, -2)
        padded = split.reshape(*split.shape[:-2], split.shape[-2] * self.vector)
        channels = self._with_channels(shape)[self.axis]
        return np.moveaxis(padded[..., :channels], -1, self.axis).copy().reshape(shape)

    def _with_channels(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (1,) * (-self.axis - len(shape)) + shape


LAYOUTS = {
    "LINEAR": None,
    **{f"CHW{size}": Layout(-3, size, False) for size in (2, 4, 16, 32)},
    **{f"HWC{size}": Layout(-3, size, True) for size in (8, 16)},
    "HWC": Layout(-3, 1, True),
    "DHWC": Layout(-4, 1, True),
    "DHWC8": Layout(-4, 8, True),
    "CDHW32": Layout(-4, 32, False),
}
