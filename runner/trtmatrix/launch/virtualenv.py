"""Virtualenvs in the cache, one for each resolved set of packages."""

import sys
from collections.abc import Iterator
from pathlib import Path

from trtmatrix.config.settings import Environment
from trtmatrix.core.log import Progress
from trtmatrix.launch import resolution
from trtmatrix.launch.installer import NoSolutionError, run_uv
from trtmatrix.launch.interpreter import find_interpreter, inspect, installed_versions
from trtmatrix.launch.resolution import Resolution, Target
from trtmatrix.store.cache import Cache

_OWN_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_OTHER_PYTHONS = ("3.12", "3.11", "3.10", "3.13", "3.9", "3.8")
PYTHONS = (_OWN_PYTHON, *_OTHER_PYTHONS)
"""Those that a runtime may be installed for, best first."""


def virtualenv(environment: Environment, cache: Cache, progress: Progress) -> tuple[str, str]:
    """Its interpreter and its identity."""
    packages = environment.packages
    given = inspect(find_interpreter(environment.python), {}) if environment.python else None
    pythons = [given.version] if given else PYTHONS

    def find(last: Resolution | None) -> Resolution:
        refusals = []
        for python in pythons if given else _nearest_first():
            try:
                return resolution.resolve(packages, environment.backend, Target(python), last)
            except NoSolutionError as refusal:
                if "Python" not in str(refusal).partition("\n")[2]:  # Then no other Python would do better.
                    raise
                refusals.append(refusal)
        raise refusals[0]

    resolved = resolution.remembered(packages, [environment.backend, pythons], find, cache, progress)
    base = (
        given.executable if given else sys.executable if resolved.python == _OWN_PYTHON else resolved.python
    )

    def make(folder: Path) -> None:
        progress(f"installing {resolution.summary(packages)}")
        doing = f"get Python {resolved.python} (install it, or name an interpreter with `python:`)"
        run_uv(doing, "venv", "--no-project", "--python", base, folder)
        resolved.install(packages, "--python", folder / "bin/python")

    identity = resolved.identity
    folder = cache.entry("venvs", [identity, given and given.executable], make)
    return str(folder / "bin/python"), identity


def _nearest_first() -> Iterator[str]:
    """A Python that would have to be downloaded comes last."""
    yield _OWN_PYTHON
    installed = installed_versions()
    yield from sorted(_OTHER_PYTHONS, key=lambda python: python not in installed)
