"""What can be known about an image before gigabytes of it are pulled."""

import os
import platform
import shutil
from contextlib import closing, suppress
from pathlib import Path

from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import UnavailableError
from trtmatrix.launch import catalogue, host
from trtmatrix.launch.catalogue import Obstacle, Risk

IMAGE_GB = 20
"""The most that one NGC image is known to take on disk."""


def check_before_pull(image: str, environment: Environment) -> list[str]:
    """Warnings. Raises UnavailableError only where the image is certain to fail on this host."""
    found = image_obstacles(image, environment)
    if certain := [obstacle.text for obstacle in found if obstacle.risk is Risk.CERTAIN]:
        raise UnavailableError(" ".join(certain))
    if image.startswith(catalogue.REGISTRY):
        found += disk_obstacles(images=1)
    return [obstacle.text for obstacle in found]


def image_obstacles(image: str, environment: Environment) -> list[Obstacle]:
    entry = catalogue.entries().get(image.partition("@")[0])
    if entry is None:
        return []
    if (machine := platform.machine()).lower() not in ("x86_64", "amd64", "aarch64", "arm64"):
        return [Obstacle(Risk.CERTAIN, f"{image} exists for x86-64 and Arm64, and this host is {machine}.")]
    if not environment.on_gpu:
        return []
    found = entry.obstacles(host.gpu_of(environment))
    if environment.tensorrt == "latest":
        here = catalogue.minor_release(entry.tensorrt)
        newest = catalogue.minor_release(catalogue.offered(environment.backend)[-1].tensorrt)
        if here != newest:
            text = f"`latest` is TensorRT {here} here, because this GPU or driver cannot run {newest}."
            found.append(Obstacle(Risk.SMALL, text))
    return found


def disk_obstacles(images: int) -> list[Obstacle]:
    """Says nothing where no engine answers, or its folder is not on this host."""
    from trtmatrix.launch.docker_client import connect  # Slow to import.

    docker_folder = None
    with suppress(UnavailableError, OSError), closing(connect()) as client:
        docker_folder = client.info().get("DockerRootDir")
    if not docker_folder or not os.path.lexists(Path(docker_folder).parent):
        return []
    free = free_gb(Path(docker_folder))
    if free >= IMAGE_GB * images:
        return []
    text = (
        f"{docker_folder} has {free:.0f} GB free, and pulling may take up to {IMAGE_GB * images} GB. "
        "Remove images that you no longer need, or move Docker's `data-root`."
    )
    return [Obstacle(Risk.LARGE, text)]


def free_gb(folder: Path) -> float:
    """On the disk that holds `folder`, which may be closed to us or not exist yet."""
    try:
        return shutil.disk_usage(folder).free / 1e9
    except OSError:
        return free_gb(folder.parent)
