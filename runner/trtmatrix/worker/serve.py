"""One worker: answers the host's requests, a JSON line each, until the host hangs up."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import platform
import resource
import signal
import socket
import sys
import time
import traceback
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from . import backends, gpu_use, tensors
from .backend import Backend, Context, Engine, FallbackError, Job, UnavailableError, UnsupportedError
from .failures import is_disk_full, message_of, to_json
from .repeats import Repeater, Run, further_context
from .sustained import ms_per_inference

_PR_SET_PDEATHSIG = 1
_ERROR_KINDS = {UnsupportedError: "unsupported", UnavailableError: "unavailable", FallbackError: "fallback"}


class Requests:
    """Each public method is a request; its arguments and result are JSON."""

    _engine: Engine
    _context: Context
    _extra_outputs: list[str]
    """They are there to stop a fusion, and are no results."""

    def __init__(self, backend: str) -> None:
        try:
            self._backend: Backend = backends.create(backend)
        except ImportError as error:
            raise UnavailableError(f"{backend} cannot be imported: {error}") from error
        self._feeds: dict[str, tensors.Tensors] = {}
        self._first: dict[str, Path | None] = {}
        """By inputs, where their first repeated result was saved."""
        self._further_contexts: list[Context] = []

    def describe(self, options: dict[str, Any]) -> dict[str, Any]:
        description = self._backend.describe(options)
        description["versions"].update(python=platform.python_version(), numpy=np.__version__)
        return description

    def build(self, job: dict[str, Any], folder: str) -> dict[str, Any]:
        start = time.perf_counter()
        built = self._backend.build(Job(**job), Path(folder))
        return {**built, "seconds": time.perf_counter() - start}

    def load(self, job: dict[str, Any], folder: str) -> dict[str, Any]:
        """May be asked again: a warm worker can serve one model after another."""
        self._further_contexts.clear()
        vars(self).pop("_context", None)
        vars(self).pop("_engine", None)
        self._feeds.clear()
        self._first.clear()
        self._extra_outputs = Job(**job).options.get("extra_outputs", [])
        start = time.perf_counter()
        self._engine = self._backend.load(Job(**job), Path(folder))
        self._context = self._engine.context()
        return {"seconds": time.perf_counter() - start}

    def run(self, inputs: str, outputs: str, extra: dict[str, list[float]] | None = None) -> None:
        feed = tensors.load(Path(inputs))
        feed.update({name: np.array(values, np.float32) for name, values in (extra or {}).items()})
        results = self._context.run(feed).items()
        wanted = {name: array for name, array in results if name not in self._extra_outputs}
        tensors.save(Path(outputs), wanted, self._first.get(inputs))

    def repeat(self, inputs: str, keep: str, ignore: list[str], times: int, seconds: float) -> list[Run]:
        repeater = self._repeater(inputs, keep, ignore, None)
        runs = repeater.in_turn(self._context, times, seconds)
        self._first[inputs] = repeater.first
        return runs

    def repeat_concurrently(
        self,
        inputs: str,
        keep: str,
        ignore: list[str],
        threads: int,
        rounds: int,
        seconds: float,
        other: str | None = None,
    ) -> list[list[Run]]:
        repeater = self._repeater(inputs, keep, ignore, self._first.get(inputs))
        beside = partial(self._context.run, self._feed(other)) if other else None
        return repeater.concurrently(self._engine, threads, rounds, seconds, beside)

    def pin(self, processors: list[int]) -> None:
        """Only the thread that runs the model."""
        os.sched_setaffinity(0, processors)

    def capture(self, inputs: str) -> bool:
        return self._context.capture(self._feed(inputs))

    def time(self, inputs: str, iterations: int, graph: bool) -> dict[str, list[float]]:
        return self._context.time(self._feed(inputs), iterations, graph)

    def sustain(self, inputs: str, contexts: int, seconds: float, graph: bool) -> float:
        """Milliseconds for each inference, with this many contexts at work."""
        feed, further = self._feed(inputs), self._further_contexts
        while len(further) < contexts - 1:
            if self._engine.room_for_contexts() == 0:
                raise UnavailableError(f"{contexts} contexts do not fit in free memory")
            further.append(further_context(self._engine))
            further[-1].run(feed)  # Compiling and capturing are for one thread at a time.
            further[-1].burst(feed, 1, graph)
        return ms_per_inference([self._context, *further[: contexts - 1]], feed, seconds, graph)

    def exercise(self, batches: list[str], calls: int) -> int:
        """Runs one batch of each shape, then the first `calls` times. Returns the peak resident bytes."""
        by_shape = {str([a.shape for a in tensors.mapped(Path(each)).values()]): each for each in batches}
        for batch in by_shape.values():
            self._context.run(tensors.load(Path(batch)))
        for _ in range(calls):
            self._context.run(self._feed(batches[0]))
        return self.peak_bytes()

    def growth(self, inputs: str, calls: int) -> int:
        """The resident bytes that this many more calls add."""
        before = _resident_bytes()
        for _ in range(calls):
            self._context.run(self._feed(inputs))
        return _resident_bytes() - before

    def peak_bytes(self) -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

    def layers(self, inputs: str) -> list[dict[str, Any]]:
        return self._engine.layers(self._feed(inputs))

    def facts(self) -> dict[str, Any]:
        return {"host_memory_bytes": self.peak_bytes(), **self._engine.facts()}

    def keep_compiled(self, folder: str) -> None:
        self._engine.keep_compiled(Path(folder))

    def _repeater(self, inputs: str, keep: str, ignore: list[str], first: Path | None) -> Repeater:
        return Repeater(self._feed(inputs), Path(keep), ignore + self._extra_outputs, first)

    def _feed(self, inputs: str) -> tensors.Tensors:
        """The same object each time, so that a backend can tell that its device copy is current."""
        if inputs not in self._feeds:
            self._feeds[inputs] = tensors.load(Path(inputs))
        return self._feeds[inputs]


def main(backend: str, descriptor: str, spawner: str) -> None:
    _end_with(int(spawner))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    connection = socket.socket(fileno=int(descriptor))
    connection.set_inheritable(False)
    requests, lines = None, connection.makefile("rb")

    def send(message: dict[str, Any]) -> None:
        connection.sendall(to_json(message) + b"\n")

    def tell_host(use: gpu_use.Use) -> None:
        send({"gpu": use})
        lines.readline()

    gpu_use.connect(tell_host)
    for line in lines:
        name, arguments = json.loads(line)
        reply: dict[str, Any]
        try:
            requests = requests or Requests(backend)
            reply = {"result": getattr(requests, name)(**arguments)}
        except Exception as error:
            with contextlib.suppress(OSError):  # The log may lie on a full disk.
                traceback.print_exc()
            reply = _refusal(error)
        send(reply)


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def _end_with(parent: int) -> None:
    """By the kernel's hand, since a worker that hangs in a runtime would notice nothing."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:
        sys.exit("The spawner has ended.")


def _refusal(error: Exception) -> dict[str, str]:
    if is_disk_full(error):
        place = getattr(error, "filename", None) or Path.cwd()
        return {"error": "unavailable", "message": f"The disk is full: cannot write {place}."}
    return {"error": _ERROR_KINDS.get(type(error), "failed"), "message": message_of(error)}
