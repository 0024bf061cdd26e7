"""What a CUDA binding provides. Whatever it hands out is released with its last reference."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, Callable, ContextManager, NamedTuple

import numpy as np


class Memory(NamedTuple):
    """A block on the device."""

    address: int
    size: int
    owner: object


class Event(ABC):
    @abstractmethod
    def record(self) -> None:
        """On the stream that made it."""

    @abstractmethod
    def ms_since(self, start: Any) -> float: ...


class Stream(ABC):
    """Every method but `synchronize` only queues its work. Host arrays must be pinned."""

    handle: int

    @abstractmethod
    def upload(self, target: Memory, source: np.ndarray[Any, Any]) -> None: ...

    @abstractmethod
    def download(self, target: np.ndarray[Any, Any], source: Memory) -> None: ...

    @abstractmethod
    def fill(self, target: Memory, byte: int) -> None: ...

    @abstractmethod
    def event(self) -> Event: ...

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def capture(self, enqueue: Callable[[], bool]) -> Callable[[], bool] | None:
        """A function that launches what `enqueue` queued as one graph, or None if that is impossible."""


class Device(ABC):
    """The methods that allocate, and those of streams and events, work only inside `current()`."""

    binding: str
    captures_graphs: bool

    @abstractmethod
    def current(self) -> ContextManager[None]:
        """Gives the calling thread the primary context, which TensorRT uses too."""

    @abstractmethod
    def free_bytes(self) -> int: ...

    @abstractmethod
    def allocate(self, size: int) -> Memory: ...

    @abstractmethod
    def pinned(self, size: int) -> np.ndarray[Any, Any]:
        """Page-locked bytes."""

    @abstractmethod
    def stream(self) -> Stream: ...
