"""Which precisions exist where. Workers describe themselves with this, and `plan` foretells it."""

from __future__ import annotations

from typing import Dict, List, Tuple

Version = Tuple[int, ...]
Precisions = Dict[str, List[str]]
"""Each with its methods, the usual one first."""

NEWEST = (99, 0)
ON_A_CPU = {
    "onnxruntime": {name: ["graph"] for name in ("fp32", "fp16", "int8")},
    "tensorflow": {"fp32": ["flags"]},
}


def of_tensorrt(capability: Version, release: Version, dla: bool) -> Precisions:
    names = _those(
        "graph",
        fp32=not dla,
        tf32=not dla and capability >= (8, 0),
        fp16=capability >= (5, 3),
        bf16=not dla and release >= (10,) and capability >= (8, 0),
        int8=capability >= (6, 1),
        fp8=not dla and release >= (10,) and capability >= (8, 9),
    )
    return {name: tensorrt_methods(name, release) for name in names}


def tensorrt_methods(precision: str, release: Version) -> list[str]:
    """FP8 has no calibrator: its scales are always in the graph."""
    return ["flags", "graph"] if release < (11,) and precision != "fp8" else ["graph"]


def of_onnxruntime(capability: Version, release: Version, through_tensorrt: bool) -> Precisions:
    return _those(
        "graph",
        fp32=True,
        tf32=capability >= (8, 0),
        fp16=capability >= (5, 3),
        bf16=capability >= (8, 0) and (not through_tensorrt or release >= (1, 23)),
        # The CUDA provider computes a Q/DQ graph in floating point.
        int8=capability >= (6, 1) and through_tensorrt,
    )


def of_tensorflow(capability: Version) -> Precisions:
    """Automatic mixed precision does nothing before Volta. Only TensorFlow Lite runs INT8."""
    return _those("flags", fp32=True, tf32=capability >= (8, 0), fp16=capability >= (7, 0))


def of_tftrt(capability: Version) -> Precisions:
    """FP16 is 64 times slower than FP32 on 6.1, and TF-TRT would accept it and INT8 on any GPU."""
    return _those(
        "flags",
        fp32=True,
        tf32=capability >= (8, 0),
        fp16=capability >= (5, 3) and capability != (6, 1),
        int8=capability >= (7, 0) or capability == (6, 1),
    )


def _those(method: str, **exists: bool) -> Precisions:
    return {name: [method] for name in exists if exists[name]}
