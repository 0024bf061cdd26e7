"""The releases between two environments: the tags of an image, or the versions of a package."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.version import Version

from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import InputError
from trtmatrix.core.log import Progress
from trtmatrix.launch.catalogue import image_for, tags_between
from trtmatrix.launch.installer import NoSolutionError, run_uv
from trtmatrix.launch.resolution import named
from trtmatrix.launch.virtualenv import PYTHONS

_RUNTIMES = ("tensorrt", "nvidia-tensorrt", "onnxruntime", "tensorflow")
_LOWEST = ("--resolution=lowest", "--prerelease=disallow")


@dataclass(frozen=True)
class Release:
    name: str
    """An image, or a pinned package."""
    environment: Environment


def releases_between(good: Environment, bad: Environment, progress: Progress) -> list[Release]:
    """From the good release to the bad one, each with the other settings of `bad`."""
    if good.backend != bad.backend:
        raise InputError(f"The two environments have different backends, {good.backend} and {bad.backend}.")
    first, last = (image_for(end) if end.image or end.tensorrt else None for end in (good, bad))
    if first and last and first != last:
        return [
            Release(image, bad.model_copy(update={"image": image, "tensorrt": None}))
            for image in tags_between(first, last)
        ]
    return _package_releases(good, bad, progress)


def _package_releases(good: Environment, bad: Environment, progress: Progress) -> list[Release]:
    old, new = ({pin.name: pin for pin in named(end.packages) if not pin.url} for end in (good, bad))
    options = [line for line in bad.packages if line.startswith("-")]
    ends = {
        name: (_version(old[name], options), _version(new[name], options))
        for name in new
        if name in old and old[name].specifier != new[name].specifier
    }
    differing = [name for name, (first, last) in ends.items() if first != last]
    if not differing:
        raise InputError(
            "There are no releases to walk. The two environments need two tags of one image, or two "
            "versions of one package under `packages:`."
        )
    walked = min(differing, key=lambda name: (not name.startswith(_RUNTIMES), len(name)))
    first, last = ends[walked]
    progress(f"listing the releases of {walked}")
    between = _published(walked, min(first, last), max(first, last), options)
    # A runtime that comes as several packages moves as one.
    moving = [name for name in differing if ends[name] == ends[walked]]

    def release(version: Version) -> Release:
        packages = tuple(_pinned(line, moving, version) for line in bad.packages)
        return Release(f"{walked}=={version}", bad.model_copy(update={"packages": packages}))

    return [release(version) for version in (first, *sorted(between, reverse=first > last), last)]


def _pinned(line: str, names: Sequence[str], version: Version) -> str:
    requirement = next(named([line]), None)
    if not (requirement and requirement.name in names):
        return line
    requirement.specifier = Requirement(f"{requirement.name}=={version}").specifier
    return str(requirement)


def _version(requirement: Requirement, options: Sequence[str]) -> Version:
    """The pinned version, or else the one that the index offers now."""
    for clause in requirement.specifier:
        if clause.operator == "==" and "*" not in clause.version:
            return Version(clause.version)
    wanted = f"{requirement.name}{requirement.specifier}"
    for python in PYTHONS[:-1]:
        with suppress(NoSolutionError):
            return max(_ask(wanted, options, python))
    return max(_ask(wanted, options, PYTHONS[-1]))


def _published(name: str, low: Version, high: Version, options: Sequence[str]) -> list[Version]:
    """uv has no command that lists versions, so it is asked for the next one, again and again."""
    found = [low]

    def next_one(python: str, *how: str) -> bool:
        wanted = f"{name}>={found[-1]},!={found[-1]},<{high}"  # `>` would pass over post-releases.
        with suppress(NoSolutionError):
            found.append(min(_ask(wanted, options, python, *_LOWEST, *how)))
            return True
        return False

    for python in sorted(PYTHONS, key=Version):  # Each sees only the releases that have wheels for it.
        while next_one(python):
            while next_one(python, "--offline"):  # From the page that it has just fetched.
                pass
    return found[1:]


def _ask(wanted: str, options: Sequence[str], python: str, *how: str) -> list[Version]:
    """For any platform: a release that this host cannot install may still be the first bad one."""
    pins = run_uv(
        f"look for {wanted}",
        *("pip", "compile", "-", "--no-deps", "--no-header", "--no-annotate", "--universal"),
        *(f"--python-version={python}", *how),
        stdin=[*options, wanted],
    )
    return [Version(clause.version) for pin in named(pins.splitlines()) for clause in pin.specifier]
