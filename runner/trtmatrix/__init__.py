"""Tells whether a model can move to another TensorRT release, and if not, why."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from trtmatrix.core.errors import InputError, UnavailableError

if TYPE_CHECKING:
    from trtmatrix.api import Run, load, run

# Calibration runs ONNX Runtime in this process, which would report every session to its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = ["InputError", "Run", "UnavailableError", "load", "run"]


def __getattr__(name: str) -> object:
    """The API is imported on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("trtmatrix.api"), name)
