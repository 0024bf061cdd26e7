"""Reaches the container engine, or says why it cannot."""

import os
import shutil
from pathlib import Path

import docker
from docker.context import ContextAPI
from docker.errors import DockerException

from trtmatrix.core.errors import UnavailableError
from trtmatrix.core.redaction import without_credentials

_SYSTEM_SOCKET = "/var/run/docker.sock"
_ANSWERS_WITHIN_S = 120


def connect() -> docker.DockerClient:
    """The engine that `docker` itself would use; failing that, rootless Docker's or Podman's."""
    address = os.environ.get("DOCKER_HOST") or _context_address() or _local_address()
    try:
        return docker.from_env(environment={**os.environ, "DOCKER_HOST": address}, timeout=_ANSWERS_WITHIN_S)
    except DockerException as error:
        raise UnavailableError(without_credentials(_diagnosis(address, error))) from error


def _context_address() -> str | None:
    try:
        context = ContextAPI.get_context(os.environ.get("DOCKER_CONTEXT"))
    except DockerException as error:
        raise UnavailableError(f"Docker's context cannot be read: {error}") from error
    return context.Host if context and context.Name != "default" else None


def _local_address() -> str:
    personal = os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}"
    sockets = [
        _SYSTEM_SOCKET,
        f"{personal}/docker.sock",
        f"{personal}/podman/podman.sock",
        "/run/podman/podman.sock",
    ]
    return "unix://" + next((path for path in sockets if os.access(path, os.W_OK)), _SYSTEM_SOCKET)


def _diagnosis(address: str, error: DockerException) -> str:
    if not address.startswith("unix://"):
        return f"Docker does not answer at {address}. Check DOCKER_HOST and `docker context ls`. ({error})"
    socket = Path(address.removeprefix("unix://"))
    if "Permission denied" in str(error):
        return (
            f"no permission to use Docker's socket, {socket}. "
            "Run `sudo usermod -aG docker $USER` and log in again, or use rootless Docker."
        )
    if shutil.which("docker"):
        fix = "Start it with `sudo systemctl start docker`"
    elif shutil.which("podman"):
        fix = "Start Podman's with `systemctl --user start podman.socket`"
    else:
        fix = "Install Docker Engine"
    return f"no Docker daemon answers at {socket}. {fix}, or use `packages:` instead of an image."
