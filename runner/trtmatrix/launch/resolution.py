"""Turns `packages:` into exact versions, and remembers them so that later runs need no network."""

import contextlib
import platform
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlparse

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from pydantic import BaseModel

from trtmatrix.config.settings import Backend
from trtmatrix.core.errors import UnavailableError
from trtmatrix.core.log import Progress
from trtmatrix.core.redaction import without_url_paths
from trtmatrix.launch import needs
from trtmatrix.launch.installer import run_uv
from trtmatrix.store.cache import Cache, content_digest, digest
from trtmatrix.store.files import write_atomically
from trtmatrix.store.flock import locked

# An older release with a wheel serves better than the newest one compiled here.
_WHEELS_ONLY = "--only-binary=numpy,cuda-python,cuda-bindings,onnx,ml-dtypes,h5py,grpcio"


@dataclass(frozen=True)
class Target:
    """The Python to resolve for, and what it has already."""

    python: str
    platform: str | None = None
    installed: Mapping[str, str] = field(default_factory=dict)
    """Versions by canonical name. They stay wherever the requirements allow."""
    untouchable: tuple[str, ...] = ()
    cuda: int | None = None
    has_cuda_binding: bool = False

    @property
    def arguments(self) -> list[str]:
        on_platform = [f"--python-platform={self.platform}"] if self.platform else []
        return [f"--python-version={self.python}", *on_platform]


class Resolution(BaseModel):
    python: str
    pins: list[str]

    @property
    def identity(self) -> str:
        files = [content_digest(path) for pin in self.pins if (path := _local_path(pin))]
        return digest(self.python, platform.machine(), self.pins, files)

    @property
    def numpy_suits(self) -> bool:
        """A limit may have become known since it was resolved."""
        versions = _versions(self.pins)
        numpy = versions.get("numpy")
        return not numpy or all(numpy in limit.specifier for limit in named(needs.numpy_limit(versions)))

    def install(self, packages: Sequence[str], *where: str | Path) -> None:
        options = [line for line in packages if line.startswith("-")]
        # With uv's usual hard links, damage to one copy would spread to its cache and every other copy.
        how = ["--no-deps", "--link-mode=copy", "--requirements=-"]
        run_uv(f"install {summary(packages)}", "pip", "install", *where, *how, stdin=[*options, *self.pins])


def summary(packages: Sequence[str]) -> str:
    return without_url_paths(", ".join(packages)) or "what the worker needs"


def named(packages: Sequence[str]) -> Iterator[Requirement]:
    """The lines that name a package, as opposed to paths, bare URLs and options."""
    for line in packages:
        with contextlib.suppress(InvalidRequirement):
            if not _local_path(line) or "@" in line:
                requirement = Requirement(line)
                requirement.name = canonicalize_name(requirement.name)
                yield requirement


def pinned(packages: Sequence[str]) -> dict[str, str]:
    """What follows each package's `==`, or nothing."""
    return {
        requirement.name: next((each.version for each in requirement.specifier if each.operator == "=="), "")
        for requirement in named(packages)
    }


def remembered(
    packages: Sequence[str],
    key: object,
    find: Callable[[Resolution | None], Resolution],
    cache: Cache,
    progress: Progress,
) -> Resolution:
    """Calls `find` with the last answer, unless `packages` leaves no room for another."""
    files = [content_digest(path) for line in packages if (path := _local_path(line))]
    folder = cache.entry("resolutions", [packages, files, platform.machine(), key], lambda _: None)
    file = folder / "resolution.json"
    with locked(folder):
        try:
            last = Resolution.model_validate_json(file.read_bytes())
        except OSError, ValueError:
            last = None
        if last and last.numpy_suits and not _unpinned(packages):
            return last
        progress(f"resolving {summary(packages)}")
        try:
            resolution = find(last)
        except UnavailableError:
            if last is None:
                raise
            progress("could not look for a newer release; using the one from the last run")
            return last
        write_atomically(file, resolution.model_dump_json())
        return resolution


def resolve(packages: Sequence[str], backend: Backend, target: Target, last: Resolution | None) -> Resolution:
    """What to install. Only the packages that the user left unpinned move on from `last`."""
    numpy = target.installed.get("numpy")
    lines = [str(_local_path(line) or line) if "://" not in line else line for line in packages]
    lines.append(f"numpy=={numpy.partition('+')[0]}" if numpy else "numpy")
    pins = _compile(packages, lines, target, last)
    versions = {**target.installed, **_versions(pins)}
    # An image's own runtime works with the image's own NumPy, whatever their versions say.
    added = needs.numpy_limit(_versions(pins) if numpy else versions) + needs.same_tensorrt(_versions(pins))
    added += needs.cudnn_limit(_versions(pins))
    if needs.drives_cuda(backend) and not target.has_cuda_binding:
        added += needs.cuda_binding(versions, target.cuda)
    if added:
        pins = _compile(packages, [*lines, *added], target, last)
    present = {f"{name}=={version.partition('+')[0]}" for name, version in target.installed.items()}
    return Resolution(python=target.python, pins=[pin for pin in pins if pin not in present])


def _compile(packages: Sequence[str], lines: list[str], target: Target, last: Resolution | None) -> list[str]:
    preferred = {**target.installed, **_versions(last.pins if last else [])}
    with tempfile.TemporaryDirectory() as scratch:
        output, excludes = Path(scratch, "pins.txt"), Path(scratch, "excludes.txt")
        # uv keeps the versions that it finds in its output file.
        output.write_text("".join(f"{name}=={version}\n" for name, version in preferred.items() if version))
        excludes.write_text("\n".join(target.untouchable))
        run_uv(
            f"resolve {summary(packages)} for Python {target.python}",
            *("pip", "compile", "-", "--no-header", "--no-annotate", _WHEELS_ONLY, *target.arguments),
            f"--output-file={output}",
            *([f"--excludes={excludes}"] if target.untouchable else []),
            *(f"--upgrade-package={name}" for name in _unpinned(packages) if name not in target.installed),
            stdin=lines,
            patient=last is None,
        )
        return [line for line in output.read_text().splitlines() if line and not line.startswith("#")]


def _unpinned(packages: Sequence[str]) -> list[str]:
    return [
        requirement.name
        for requirement in named(packages)
        if not (requirement.url and _local_path(requirement.url))
        and not any(s.operator in ("==", "===") and "*" not in s.version for s in requirement.specifier)
    ]


def _versions(pins: Sequence[str]) -> dict[str, str]:
    """Empty for a package that comes from a URL."""
    return {pin.name: "".join(specifier.version for specifier in pin.specifier) for pin in named(pins)}


def _local_path(line: str) -> Path | None:
    if "file://" in line and not line.startswith("-"):
        path = Path(unquote(urlparse(line[line.index("file://") :]).path))
    elif line.startswith(("/", ".")) or (line.endswith(".whl") and "://" not in line):
        path = Path(line).absolute()
    else:
        return None
    return path if path.exists() else None
