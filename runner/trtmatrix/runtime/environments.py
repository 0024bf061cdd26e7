"""The environments of a run. Each is set up and started the first time that something needs it."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import FailureError, UnavailableError
from trtmatrix.core.log import Progress, log
from trtmatrix.core.threads import once, side_by_side
from trtmatrix.launch.host import gpu_of
from trtmatrix.launch.launcher import Mounts
from trtmatrix.launch.provision import provision
from trtmatrix.runtime.devices import Device, Devices
from trtmatrix.runtime.runner import Description, ModelRunner
from trtmatrix.runtime.spawner import WorkerSpawner
from trtmatrix.store.cache import Cache, content_digest, digest
from trtmatrix.store.runs import WORKER_LOG


@dataclass(frozen=True)
class LiveEnvironment:
    settings: Environment
    identity: str
    spawner: WorkerSpawner
    device: Device
    options: dict[str, object]
    """For `Job.options`."""
    description: Description

    @property
    def key(self) -> str:
        """Covers everything about this environment that a result can depend on."""
        return digest(self.identity, self.description.versions, self.settings.env, self.options)


class Environments:
    def __init__(
        self, devices: Devices, cache: Cache, scratch: Path, timeout: float, progress: Progress
    ) -> None:
        self._devices, self._cache, self._scratch = devices, cache, scratch
        self._timeout, self._progress = timeout, progress
        self._spawners: list[WorkerSpawner] = []
        self._starting = threading.Condition()
        self._under_way = 0
        self._closed = False
        self.started: dict[str, LiveEnvironment] = {}

    def start(self, name: str, environment: Environment, backend: str | None = None) -> LiveEnvironment:
        """Raises UnavailableError, or FailureError when its runtime is there and cannot be loaded."""
        return self._start(name, environment.model_dump_json(), backend or environment.backend)

    def close(self) -> None:
        with self._starting:
            self._closed = True
            self._starting.wait_for(lambda: not self._under_way, timeout=10)
        side_by_side(WorkerSpawner.close, self._spawners)

    @once
    def _start(self, name: str, serialised: str, backend: str) -> LiveEnvironment:
        environment = Environment.model_validate_json(serialised)
        device = self._devices.of(gpu_of(environment))
        launcher = provision(environment, self._cache, lambda text: self._progress(f"{name}: {text}"))
        folder = self._scratch / "environments" / digest(name, serialised)
        with self._start_under_way():
            mounts = Mounts((self._cache.root,), self._scratch)
            spawner = WorkerSpawner(launcher, backend, folder, mounts, self._timeout, environment.env)
            self._spawners.append(spawner)
        options = self._options(environment)
        with ModelRunner(spawner, folder / WORKER_LOG) as runner:
            try:
                description = runner.describe(options)
            except FailureError as error:
                if error.failure.cause in ("unavailable", "memory"):
                    raise UnavailableError(str(error)) from error
                raise
        log.info("%s: loaded %s", name, description.versions)
        live = LiveEnvironment(environment, launcher.identity, spawner, device, options, description)
        self.started[name] = live
        return live

    @contextmanager
    def _start_under_way(self) -> Iterator[None]:
        with self._starting:
            if self._closed:
                raise UnavailableError("the run was stopped")
            self._under_way += 1
        try:
            yield
        finally:
            with self._starting:
                self._under_way -= 1
                self._starting.notify_all()

    def _copy(self, file: Path, name: str) -> Path:
        key = (name, content_digest(file))
        return self._cache.entry("given", key, lambda folder: shutil.copyfile(file, folder / name)) / name

    def _options(self, environment: Environment) -> dict[str, object]:
        options = environment.build.model_dump(mode="json")
        for name in ("timing_cache", "calibration_cache"):  # Workers see only the cache.
            if source := getattr(environment.build, name):
                options[name] = str(self._copy(source, name.replace("_", ".")))
        return options | {
            "provider": environment.provider,
            "threads": environment.threads,
            "on_gpu": environment.on_gpu,
        }
