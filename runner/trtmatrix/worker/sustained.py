"""Keeps contexts busy, each from a thread of its own."""

from __future__ import annotations

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from .backend import Context
from .tensors import Tensors

_BURST_SECONDS = 0.003


def ms_per_inference(contexts: list[Context], feed: Tensors, seconds: float, graph: bool) -> float:
    together = threading.Barrier(len(contexts))

    def work(context: Context) -> tuple[float, float, int]:
        together.wait()
        start = now = time.perf_counter()
        done, burst = 0, 1
        while not done or now < start + seconds:
            context.burst(feed, burst, graph)
            before, now, done = now, time.perf_counter(), done + burst
            if now - before < _BURST_SECONDS:
                burst *= 2
        return start, now, done

    with ThreadPoolExecutor(len(contexts)) as pool:
        starts, ends, counts = zip(*pool.map(work, contexts))
    return float((max(ends) - min(starts)) * 1e3 / sum(counts))
