"""TensorRT 8.0 to 11 and TensorRT-RTX, as one implementation.

`release`, `dtypes` and `layers` are plain Python. Whatever needs TensorRT itself gets it from `library`.
"""

from __future__ import annotations

import sys
from importlib import import_module

from ...backend import Backend
from .release import Release


def TensorRT() -> Backend:
    return _backend("tensorrt")


def TensorRTRTX() -> Backend:
    return _backend("tensorrt_rtx")


def _backend(module: str) -> Backend:
    library = import_module(module)
    Release.of(library.__name__, library.__version__).require_supported()
    # A worker serves one backend all its life, so the rest of this package can know it by one name.
    sys.modules["tensorrt"] = library
    from .backend import TensorRTBackend

    return TensorRTBackend()
