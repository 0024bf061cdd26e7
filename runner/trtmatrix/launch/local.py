"""Runs an environment as a process on this host."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import psutil

from trtmatrix.core.errors import UnavailableError
from trtmatrix.core.redaction import TAIL_BYTES, with_output
from trtmatrix.core.variables import worker_variables
from trtmatrix.launch.launcher import Mounts, Process


@dataclass(frozen=True)
class LocalLauncher:
    identity: str
    python: str
    defaults: Mapping[str, str] = field(repr=False)
    env: Mapping[str, str] = field(repr=False)
    """The user's own variables, whose values are never shown."""

    def start(self, arguments: Sequence[str], mounts: Mounts) -> Process:
        variables = {**worker_variables(), **self.env, **self.defaults}
        try:
            return LocalProcess([self.python, *arguments], variables, self.env)
        except OSError as error:
            raise UnavailableError(f"{self.python} could not be started: {error.strerror}") from error


class LocalProcess:
    def __init__(self, command: list[str], variables: Mapping[str, str], secrets: Mapping[str, str]) -> None:
        self._secrets = secrets
        self._cause: str | None = None
        self._stopping = threading.Lock()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        # In a session of its own, so that Ctrl-C reaches only the orchestrator, which then stops it.
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            env=variables,
            start_new_session=True,
        )

    def exit_cause(self) -> str | None:
        if self._process.poll() is not None:
            self.stop()
        return self._cause

    def stop(self) -> None:
        with self._stopping:
            if self._cause:
                return
            # Workers have sessions of their own, so they are out of reach of a signal to the group.
            descendants = self._descendants()
            # The spawner first, or it would report their end as a crash.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            for descendant in descendants:
                with contextlib.suppress(psutil.NoSuchProcess):
                    descendant.kill()
            code = self._process.wait()
            cause = f"killed by {signal.Signals(-code).name}" if code < 0 else f"exit status {code}"
            with self._output as output:
                output.seek(max(0, output.seek(0, os.SEEK_END) - TAIL_BYTES))
                self._cause = with_output(cause, output.read(), self._secrets)

    def _descendants(self) -> list[psutil.Process]:
        if self._process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                return psutil.Process(self._process.pid).children(recursive=True)
        return []
