"""The seam over PyCUDA."""

from __future__ import annotations

from contextlib import contextmanager
from functools import cached_property
from typing import Any, Callable, Iterator

import numpy as np
from pycuda import driver

from ..backend import UnavailableError
from .device import Device, Event, Memory, Stream

_NON_BLOCKING = 1


class _Event(Event):
    def __init__(self, stream: Any) -> None:
        self._stream, self._event = stream, driver.Event()

    def record(self) -> None:
        self._event.record(self._stream)

    def ms_since(self, start: _Event) -> float:
        return float(self._event.time_since(start._event))


class _Stream(Stream):
    def __init__(self) -> None:
        self._stream = driver.Stream(_NON_BLOCKING)
        self.handle = self._stream.handle

    def upload(self, target: Memory, source: np.ndarray[Any, Any]) -> None:
        driver.memcpy_htod_async(target.address, source, self._stream)

    def download(self, target: np.ndarray[Any, Any], source: Memory) -> None:
        driver.memcpy_dtoh_async(target, source.address, self._stream)

    def fill(self, target: Memory, byte: int) -> None:
        driver.memset_d8_async(target.address, byte, target.size, self._stream)

    def event(self) -> Event:
        return _Event(self._stream)

    def synchronize(self) -> None:
        self._stream.synchronize()

    def capture(self, enqueue: Callable[[], bool]) -> None:
        return None


class PyCudaDevice(Device):
    binding = "pycuda"
    captures_graphs = False

    def __init__(self) -> None:
        driver.init()
        self._device = driver.Device(0)

    @cached_property
    def _context(self) -> Any:
        try:
            return self._device.retain_primary_context()
        except driver.Error as error:
            raise UnavailableError(f"the GPU has no room for another process: {error}") from error

    @contextmanager
    def current(self) -> Iterator[None]:
        # PyCUDA aborts the process when a thread ends with a context still pushed.
        self._context.push()
        try:
            yield
        finally:
            driver.Context.pop()

    def free_bytes(self) -> int:
        return int(driver.mem_get_info()[0])

    def allocate(self, size: int) -> Memory:
        block = driver.mem_alloc(size)
        return Memory(int(block), size, block)

    def pinned(self, size: int) -> np.ndarray[Any, Any]:
        array: np.ndarray[Any, Any] = driver.pagelocked_empty(size, np.uint8)
        return array

    def stream(self) -> Stream:
        return _Stream()
