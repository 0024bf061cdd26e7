"""Runs inside an image, on whichever Python it has, and writes what is installed there to a file.

It imports none of the runtimes: that is slow, and may need a GPU.
"""

import importlib.util
import json
import os
import platform
import re
import site
import sys
from pathlib import Path

MODULES = ("numpy", "tensorrt", "tensorrt_rtx", "onnxruntime", "tensorflow")
CUDA_BINDINGS = ("cuda.bindings", "cuda.cuda")


def origin(module: str) -> str:
    try:
        spec = importlib.util.find_spec(module)
    except ImportError:
        return ""
    return (spec and spec.origin) or ""


def versions() -> "dict[str, str]":
    try:
        from importlib.metadata import distributions
    except ImportError:  # Too old a Python, which the host reports.
        return {}
    # Where a package is installed twice, the first on the path is the one that is imported.
    found = reversed([each for each in distributions() if {"Name", "Version"} <= set(each.metadata)])
    return {re.sub(r"[-_.]+", "-", each.metadata["Name"]).lower(): each.version for each in found}


def cuda_major() -> "int | None":
    hints = [path.name.partition(".so.")[2] for path in Path("/usr/local/cuda/lib64").glob("libcudart.so.*")]
    found = re.match(r"\d+", hints[0] if hints else os.getenv("CUDA_VERSION", ""))
    return int(found.group()) if found else None


if __name__ == "__main__":
    sys.path[:] = filter(None, sys.path)  # Workers do not import from the working directory.
    contents = {
        "python": ".".join(platform.python_version_tuple()[:2]),
        "machine": platform.machine(),
        "glibc": platform.libc_ver()[1],
        "site_packages": site.getsitepackages()[0],
        "versions": versions(),
        "origins": {module: origin(module) for module in MODULES if origin(module)},
        "has_cuda_binding": any(map(origin, CUDA_BINDINGS)),
        "cuda": cuda_major(),
    }
    Path(sys.argv[1]).write_text(json.dumps(contents))
