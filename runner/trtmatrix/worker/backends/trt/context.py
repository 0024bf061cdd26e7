"""Runs and times an engine."""

from __future__ import annotations

import threading
from contextlib import contextmanager
from time import perf_counter
from typing import Callable, Iterator

from ... import cuda
from ...backend import Context, ExecutionError
from ...tensors import Tensors
from .library import failure, logged_errors, release, trt

if release.tensor_api:
    from .tensor_api import ByName as Bindings
else:
    from .binding_api import ByIndex as Bindings  # type: ignore[assignment, unused-ignore]

Launch = Callable[[], bool]

# TensorRT-RTX compiles for a shape in its first run, into a cache that all contexts share.
_compiling = threading.Lock()


class ExecutionContext(Context):
    def __init__(self, create: Callable[[], trt.IExecutionContext], device: cuda.Device) -> None:
        # Attributes are released in this order, and each needs those below it until then.
        self._graph: Launch | None = None
        self.native = create()
        self._stream = device.stream()
        self.bindings = Bindings(self.native.engine, device, self._stream)
        self._create, self._device = create, device
        self._bound: Tensors | None = None
        self._events: list[tuple[cuda.Event, cuda.Event]] = []

    def run(self, feed: Tensors) -> Tensors:
        if release.rtx and feed is not self._bound:
            with _compiling:
                return self._run(feed)
        return self._run(feed)

    def _run(self, feed: Tensors) -> Tensors:
        with self._device.current(), logged_errors() as errors:
            self._bind(feed)
            self.bindings.poison()
            self.bindings.upload()
            succeeded = self._enqueue()
            try:
                self.bindings.download()
                self._stream.synchronize()
            except Exception as error:  # A kernel's fault surfaces here, and nothing can be copied after it.
                raise ExecutionError(failure("the execution failed", [*errors, str(error)]), {}) from error
            outputs = self.bindings.read()
        if errors or not succeeded:
            what = "the execution logged an error" if succeeded else "the execution failed"
            raise ExecutionError(failure(what, errors), outputs)
        return outputs

    def capture(self, feed: Tensors) -> bool:
        if feed is self._bound and self._graph:
            return True
        if not self._device.captures_graphs:
            return False
        self.run(feed)  # The first run at a shape does work that a graph cannot hold.
        if self.bindings.data_dependent:
            return False
        with self._device.current(), logged_errors() as errors:
            self._graph = self._stream.capture(self._enqueue)
            if errors or not self._graph:
                # A context that was stopped halfway through its work cannot be trusted.
                self._graph = self._bound = None
                self.native = self._create()
        return self._graph is not None

    def time(self, feed: Tensors, iterations: int, graph: bool) -> dict[str, list[float]]:
        with self._launching(feed, graph) as launch:
            return {"compute": self._back_to_back(launch, iterations), **self._singly(launch, iterations)}

    def burst(self, feed: Tensors, iterations: int, graph: bool) -> None:
        with self._launching(feed, graph) as launch:
            for _ in range(iterations):
                self.bindings.upload()
                launch()
                self.bindings.download()
            self._stream.synchronize()

    @contextmanager
    def _launching(self, feed: Tensors, graph: bool) -> Iterator[Callable[[], None]]:
        if graph and not self.capture(feed):
            raise RuntimeError("a CUDA graph could not be captured")
        with self._device.current(), logged_errors() as errors:
            self._bind(feed)
            launch = self._graph if graph and self._graph else self._enqueue

            def checked() -> None:
                if not launch() or errors:
                    raise RuntimeError(failure("an execution failed while it was timed", errors))

            yield checked

    def _back_to_back(self, launch: Callable[[], None], iterations: int) -> list[float]:
        """Nothing waits until the end, so the GPU always has the next iteration queued."""
        while len(self._events) < iterations:
            self._events.append((self._stream.event(), self._stream.event()))
        events = self._events[:iterations]
        self.bindings.upload()
        launch()  # Untimed: takes the GPU back from other processes, and gives the host a head start.
        for start, end in events:
            start.record()
            launch()
            end.record()
        self._stream.synchronize()
        return [end.ms_since(start) for start, end in events]

    def _singly(self, launch: Callable[[], None], iterations: int) -> dict[str, list[float]]:
        """Enqueue time is taken here, where no launch has to wait for room in the queue."""
        enqueue, end_to_end = [], []
        for _ in range(iterations):
            start = perf_counter()
            self.bindings.upload()
            launching = perf_counter()
            launch()
            launched = perf_counter()
            self.bindings.download()
            self._stream.synchronize()
            end_to_end.append((perf_counter() - start) * 1e3)
            enqueue.append((launched - launching) * 1e3)
        return {"enqueue": enqueue, "end_to_end": end_to_end}

    def _bind(self, feed: Tensors) -> None:
        if feed is not self._bound:
            self._graph = self._bound = None
            self.bindings.bind(self.native, feed)
            self._bound = feed

    def _enqueue(self) -> bool:
        return self.bindings.enqueue(self.native, self._stream)
