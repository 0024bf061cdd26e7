"""Makes an environment ready to run: pulled, derived or installed."""

import os
import sys
from pathlib import Path

from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import UnavailableError
from trtmatrix.core.log import Progress
from trtmatrix.core.redaction import without_url_paths
from trtmatrix.launch import fingerprint, preflight
from trtmatrix.launch.catalogue import image_for
from trtmatrix.launch.host import gpu_of
from trtmatrix.launch.interpreter import find_interpreter, inspect
from trtmatrix.launch.launcher import Launcher
from trtmatrix.launch.local import LocalLauncher
from trtmatrix.launch.virtualenv import virtualenv
from trtmatrix.store.cache import Cache, content_digest, digest

_SYSTEM_LIBRARIES = Path("/etc/ld.so.cache")


def provision(environment: Environment, cache: Cache, progress: Progress) -> Launcher:
    """Safe to call from several threads and processes. Raises UnavailableError with the cause and the fix."""
    try:
        for warning in preflight.check(environment):
            progress(f"warning: {warning}")
        if environment.image or environment.tensorrt:
            from trtmatrix.launch.container import provision_container  # The SDK is slow to import.

            return provision_container(environment, cache, progress)
        return _provision_local(environment, cache, progress)
    except OSError as error:
        raise UnavailableError(f"could not set up {source_of(environment)}: {error}") from error


def source_of(environment: Environment) -> str:
    """The image, packages or interpreter, as the report shows it."""
    parts = list(environment.packages)
    if environment.image or environment.tensorrt:
        try:
            parts.insert(0, image_for(environment))
        except UnavailableError:
            parts.insert(0, f"TensorRT {environment.tensorrt}")
    return without_url_paths(" + ".join(parts) or environment.python or sys.executable)


def _provision_local(environment: Environment, cache: Cache, progress: Progress) -> Launcher:
    env = environment.env
    if environment.packages:
        python, installed = virtualenv(environment, cache, progress)
    else:
        python = find_interpreter(environment.python or sys.executable)
        if not environment.python:  # The host's own packages may lie on its PYTHONPATH.
            env = {
                name: os.environ[name] for name in ("PYTHONPATH", "PYTHONHOME") if name in os.environ
            } | env
        interpreter = inspect(python, env)
        installed = digest(interpreter, fingerprint.of_installed(interpreter.path))
        if environment.on_gpu and _SYSTEM_LIBRARIES.exists():  # Its TensorRT may be one of them.
            installed += content_digest(_SYSTEM_LIBRARIES)
    users_code = [*environment.build.plugins, *environment.env.get("PYTHONPATH", "").split(":")]
    libraries = env.get("LD_LIBRARY_PATH", os.environ.get("LD_LIBRARY_PATH", "")).split(":")
    identity = digest(installed, fingerprint.of_search_path(users_code), fingerprint.of_installed(libraries))
    return LocalLauncher(identity, python, _visible_gpu(environment), env)


def _visible_gpu(environment: Environment) -> dict[str, str]:
    if not environment.on_gpu:
        return {"CUDA_VISIBLE_DEVICES": ""}
    gpu = gpu_of(environment)
    return {"CUDA_VISIBLE_DEVICES": gpu.uuid} if gpu else {}
