"""The seam over NVIDIA's cuda-python."""

from __future__ import annotations

import ctypes
import weakref
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Callable, Iterator

import numpy as np

from ..backend import UnavailableError
from .device import Device, Event, Memory, Stream

try:
    from cuda.bindings import driver
except ImportError:  # Its name before 12.6.1.
    from cuda import cuda as driver

# CUDA 12 gave the plain name to the form that takes flags.
_instantiate = getattr(driver, "cuGraphInstantiateWithFlags", driver.cuGraphInstantiate)


def _check(result: tuple[Any, ...]) -> Any:
    """Every call returns its status, followed by its results."""
    if result[0] != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"CUDA failed with {result[0].name}")
    return result[1] if len(result) > 1 else None


class _Owned:
    def __init__(self, result: tuple[Any, ...], release: Callable[[Any], object]) -> None:
        self.value = _check(result)
        weakref.finalize(self, release, self.value).atexit = False


class _Event(Event):
    def __init__(self, stream: _Owned) -> None:
        self._stream = stream
        self._event = _Owned(driver.cuEventCreate(0), driver.cuEventDestroy)

    def record(self) -> None:
        _check(driver.cuEventRecord(self._event.value, self._stream.value))

    def ms_since(self, start: _Event) -> float:
        return float(_check(driver.cuEventElapsedTime(start._event.value, self._event.value)))


class _Stream(Stream):
    def __init__(self) -> None:
        non_blocking = driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value
        self._stream = _Owned(driver.cuStreamCreate(non_blocking), driver.cuStreamDestroy)
        self.handle = int(self._stream.value)

    def upload(self, target: Memory, source: np.ndarray[Any, Any]) -> None:
        _check(driver.cuMemcpyHtoDAsync(target.address, source, source.nbytes, self._stream.value))

    def download(self, target: np.ndarray[Any, Any], source: Memory) -> None:
        _check(driver.cuMemcpyDtoHAsync(target, source.address, target.nbytes, self._stream.value))

    def fill(self, target: Memory, byte: int) -> None:
        _check(driver.cuMemsetD8Async(target.address, byte, target.size, self._stream.value))

    def event(self) -> Event:
        return _Event(self._stream)

    def synchronize(self) -> None:
        _check(driver.cuStreamSynchronize(self._stream.value))

    def capture(self, enqueue: Callable[[], bool]) -> Callable[[], bool] | None:
        stream = self._stream
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        _check(driver.cuStreamBeginCapture(stream.value, mode))
        try:
            queued = enqueue()
        finally:
            ended = driver.cuStreamEndCapture(stream.value)
        try:
            graph = _Owned(ended, driver.cuGraphDestroy)
            if not queued:
                return None
            runnable = _Owned(_instantiate(graph.value, 0), driver.cuGraphExecDestroy)
        except RuntimeError:
            return None
        return lambda: not driver.cuGraphLaunch(runnable.value, stream.value)[0].value


class CudaPythonDevice(Device):
    binding = "cuda-python"
    captures_graphs = True

    def __init__(self) -> None:
        _check(driver.cuInit(0))
        self._device = _check(driver.cuDeviceGet(0))

    @cached_property
    def _context(self) -> Any:
        try:
            return _check(driver.cuDevicePrimaryCtxRetain(self._device))
        except RuntimeError as error:
            raise UnavailableError(f"the GPU has no room for another process: {error}") from error

    @contextmanager
    def current(self) -> Iterator[None]:
        # It stays current afterwards, for the releases that the garbage collector makes.
        _check(driver.cuCtxSetCurrent(self._context))
        yield

    def free_bytes(self) -> int:
        return int(_check(driver.cuMemGetInfo()))

    def allocate(self, size: int) -> Memory:
        block = _Owned(driver.cuMemAlloc(size), driver.cuMemFree)
        return Memory(int(block.value), size, block)

    def pinned(self, size: int) -> np.ndarray[Any, Any]:
        block = _Owned(driver.cuMemAllocHost(size), driver.cuMemFreeHost)
        buffer: Any = (ctypes.c_uint8 * size).from_address(int(block.value))
        buffer.owner = block
        return np.frombuffer(buffer, np.uint8)

    def stream(self) -> Stream:
        return _Stream()
