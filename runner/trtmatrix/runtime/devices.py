"""The GPUs and processors that workers share, with each other and with other runs."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import NamedTuple

from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import UnavailableError
from trtmatrix.core.log import Progress
from trtmatrix.core.threads import Capacity, once
from trtmatrix.launch import jetson
from trtmatrix.launch.host import Gpu, gpu_of
from trtmatrix.runtime.telemetry import Monitor
from trtmatrix.store.locks import device_lock

PROCESSORS = len(os.sched_getaffinity(0))
MOST_PROCESSES = 24
# Room is left for what estimates miss.
_USABLE_MEMORY = 0.8


class Device:
    """A GPU, or the host's own processors and memory."""

    def __init__(self, gpu: Gpu | None) -> None:
        self.gpu = gpu
        self.monitor = Monitor(gpu)
        self.memory = Capacity()
        self.usable_bytes = max(self.monitor.free_memory() * _USABLE_MEMORY, 1)
        self._attention = Capacity()

    def shared(self) -> AbstractContextManager[None]:
        """For work that would disturb a builder's timing, and that nothing disturbs."""
        return self._attention.share(1e-3)

    def undisturbed(self, *, last: bool = False) -> AbstractContextManager[None]:
        return self._attention.share(1, last=last)


class Need(NamedTuple):
    """What one worker takes."""

    device: Device
    device_bytes: int
    host_bytes: int
    threads: int = 1


class Devices:
    def __init__(self) -> None:
        self._processors = Capacity()

    @once
    def of(self, gpu: Gpu | None) -> Device:
        return Device(gpu)

    @contextmanager
    def room(self, need: Need, *, alone: bool = False) -> Iterator[None]:
        """Waits until one more worker fits. `alone` waits until it has the device to itself."""
        with ExitStack() as held:
            for device, share in self._shares(need).items():
                held.enter_context(device.memory.share(1 if alone and device is need.device else share))
            held.enter_context(self._processors.share(need.threads / PROCESSORS))
            yield

    def fit(self, needs: Iterable[Need]) -> bool:
        """Whether all these workers can be alive at once."""
        shares = [Counter(self._shares(need)) for need in needs]
        return len(shares) <= MOST_PROCESSES and all(share <= 1 for share in sum(shares, Counter()).values())

    def _shares(self, need: Need) -> dict[Device, float]:
        host = self.of(None)
        sizes = {need.device: need.device_bytes, host: need.host_bytes}
        if need.device is not host and jetson.is_tegra():  # Its GPU has no memory but the host's.
            sizes[host] += need.device_bytes
        return {device: size / device.usable_bytes for device, size in sizes.items()}


@contextmanager
def devices_locked(environments: Iterable[Environment], progress: Progress) -> Iterator[None]:
    """Keeps other runs off the devices of these environments. All runs lock in the same order."""
    names = set()
    for environment in environments:
        with suppress(UnavailableError):  # Its cells will say so.
            if not environment.on_gpu:
                names.add("cpu")
            elif gpu := gpu_of(environment):
                names.add(gpu.uuid)
    with ExitStack() as held:
        for name in sorted(names, key=lambda name: (name == "cpu", name)):
            held.enter_context(device_lock(name, progress))
        yield
