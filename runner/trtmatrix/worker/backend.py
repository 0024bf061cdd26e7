"""What a backend provides. Every probe is written once against these three classes."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # `plan` starts sooner without NumPy.
    from .tensors import Tensors

TIMING_CACHE = "timing.cache"
"""In a build folder: the kernel times that the build ended with, where a backend keeps them."""


class UnsupportedError(Exception):
    """This precision, method or feature does not exist on this release or device."""


class UnavailableError(Exception):
    """The host is at fault and not the release: no driver, no GPU, a runtime that is not installed."""


class FallbackError(Exception):
    """The work would run, or ran, somewhere other than where it was asked to."""


class ExecutionError(Exception):
    """One execution failed or logged an error. `outputs` is what its buffers held afterwards."""

    def __init__(self, message: str, outputs: Tensors) -> None:
        super().__init__(message)
        self.outputs = outputs


@dataclass
class Job:
    """One cell, as a worker sees it."""

    model: str
    """An ONNX file, a SavedModel folder for the TensorFlow backends, or a `prebuilt` engine."""
    precision: str
    method: str
    """`graph`: the model already holds the precision's types. `flags`: the backend applies it."""
    profile: dict[str, list[list[int]]] = field(default_factory=dict)
    """Minimum, optimum and maximum shape of every input."""
    sample: str | None = None
    """A tensor folder at the optimum shape."""
    calibration: list[str] = field(default_factory=list)
    """Tensor folders, for int8 with `flags`."""
    keep_fp32: list[str] = field(default_factory=list)
    """Node names, for `flags`."""
    options: dict[str, Any] = field(default_factory=dict)
    """The environment's `provider`, `threads`, `on_gpu` and the keys of its `build:`; `optimize: False` for
    the reference, and `weights` for the folder of its external data."""
    timing_caches: list[str] = field(default_factory=list)
    """What earlier builds left, newest first. They save time, and any that does not load is passed over."""
    profiles: list[dict[str, list[list[int]]]] = field(default_factory=list)
    """Where an engine is to have several: all of them, with `profile` among them."""

    @property
    def prebuilt(self) -> bool:
        return "prebuilt" in self.options

    @property
    def all_profiles(self) -> list[dict[str, list[list[int]]]]:
        """A job that was given another `profile`, as for a cut, has only that."""
        return self.profiles if self.profile in self.profiles else [self.profile]


class Context(ABC):
    """One stream of executions with its own buffers. Used by one thread at a time, not always the same."""

    @abstractmethod
    def run(self, feed: Tensors) -> Tensors:
        """Runs once into poisoned buffers and returns copies of the outputs."""

    def capture(self, feed: Tensors) -> bool:
        """Tries to capture a CUDA graph for `time`."""
        return False

    def time(self, feed: Tensors, iterations: int, graph: bool) -> dict[str, list[float]]:
        """Milliseconds per iteration: `end_to_end` and, on a GPU with events, `compute` and `enqueue`."""
        samples = []
        for _ in range(iterations):
            start = time.perf_counter()
            self.run(feed)
            samples.append((time.perf_counter() - start) * 1e3)
        return {"end_to_end": samples}

    def burst(self, feed: Tensors, iterations: int, graph: bool) -> None:
        """Whole inferences, copies included, as quickly as they can follow each other."""
        self.time(feed, iterations, graph)


class Engine(ABC):
    """A model that is loaded and ready to run."""

    @abstractmethod
    def context(self) -> Context: ...

    def room_for_contexts(self) -> int | None:
        """How many more contexts fit in the device's free memory, where that is known."""
        return None

    def layers(self, feed: Tensors) -> list[dict[str, Any]]:
        """What really runs, with each layer's time, in the form of `results.Layer`."""
        return []

    def facts(self) -> dict[str, Any]:
        """Asked after the first run.

        `memory_bytes`: on the device. `findings`: in the form of `results.Finding`, what only this backend
        can know. `timing_env`: variables that start its timing workers sooner and leave its speed alone.
        """
        return {}

    def keep_compiled(self, folder: Path) -> None:  # noqa: B027
        """Adds to a build folder what the first runs compiled, so that later loads are quick."""


class Backend(ABC):
    @abstractmethod
    def describe(self, options: dict[str, Any]) -> dict[str, Any]:
        """What is really loaded and what it can do.

        `versions`: `runtime` and, on a GPU, `cuda`, `driver`, `gpu` and `compute_capability`.
        `precisions`: for each one that exists here, its methods with the usual one first.
        `builds`: `none` if `build` makes nothing, `timed` if it times kernels and so needs the GPU to
        itself (see `gpu_use`), otherwise `untimed`.
        `env`: optional; for a precision, variables that its workers must start with.
        """

    def build(self, job: Job, folder: Path) -> dict[str, Any]:
        """Writes all that `load` needs into `folder`. Returns `engine_bytes` and the `options` in effect."""
        return {}

    @abstractmethod
    def load(self, job: Job, folder: Path) -> Engine:
        """`folder` may have moved since the build, and may be read-only."""
