"""The CUDA driver API, through whichever binding the environment has."""

from __future__ import annotations

import os
from functools import lru_cache

from ..backend import UnavailableError
from ..backends.gpu import find_gpu
from .device import Device, Event, Memory, Stream

__all__ = ["Device", "Event", "Memory", "Stream", "open_device"]


@lru_cache(maxsize=None)
def open_device() -> Device:
    """Device 0. cuda-python is preferred, since only it can capture graphs."""
    # The default from CUDA 12.2. Before that, every process would load every kernel of every library.
    os.environ.setdefault("CUDA_MODULE_LOADING", "LAZY")
    find_gpu()  # Says why there is none, which each binding does in its own way.
    try:
        from .with_cuda_python import CudaPythonDevice
    except ImportError as first:
        try:
            from .with_pycuda import PyCudaDevice
        except ImportError as second:
            raise UnavailableError(
                f"neither cuda-python ({first}) nor pycuda ({second}) can be imported"
            ) from second
        return PyCudaDevice()
    return CudaPythonDevice()
