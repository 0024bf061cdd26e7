"""One module for each runtime, imported only when asked for."""

from __future__ import annotations

from importlib import import_module

from ..backend import Backend

_REGISTRY = {
    "onnxruntime": ("ort", "OnnxRuntime"),
    "tensorrt": ("trt", "TensorRT"),
    "tensorrt-rtx": ("trt", "TensorRTRTX"),
    "tensorflow": ("tf", "TensorFlow"),
    "tftrt": ("tftrt", "TFTRT"),
    "tvm": ("tvm", "Tvm"),
    "onnx-reference": ("onnx_reference", "OnnxReference"),
}


def module_of(name: str) -> str:
    return _REGISTRY[name][0]


def create(name: str) -> Backend:
    module, factory = _REGISTRY[name]
    backend: Backend = getattr(import_module(f".{module}", __name__), factory)()
    return backend
