"""Runs one input many times and names each result by a digest of its bits."""

from __future__ import annotations

import hashlib
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Optional, Tuple

import numpy as np

from . import tensors
from .backend import Context, Engine, ExecutionError, FallbackError, UnavailableError
from .failures import message_of

Run = Tuple[str, Optional[str]]
"""The outputs' digest, and the execution's error if it had one."""

_KEPT_CLASSES, _DIGITS = 16, 16
_FEWEST_RUNS = 2
_keeping = threading.Lock()


@dataclass
class Repeater:
    feed: tensors.Tensors
    keep: Path
    """The first distinct results are saved here, so that the host can measure their distance."""
    ignore: list[str]
    first: Path | None = None
    """The folder of the first result for this feed, also from an earlier request."""
    _furthest: float = 0

    def in_turn(self, context: Context, times: int, seconds: float) -> list[Run]:
        """Stops early after `seconds`, not counting the first run, which may compile."""
        runs = [self._run(context)]
        deadline = time.monotonic() + seconds
        while len(runs) < times and (len(runs) < _FEWEST_RUNS or time.monotonic() < deadline):
            runs.append(self._run(context))
        return runs

    def concurrently(
        self,
        engine: Engine,
        threads: int,
        rounds: int,
        seconds: float,
        beside: Callable[[], tensors.Tensors] | None = None,
    ) -> list[list[Run]]:
        """Each round's runs, one for each thread. A thread has its own context and buffers.

        Threads with equal inputs could share a buffer unnoticed, so `beside` runs other inputs meanwhile.
        """
        room = engine.room_for_contexts()
        if room is not None and room < 2:
            raise UnavailableError("two more contexts do not fit in free memory")
        contexts = [further_context(engine) for _ in range(min(threads, room or threads))]
        together = threading.Barrier(len(contexts) + bool(beside))

        def run(context: Context) -> Run:
            together.wait()
            return self._run(context)

        deadline = time.monotonic() + seconds
        results: list[list[Run]] = []
        with ThreadPoolExecutor(len(contexts)) as pool:
            while len(results) < rounds and (not results or time.monotonic() < deadline):
                running, alike = pool.map(run, contexts), False
                if beside:
                    together.wait()
                    alike = self._is_usual(beside())
                results.append(runs := list(running))
                if beside and alike and not self._is_usual(beside()):
                    runs[0] = runs[0][0], "a thread with other inputs got this thread's result."
        return results

    def _is_usual(self, outputs: tensors.Tensors) -> bool:
        files = tensors.files(self.first) if self.first else {}
        return bool(files) and _hold(files, outputs)

    def _run(self, context: Context) -> Run:
        error = None
        try:
            outputs = context.run(self.feed)
        except (FallbackError, UnavailableError):
            raise
        except ExecutionError as failure:
            outputs, error = failure.outputs, str(failure)
        except Exception as failure:
            outputs, error = {}, message_of(failure)
        outputs = {name: outputs[name] for name in sorted(outputs) if name not in self.ignore}
        like = self.first or next(self.keep.glob("?" * _DIGITS), None)
        digest = like.name if like and _is_stored(outputs, like) else _digest(outputs)
        with _keeping:
            if not (self.keep / digest).exists() and self._is_worth_keeping(outputs, digest):
                # Whole or not at all: a later process reads it.
                tensors.save(partial := self.keep / f"{digest}.partial", outputs, like)
                partial.rename(self.keep / digest)
            self.first = self.first or self.keep / digest
        return digest, error

    def _is_worth_keeping(self, outputs: tensors.Tensors, digest: str) -> bool:
        """Beyond the first few, only a result that lies much further out than those before it."""
        if self.first is None or self.first.name == digest:
            return True
        distance = _distance(outputs, tensors.mapped(self.first))
        if distance > 2 * self._furthest or sum(1 for _ in self.keep.glob("*")) < _KEPT_CLASSES:
            self._furthest = max(self._furthest, distance)
            return True
        return False


def _is_stored(outputs: tensors.Tensors, folder: Path) -> bool:
    """Small results are sooner hashed."""
    if sum(array.nbytes for array in outputs.values()) <= tensors.LARGE_BYTES:
        return False
    files = tensors.files(folder)
    return files.keys() == outputs.keys() and _hold(files, outputs)


def _hold(files: dict[str, Path], outputs: tensors.Tensors) -> bool:
    return all(tensors.holds(files[name], outputs[name]) for name in files)


def _digest(outputs: tensors.Tensors) -> str:
    hasher = hashlib.sha1()
    for name, array in outputs.items():
        hasher.update(f"{name}{array.shape}".encode())
        hasher.update(array.ravel().view("uint8").data)
    return hasher.hexdigest()[:_DIGITS]


def further_context(engine: Engine) -> Context:
    try:
        return engine.context()
    except Exception as error:
        raise UnavailableError(f"a further context could not be created: {error}") from error


def _distance(outputs: tensors.Tensors, other: tensors.Tensors) -> float:
    if any(name not in outputs or outputs[name].shape != array.shape for name, array in other.items()):
        return math.inf
    distances = [0.0]
    with np.errstate(all="ignore"):
        for name, array in other.items():
            ours, theirs = outputs[name].astype(np.float64), array.astype(np.float64)
            apart = np.where(
                np.isfinite(theirs),
                np.abs(ours - theirs)
                / (np.abs(np.nan_to_num(theirs, posinf=0, neginf=0)).max(initial=1e-30)),
                0,
            )
            distances.append(math.inf if np.isnan(apart).any() else float(apart.max(initial=0)))
    return max(distances)
