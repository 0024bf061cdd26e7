"""What a worker needs beside the release under test."""

import re
from collections.abc import Iterable, Mapping

from packaging.version import Version

from trtmatrix.config.settings import Backend
from trtmatrix.core.errors import UnavailableError

_OLDEST_PYTHON = Version("3.8")
# PyCUDA would do, but captures no CUDA graph.
_CUDA_BINDINGS = {"cuda-python", "cuda-bindings"}
_USUAL_CUDA = 12
# Releases before these do not load on a newer NumPy, and most do not say so in their metadata.
_NUMPY_LIMITS = (
    (r"onnxruntime(-gpu)?", Version("1.19"), "numpy<2"),
    (r"tensorflow(-cpu|-gpu)?", Version("2.18"), "numpy<2"),
    (r"tensorflow(-cpu|-gpu)?", Version("2.23"), "numpy<2.6"),
)


def check_python(version: str, where: str) -> None:
    if Version(version) < _OLDEST_PYTHON:
        raise UnavailableError(f"{where} has Python {version}, and workers need {_OLDEST_PYTHON} or later")


def drives_cuda(backend: Backend) -> bool:
    return backend in ("tensorrt", "tensorrt-rtx")


def numpy_limit(versions: Mapping[str, str]) -> list[str]:
    """The requirements that these packages, given as versions by canonical name, fail to state."""
    return [
        limit
        for name, version in versions.items()
        for pattern, since, limit in _NUMPY_LIMITS
        if re.fullmatch(pattern, name) and version and Version(version) < since
    ]


def same_tensorrt(versions: Mapping[str, str]) -> list[str]:
    """`tensorrt` 10.0 and 10.1 only name the package with the library, so they would bring its newest."""
    if not versions.get("tensorrt"):
        return []
    asked = Version(versions["tensorrt"])
    return [
        f"{name}=={asked.base_version}"
        for name, version in versions.items()
        if re.fullmatch(r"tensorrt-cu\d+", name) and version and Version(version).release != asked.release
    ]


def cudnn_limit(versions: Mapping[str, str]) -> list[str]:
    """TensorRT 8 loads cuDNN 8, and its wheels ask for any."""
    if not any(versions.get(name, "").startswith("8.") for name in ("tensorrt", "nvidia-tensorrt")):
        return []
    return [f"{name}<9" for name in versions if name.startswith("nvidia-cudnn-cu")]


def cuda_binding(versions: Mapping[str, str], cuda: int | None) -> list[str]:
    """Unpinned, it would be the newest, which an older CUDA's driver may not serve."""
    if _CUDA_BINDINGS & versions.keys():
        return []
    major = cuda or _cuda_of(versions) or _USUAL_CUDA
    # From 13 on, cuda-python is a bundle of which the worker uses only this part.
    return [f"cuda-bindings=={major}.*" if major >= 13 else f"cuda-python=={major}.*"]


def _cuda_of(names: Iterable[str]) -> int | None:
    """Wheels carry it in their names. TensorRT's own comes before that of its dependencies."""
    ordered = sorted(names, key=lambda name: not name.startswith("tensorrt"))
    return next((int(match[1]) for name in ordered if (match := re.search(r"-cu(\d\d)\b", name))), None)
