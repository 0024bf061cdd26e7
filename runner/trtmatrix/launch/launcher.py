"""The seam between "where it runs" and everything else."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

WORKER_FOLDER = Path(__file__).resolve().parents[1] / "worker"


@dataclass(frozen=True)
class Mounts:
    """What a process must see, at the same paths as on the host."""

    read_only: tuple[Path, ...]
    writable: Path


class Process(Protocol):
    def exit_cause(self) -> str | None:
        """None while it runs; afterwards why it ended, with the end of its output."""

    def stop(self) -> None:
        """Ends it and all that it started, and leaves nothing behind. Safe to call twice."""


class Launcher(Protocol):
    """An environment that is ready: pulled, derived or installed."""

    @property
    def identity(self) -> str:
        """Changes whenever the software does: an image's digest, or a digest of the installed packages."""

    def start(self, arguments: Sequence[str], mounts: Mounts) -> Process:
        """Runs the environment's Python with `arguments`, its `env:` and its GPU as device 0."""
