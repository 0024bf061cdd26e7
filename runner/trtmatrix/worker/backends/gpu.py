"""Device 0 as the driver sees it. This needs no CUDA binding, which not every environment has."""

from __future__ import annotations

import ctypes
import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ..backend import UnavailableError

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # CUdevice_attribute

WITHOUT_TF32 = {"NVIDIA_TF32_OVERRIDE": "0"}
"""Obeyed by cuBLAS, cuDNN and TensorRT, whatever the runtime above them asks for."""


class Gpu(NamedTuple):
    capability: tuple[int, int]
    versions: dict[str, str]


@lru_cache(maxsize=None)
def find_gpu() -> Gpu:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise UnavailableError(f"no usable NVIDIA driver and GPU: {error}") from error

    def call(function: str, *arguments: object) -> None:
        if status := getattr(driver, function)(*arguments):
            text = ctypes.c_char_p()
            driver.cuGetErrorString(status, ctypes.byref(text))
            cause = (text.value or b"").decode()
            raise UnavailableError(f"no usable NVIDIA driver and GPU: {cause} (error {status})")

    def number(function: str, *arguments: object) -> int:
        result = ctypes.c_int()
        call(function, ctypes.byref(result), *arguments)
        return result.value

    call("cuInit", 0)
    device = number("cuDeviceGet", 0)
    name = ctypes.create_string_buffer(256)
    call("cuDeviceGetName", name, len(name), device)
    major = number("cuDeviceGetAttribute", _CAPABILITY_MAJOR, device)
    minor = number("cuDeviceGetAttribute", _CAPABILITY_MINOR, device)
    cuda = "{}.{}".format(*divmod(number("cuDriverGetVersion") // 10, 100))
    versions = {
        "cuda": cuda,
        "driver": _driver_release() or f"for CUDA {cuda}",
        "gpu": name.value.decode(),
        "compute_capability": f"{major}.{minor}",
    }
    return Gpu((major, minor), versions)


def host_in_words() -> str:
    try:
        return "{gpu} with driver {driver}".format(**find_gpu().versions)
    except UnavailableError as error:
        return f"a host with {error}"


def loaded_libraries() -> set[str]:
    return set(re.findall(r"/\S+\.so[\d.]*$", Path("/proc/self/maps").read_text(), re.MULTILINE))


def _driver_release() -> str | None:
    releases = (re.search(r"/libcuda\.so\.(\d{3}[\d.]+)", library) for library in loaded_libraries())
    return next((release[1] for release in releases if release), None)
