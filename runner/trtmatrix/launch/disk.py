"""Whether the images to pull fit on the engine's disk."""

import os
import shutil
import tomllib
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from trtmatrix.core.errors import UnavailableError
from trtmatrix.launch import host
from trtmatrix.launch.catalogue import Obstacle, Risk

IMAGE_GB = 20
"""The most that one NGC image is known to take unpacked."""
_COMPRESSED_GB = 7
_CONTAINERD_CONFIG = "etc/containerd/config.toml"


def disk_obstacles(images: int) -> list[Obstacle]:
    """Says nothing where no engine answers, or its folder is not on this host."""
    from trtmatrix.launch.docker_client import connect  # Slow to import.

    with suppress(UnavailableError, OSError), closing(connect()) as client:
        return too_little_room(client.info(), images)
    return []


def too_little_room(info: Mapping[str, Any], images: int) -> list[Obstacle]:
    """`info` is the engine's, as in `docker info`."""
    folder, setting, each = info.get("DockerRootDir"), "Docker's `data-root`", IMAGE_GB
    if not folder or not os.path.lexists(Path(folder).parent):
        return []
    if ["driver-type", "io.containerd.snapshotter.v1"] in (info.get("DriverStatus") or ()):
        each += _COMPRESSED_GB  # containerd's store keeps the layers as they came, too.
        # A containerd that Docker started for itself, as a rootless one does, stays below `data-root`.
        if "docker/containerd/" not in (info.get("Containerd") or {}).get("Address", ""):
            folder, setting = _containerd_root(), f"containerd's `root` in /{_CONTAINERD_CONFIG}"
    if (free := free_gb(Path(folder))) >= each * images:
        return []
    text = (
        f"{folder} has {free:.0f} GB free, and pulling may take up to {each * images} GB. "
        f"Remove images that you no longer need, or move {setting}."
    )
    return [Obstacle(Risk.LARGE, text)]


def free_gb(folder: Path) -> float:
    """On the disk that holds `folder`, which may be closed to us or not exist yet."""
    try:
        return shutil.disk_usage(folder).free / 1e9
    except OSError:
        return free_gb(folder.parent)


def _containerd_root() -> str:
    root = None
    with suppress(OSError, ValueError):
        root = tomllib.loads((host.ROOT / _CONTAINERD_CONFIG).read_text()).get("root")
    return str(root or "/var/lib/containerd")
