"""NGC's images, and which of them suits this host. The table holds hints: any other image works too."""

import csv
import re
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from pathlib import Path

from trtmatrix.config.releases import numbers
from trtmatrix.config.settings import TENSORFLOW_BACKENDS, Environment
from trtmatrix.core.errors import InputError, UnavailableError
from trtmatrix.launch import host, jetson

REGISTRY = "nvcr.io/nvidia/"

_TABLE = Path(__file__).resolve().parents[1] / "images" / "catalogue.csv"
_OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}
"""For each major CUDA release, the first driver that runs all of it."""
_ORIN, _ORIN_SINCE = (8, 7), "10.16"
"""The first release whose build for Arm servers has kernels for an Orin."""


class Risk(IntEnum):
    SMALL = 1
    LARGE = 2
    CERTAIN = 3


@dataclass(frozen=True)
class Obstacle:
    risk: Risk
    text: str


@dataclass(frozen=True)
class Entry:
    """A row of the table. What is not known is empty."""

    image: str
    """Or a wheel's requirement."""
    tensorrt: str
    cuda: str
    driver: str
    oldest_gpu: str
    newest_gpu: str
    hosts: str
    """`dgpu` for any host but a Jetson, and the L4T lines that it is made for."""

    def obstacles(self, gpu: host.Gpu | None) -> list[Obstacle]:
        """What stands between this image and this host."""
        wrong_host = self._wrong_host() or self._lacks_orin()
        return ([wrong_host] if wrong_host else []) + self.gpu_obstacles(gpu)

    def gpu_obstacles(self, gpu: host.Gpu | None) -> list[Obstacle]:
        found = [self._wrong_gpu(gpu), self._old_driver(gpu)] if gpu and not jetson.is_tegra() else []
        return [obstacle for obstacle in found if obstacle]

    def risk(self, gpu: host.Gpu | None) -> int:
        return max((obstacle.risk for obstacle in self.obstacles(gpu)), default=0)

    def _wrong_host(self) -> Obstacle | None:
        fix = "Use `tensorrt:` instead of `image:` to get this host's image."
        if not (l4t := jetson.l4t_release()):
            text = f"{self.image} is made for a Jetson's GPU, which this host does not have. {fix}"
            return None if "dgpu" in self.hosts else Obstacle(Risk.CERTAIN, text)
        release = numbers(l4t)
        lines = [numbers(line) for line in self.hosts.split() if line != "dgpu"]
        if any(release[: len(line)] == line for line in lines):
            return None
        text = f"{self.image} is not made for this Jetson's L4T {l4t}"
        if any(release[0] == line[0] for line in lines):
            made_for = ".".join(map(str, lines[0]))
            return Obstacle(Risk.SMALL, f"{text} but for {made_for}, so its TensorRT may not load.")
        # From JetPack 7 on, a Jetson takes the images of Arm servers.
        risk = Risk.LARGE if release[0] >= 38 and "dgpu" in self.hosts else Risk.CERTAIN
        return Obstacle(risk, f"{text}. {fix}")

    def _lacks_orin(self) -> Obstacle | None:
        too_old = "dgpu" in self.hosts and () < numbers(self.tensorrt) < numbers(_ORIN_SINCE)
        if not too_old or jetson.compute_capability() != _ORIN:
            return None
        text = f"{self.image} has no kernels for an Orin. Use TensorRT {_ORIN_SINCE} or later."
        return Obstacle(Risk.CERTAIN, text)

    def _wrong_gpu(self, gpu: host.Gpu) -> Obstacle | None:
        has = "the {} has {}.{}".format(gpu.name, *gpu.compute_capability)
        if (0, 0) < gpu.compute_capability < numbers(self.oldest_gpu):
            needs = f"{self.image} needs compute capability {self.oldest_gpu} or later"
            return Obstacle(Risk.CERTAIN, f"{needs}, and {has}. Use an older release or a newer GPU.")
        if self.newest_gpu and gpu.compute_capability > numbers(self.newest_gpu):
            knows = f"{self.image} knows GPUs up to compute capability {self.newest_gpu}"
            return Obstacle(Risk.CERTAIN, f"{knows}, and {has}. Use a newer release.")
        return None

    def _old_driver(self, gpu: host.Gpu) -> Obstacle | None:
        if not (version := numbers(gpu.driver)):
            return None
        has = f"this host has {gpu.driver}"
        oldest = _OLDEST_DRIVER.get(numbers(self.cuda)[0], 0) if self.cuda else 0
        if version[0] < oldest:
            text = f"{self.image} has CUDA {self.cuda}, which needs driver {oldest} or later, and {has}."
            if re.search("GeForce|TITAN", gpu.name):
                return Obstacle(Risk.CERTAIN, f"{text} Upgrade the driver.")
            return Obstacle(Risk.LARGE, f"{text} Upgrade it, unless this GPU has forward compatibility.")
        if self.driver and version[0] < int(self.driver):
            text = f"{self.image} is made for driver {self.driver} or later, and {has}."
            return Obstacle(Risk.SMALL, f"{text} CUDA's compatibility mode usually covers that.")
        return None


@cache
def entries() -> dict[str, Entry]:
    """By image. Within one repository and kind of tag, from oldest to newest."""
    with _TABLE.open(newline="") as file:
        rows = [Entry(**row | {"image": REGISTRY + row["image"]}) for row in csv.DictReader(file)]
    return {row.image: row for row in rows}


def offered(backend: str, release: str = "latest") -> list[Entry]:
    """The images that `tensorrt:` can stand for on this kind of host, from oldest release to newest."""
    suitable = [entry for entry in _known(backend, release) if entry.risk(None) < Risk.LARGE]
    return sorted(suitable, key=lambda entry: numbers(entry.tensorrt))


def is_for_other_hosts(environment: Environment) -> bool:
    """Its `tensorrt:` release is known, and has no image for this Jetson."""
    backend, release = environment.backend, environment.tensorrt
    return bool(
        release and jetson.l4t_release() and _known(backend, release) and not offered(backend, release)
    )


def _known(backend: str, release: str) -> list[Entry]:
    tensorflow, wanted = backend in TENSORFLOW_BACKENDS, numbers(release)[:3]
    rows = [row for row in entries().values() if row.tensorrt and ("tensorflow" in row.image) == tensorflow]
    return [row for row in rows if numbers(row.tensorrt)[: len(wanted)] == wanted]


def image_for(environment: Environment) -> str:
    """The environment's `image`, or the newest image of its `tensorrt:` release that this host can run."""
    if environment.image:
        return environment.image
    if not environment.tensorrt:
        raise ValueError("The environment runs in no container.")
    if not (matching := offered(environment.backend, environment.tensorrt)):
        raise UnavailableError(_no_image(environment, offered(environment.backend)))
    gpu = host.gpu_of(environment)

    def preference(entry: Entry) -> tuple[int, tuple[int, ...], int]:
        risk = entry.risk(gpu)
        return -max(risk, Risk.SMALL), numbers(entry.tensorrt)[:2], -risk

    return max(reversed(matching), key=preference).image


def _no_image(environment: Environment, offers: list[Entry]) -> str:
    l4t = jetson.l4t_release()
    where = f"L4T {l4t}" if l4t else "this host"
    known = ", ".join(dict.fromkeys(minor_release(entry.tensorrt) for entry in offers))
    # A Jetson's TensorRT comes with JetPack, and not from a package index.
    others = "an `image:`" if l4t else "an `image:` or `packages:`"
    choose = f"set its `tensorrt:` to a known release ({known}), " if known else ""
    return (
        f"No NGC image with TensorRT {environment.tensorrt} is known for the {environment.backend} "
        f"backend on {where}. Remove this environment, {choose}or give it {others} instead."
    )


def minor_release(release: str) -> str:
    return ".".join(release.split(".")[:2])


def tags_between(good_image: str, bad_image: str) -> list[str]:
    """Whole image names in order from `good_image` to `bad_image`, both included."""
    (repository, good), (other, bad) = (image.rpartition(":")[::2] for image in (good_image, bad_image))
    if repository != other or not repository:
        raise InputError(f"{good_image} and {bad_image} are not two tags of one repository.")
    first, last = sorted((numbers(good), numbers(bad)))
    # A mirror of NGC keeps the repository's name and its tags.
    known = f"{REGISTRY}{repository.rpartition('/')[2]}:"
    tags = [image.removeprefix(known) for image in entries() if image.startswith(known)]
    between = [tag for tag in tags if _kind(tag) == _kind(good) and first < numbers(tag) < last]
    between.sort(key=numbers, reverse=numbers(good) > numbers(bad))
    return [f"{repository}:{tag}" for tag in dict.fromkeys([good, *between, bad])]


def _kind(tag: str) -> str:
    """What is left of a tag without its version: "-py3-igpu", "r-devel"."""
    return re.sub(r"\d+(\.\d+)+", "", tag)
