"""The upgrade that this host is likely to want tested: from what it has to the newest that it can run."""

import os
import re
import shutil
import sys
from importlib.metadata import distributions
from typing import Any

from packaging.utils import canonicalize_name

from trtmatrix.config.releases import is_too_old, numbers
from trtmatrix.core.errors import UnavailableError
from trtmatrix.launch import catalogue, host, jetson
from trtmatrix.launch.catalogue import Risk, minor_release
from trtmatrix.launch.interpreter import inspect
from trtmatrix.launch.survey import Survey

Environments = dict[str, dict[str, Any]]
"""As written in matrix.yaml, the baseline first."""

_RUNTIME = re.compile(r"(tensorrt(?:-rtx)?)(-cu\d+)?(-bindings)?")


def likely_environments() -> Environments:
    survey = Survey()
    gpu = next(iter(host.visible_gpus(os.environ.get("CUDA_VISIBLE_DEVICES"))), None)
    offers = catalogue.offered("tensorrt")
    runnable = [minor_release(entry.tensorrt) for entry in offers if entry.risk(gpu) < Risk.LARGE]
    releases = list(dict.fromkeys(runnable))
    wheels = None
    if gpu and not jetson.is_tegra() and survey.container_gpu_problem():
        wheels = "cu13" if numbers(gpu.driver) >= (580,) else "cu12"

    def named(release: str) -> Environments:
        source = {"packages": [f"tensorrt-{wheels}=={release}.*"]} if wheels else {"tensorrt": release}
        return {f"trt-{release}": source | ({} if survey.has_hardware else {"optional": True})}

    environments: Environments = {}
    if gpu and (found := _installed()):
        backend, version, installed = found
        environments[f"installed-{minor_release(version)}"] = installed
        if backend == "tensorrt-rtx":
            return environments | {"newest": {"backend": backend, "packages": [backend]}}
        releases = [release for release in releases if numbers(release) > numbers(version)[:2]]
    elif older := [release for release in releases[:-1] if numbers(release)[0] < numbers(releases[-1])[0]]:
        environments |= named(older[-1])
    if releases:
        environments |= named(releases[-1])
    if not survey.has_hardware or not environments:
        environments["cpu"] = {"backend": "onnxruntime"}
    return environments


def _installed() -> tuple[str, str, dict[str, Any]] | None:
    """The backend, version and settings of the first usual interpreter that has a TensorRT."""
    env = {name: os.environ[name] for name in ("PYTHONPATH",) if os.environ.get(name)}
    for python in dict.fromkeys(filter(None, (shutil.which("python3"), sys.executable, "/usr/bin/python3"))):
        try:
            path = inspect(python, env).path
        except UnavailableError:
            continue
        for package in distributions(path=path):
            runtime = _RUNTIME.fullmatch(canonicalize_name(package.name or ""))
            if runtime and (runtime[1] == "tensorrt-rtx" or not is_too_old(package.version)):
                settings = {"backend": runtime[1], "python": python} | ({"env": env} if env else {})
                return runtime[1], package.version, settings
    return None
