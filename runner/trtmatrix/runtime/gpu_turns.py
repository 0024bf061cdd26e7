"""One build's turns on the GPU, and its place behind the builds that it can learn from."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

from trtmatrix.runtime.build_history import Cost
from trtmatrix.runtime.devices import Device
from trtmatrix.worker.gpu_use import Use

# A build that starts compiling with less timing behind it leaves too little to wait for.
_WORTH_WAITING_S = 2


class GpuTurns:
    """`on_nothing_to_share` is called when it turns out that the build mostly compiles.

    `is_awaited` says whether another build waits for this one's kernel times.
    """

    def __init__(
        self, device: Device, on_nothing_to_share: Callable[[], None], is_awaited: Callable[[], bool]
    ) -> None:
        self._device, self._on_nothing_to_share, self._is_awaited = device, on_nothing_to_share, is_awaited
        self._held, self._since = ExitStack(), time.monotonic()
        self._use: Use | None = None
        self._seconds: dict[Use, float] = {"timing": 0, "idle": 0, "compiling": 0}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def change(self, use: Use) -> None:
        """`timing` waits until the GPU is free."""
        before, self._use = self._use, None
        if before:
            self._seconds[before] += time.monotonic() - self._since
        if use != "timing":
            self._held.close()
        elif before != "timing":
            # Its timing can fill the GPU later, while the builds that had to wait are starting up.
            last = self._seconds["timing"] >= _WORTH_WAITING_S and not self._is_awaited()
            self._held.enter_context(self._device.undisturbed(last=last))
        if use == "compiling" and self._seconds["timing"] < _WORTH_WAITING_S:
            self._on_nothing_to_share()
        self._since, self._use = time.monotonic(), use

    @property
    def so_far(self) -> Cost:
        use, running = self._use, time.monotonic() - self._since
        seconds = {name: spent + running * (name == use) for name, spent in self._seconds.items()}
        return Cost(sum(seconds.values()), seconds["timing"])
