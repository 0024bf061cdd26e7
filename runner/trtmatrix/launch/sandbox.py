"""Starts one locked-down container, which removes itself when its command ends."""

import contextlib
import os
import secrets
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from docker.errors import APIError
from docker.models.containers import Container
from docker.types import Mount

from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import UnavailableError
from trtmatrix.core.redaction import TAIL_BYTES, with_output
from trtmatrix.launch.engine import ENGINE_ERRORS, Engine, explained
from trtmatrix.launch.gpu_access import GpuAccess

LABEL = "trtmatrix.pid"
"""On every container, with the process that started it."""
_HOME = "/home/trtmatrix"
_GONE_WITHIN_S = 60
_STARTED_WITHIN_S = 600


def remove_abandoned(engine: Engine) -> None:
    """A run that is killed between making a container and starting it leaves one that never ends."""
    for container in engine.client.api.containers(all=True, filters={"label": LABEL, "status": "created"}):
        if container["Created"] < time.time() - _STARTED_WITHIN_S:
            with contextlib.suppress(APIError):
                engine.client.api.remove_container(container["Id"], v=True)


class ContainerProcess:
    def __init__(self, container: Container, environment: Environment) -> None:
        self._container, self._env = container, environment.env
        self._tail, self._ending = b"", "the Docker daemon stopped, or the container was removed"
        self._watchers: list[threading.Thread] = []

    def start(self) -> None:
        """Attaches first: a container that dies at once takes its log with it."""
        output = self._container.attach(stream=True)
        for watch in (self._await_exit, lambda: self._keep_tail(output)):
            self._watchers.append(threading.Thread(target=watch, daemon=True))
            self._watchers[-1].start()
        self._container.start()

    def exit_cause(self) -> str | None:
        if any(watcher.is_alive() for watcher in self._watchers):
            return None
        return with_output(self._ending, self._tail, self._env)

    def wait(self, seconds: float) -> None:
        for watcher in self._watchers:
            watcher.join(seconds / len(self._watchers))

    def stop(self) -> None:
        # If the daemon is down, it removes the container when it starts again.
        with contextlib.suppress(*ENGINE_ERRORS):
            try:
                self._container.remove(force=True, v=True)
            except APIError:  # It is removing itself, or has.
                self._container.wait(condition="removed", timeout=_GONE_WITHIN_S)

    def _await_exit(self) -> None:
        with contextlib.suppress(*ENGINE_ERRORS):
            self._ending = f"exit status {self._container.wait(condition='next-exit')['StatusCode']}"

    def _keep_tail(self, output: Any) -> None:
        # The SDK never closes the response, and Python prints a traceback as it collects an open one.
        with contextlib.suppress(*ENGINE_ERRORS), output._response:
            for chunk in output:
                self._tail = (self._tail + chunk)[-TAIL_BYTES:]


@dataclass(frozen=True)
class Sandbox:
    engine: Engine
    environment: Environment
    name: str
    """The image as the user knows it."""

    def run(
        self, image: str, arguments: Sequence[str], binds: list[Mount], gpu: GpuAccess
    ) -> ContainerProcess:
        """Runs Python through the image's entrypoint, which may set up the driver's libraries."""
        environment, docker = self.environment, self.environment.docker
        for volume in docker.volumes:
            # The engine would make the missing folder, owned by root.
            if volume.startswith("/") and not Path(volume.partition(":")[0]).exists():
                raise UnavailableError(f"the source of the volume {volume} does not exist")
        # Libraries look the user's name up, and the image knows nobody with this ID.
        variables = {"HOME": _HOME, "USER": "trtmatrix", **environment.env, **gpu.variables}
        with explained(f"start {self.name}", environment.env):
            container = self.engine.client.containers.create(
                image,
                ["python3", *arguments],
                name=f"trtmatrix-{secrets.token_hex(6)}",
                labels={LABEL: str(os.getpid())},
                auto_remove=True,
                detach=True,
                environment=variables,
                use_config_proxy=False,
                healthcheck={"test": ["NONE"]},
                network_mode="none",
                cap_drop=["ALL"],
                security_opt=["no-new-privileges", *["label=disable"] * ("selinux" in self.engine.security)],
                # Either way the files that it writes belong to the caller.
                user="0:0" if self.engine.rootless else f"{os.getuid()}:{os.getgid()}",
                userns_mode="host" if "userns" in self.engine.security else None,
                mounts=binds,
                volumes=list(docker.volumes),
                tmpfs=dict.fromkeys(("/tmp", _HOME), "rw,exec,mode=1777"),
                shm_size="1g",
                mem_limit=docker.memory,
                memswap_limit=docker.memory,
                **gpu.options,
            )
            process = ContainerProcess(container, environment)
            try:
                process.start()
            except BaseException:
                process.stop()
                raise
        return process
