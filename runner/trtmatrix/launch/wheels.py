"""NVIDIA's TensorRT wheels, as rows like the catalogue's, so that they meet the same obstacles."""

import platform
import re
from dataclasses import replace

from trtmatrix.config.releases import numbers
from trtmatrix.config.settings import Environment
from trtmatrix.launch import catalogue
from trtmatrix.launch.catalogue import Entry
from trtmatrix.launch.resolution import pinned

# 8.6 is left out: its libraries are only on NVIDIA's own index.
_RELEASES = [f"{major}.{minor}" for major, last in ((10, 16), (11, 4)) for minor in range(last + 1)]
_FIRST_RELEASE = {"12": (10, 0), "13": (10, 13)}
"""For each major CUDA release."""
_NAME = re.compile(r"(?:nvidia-)?tensorrt(?:-cu(\d+))?")


def offered() -> list[Entry]:
    """From the oldest release to the newest, and within one from the oldest CUDA."""
    if platform.machine() != "x86_64":
        return []
    return [
        _entry(f"tensorrt-cu{cuda}=={release}.*", release, cuda)
        for release in _RELEASES
        for cuda, first in _FIRST_RELEASE.items()
        if numbers(release) >= first
    ]


def entry_of(environment: Environment) -> Entry | None:
    """The TensorRT among its `packages:`."""
    for name, version in pinned(environment.packages).items():
        if found := _NAME.fullmatch(name):
            return _entry(
                f"{name}=={version}" if version else name, version.removesuffix(".*"), found[1] or ""
            )
    return None


def _entry(name: str, release: str, cuda: str) -> Entry:
    """A release knows the same GPUs as its image does. `10` stands for the newest 10, as it does for pip."""
    entry, version = Entry(name, release, cuda, "", "", "", "dgpu"), numbers(release)[:2]
    images = [
        row for row in catalogue.entries().values() if "/tensorrt:" in row.image and "dgpu" in row.hosts
    ]
    if earlier := [image for image in images if () < numbers(image.tensorrt)[: len(version)] <= version]:
        return replace(entry, oldest_gpu=earlier[-1].oldest_gpu, newest_gpu=earlier[-1].newest_gpu)
    return entry
