"""One input or output: a block on the device, and its pinned twin on the host."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ... import cuda
from ...backend import UnavailableError
from .dtypes import ElementType
from .layouts import LAYOUTS


class Buffer:
    """Grows and never shrinks. TensorRT takes a tensor that is `on_host`, such as a shape, from the twin."""

    def __init__(
        self,
        device: cuda.Device,
        stream: cuda.Stream,
        name: str,
        dtype: str,
        on_host: bool,
        layout: str = "LINEAR",
    ) -> None:
        self._device, self._stream, self._on_host = device, stream, on_host
        if layout not in LAYOUTS:
            raise UnavailableError(f"{name} has the layout {layout}, which trtmatrix cannot fill or read")
        self._type, self._layout = ElementType(name, dtype), LAYOUTS[layout]
        self._shape: tuple[int, ...] = (0,)
        self._used: np.ndarray[Any, Any] = np.empty(0, np.uint8)
        self.dtype, self.capacity = dtype, 0

    @property
    def address(self) -> int:
        return int(self._host.ctypes.data) if self._on_host else self._memory.address

    def reserve(self, size: int) -> None:
        size = max(size, 1)  # Even an empty tensor needs an address of its own.
        if size > self.capacity:
            self._memory: cuda.Memory = self._device.allocate(size)
            self._host: np.ndarray[Any, Any] = self._device.pinned(size)
            self.capacity = size

    def reshape(self, shape: tuple[int, ...]) -> None:
        size = (
            math.prod(self._layout.stored_shape(shape) if self._layout else shape)
            * self._type.storage.itemsize
        )
        self.reserve(size)
        self._shape, self._used = shape, self._host[:size]

    def stage(self, array: np.ndarray[Any, Any]) -> None:
        self.reshape(array.shape)
        self._used[:] = self._type.encode(self._layout.pack(array) if self._layout else array)

    def upload(self) -> None:
        if self._used.size and not self._on_host:
            self._stream.upload(self._memory, self._used)

    def download(self) -> None:
        if self._used.size and not self._on_host:
            self._stream.download(self._used, self._memory)

    def poison(self) -> None:
        if self._on_host:
            self._used.fill(self._type.poison)
        elif self.capacity:
            self._stream.fill(self._memory, self._type.poison)

    def read(self) -> np.ndarray[Any, Any]:
        if self._layout:
            stored = self._type.decode(self._used, self._layout.stored_shape(self._shape))
            return self._layout.unpack(stored, self._shape)
        return self._type.decode(self._used, self._shape)
