"""Lets a build say when it needs the GPU to itself, so that other work can run in between."""

from __future__ import annotations

import threading
from typing import Callable, Literal

Use = Literal["timing", "idle", "compiling"]
"""`compiling` is a long idle stretch, whose results no timing cache will keep."""

_one_at_a_time = threading.Lock()
_tell_host: Callable[[Use], None] | None = None


def connect(tell_host: Callable[[Use], None]) -> None:
    global _tell_host
    _tell_host = tell_host


def announce(use: Use) -> None:
    """`timing` returns once nothing else runs on the GPU. A build starts out as `timing`."""
    if _tell_host:
        with _one_at_a_time:
            _tell_host(use)
