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
from trtmatrix.launch import catalogue, host, jetson, wheels
from trtmatrix.launch.catalogue import Entry, Risk, minor_release
from trtmatrix.launch.interpreter import inspect
from trtmatrix.launch.survey import Survey

Environments = dict[str, dict[str, Any]]
"""As written in matrix.yaml, the baseline first."""

_RUNTIME = re.compile(r"(?:nvidia-)?(tensorrt(?:-rtx)?)(-cu\d+)?(-bindings)?")


def likely_environments() -> Environments:
    survey = Survey()
    gpu = next(iter(host.visible_gpus(os.environ.get("CUDA_VISIBLE_DEVICES"))), None)
    sources = _sources(gpu, in_containers=not gpu or jetson.is_tegra() or not survey.container_gpu_problem())
    releases = list(sources)

    def named(release: str) -> Environments:
        return {f"trt-{release}": sources[release] | ({} if survey.has_hardware else {"optional": True})}

    environments: Environments = {}
    if gpu and (found := _installed()):
        backend, version, installed = found
        environments[f"installed-{minor_release(version)}"] = installed
        if backend == "tensorrt-rtx":
            return environments | {"newest": {"backend": backend, "packages": [backend]}}
        releases = [release for release in releases if numbers(release) > numbers(version)[:2]]
    elif earlier := releases[:-1]:
        older = [release for release in earlier if numbers(release)[0] < numbers(releases[-1])[0]]
        environments |= named((older or earlier)[-1])
    if releases:
        environments |= named(releases[-1])
    if not survey.has_hardware or not environments:
        environments["cpu"] = {"backend": "onnxruntime"}
    return environments


def _sources(gpu: host.Gpu | None, in_containers: bool) -> dict[str, dict[str, Any]]:
    """The releases that this GPU and driver can run, from the oldest. Images, where no wheel would do."""

    def runnable(entries: list[Entry]) -> dict[str, Entry]:
        return {minor_release(entry.tensorrt): entry for entry in entries if entry.risk(gpu) < Risk.LARGE}

    if not in_containers and (packages := runnable(wheels.offered())):
        return {release: {"packages": [entry.image]} for release, entry in packages.items()}
    return {release: {"tensorrt": release} for release in runnable(catalogue.offered("tensorrt"))}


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
