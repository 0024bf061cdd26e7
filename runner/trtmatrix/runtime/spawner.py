"""The host's end of an environment: starts its spawner, and talks to the workers that this starts.

A runtime's own words are read here and nowhere else: they are redacted, and become a `Failure`.
"""

import contextlib
import json
import re
import signal
import socket
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from trtmatrix.core.errors import FailureError, UnavailableError
from trtmatrix.core.redaction import without_values
from trtmatrix.core.results import Cause, Failure, Stage
from trtmatrix.launch.launcher import WORKER_FOLDER, Launcher, Mounts
from trtmatrix.worker.gpu_use import Use
from trtmatrix.worker.spawner import address

_STARTS_WITHIN_S = 120
_EXITS_WITHIN_S = 30
_SHORT_OF_MEMORY = re.compile(r"out.?of.?memory|bad_alloc|failed to allocate|MemoryError", re.I)
_HOSTS_FAULT = re.compile(
    r"CUDA initialization failure|InsufficientDriver|driver version is insufficient|NoKernelImageForDevice"
    r"|no kernel image is available|Unsupported SM|SM \w+ is not supported|UnsupportedPtxVersion"
    r"|busy or unavailable|Devices?_?Unavailable|no CUDA.capable device|uncorrectable ECC|ECC_?Uncorrectable"
    r"|SystemNotReady|system not yet initialized|System_?Driver_?Mismatch|unsupported display driver"
    r"|lib(cuda|cudnn|cublas|nvrtc)\w*\.so[\d.]*: cannot open|libnvinfer_lean|path for lean runtime",
    re.I,
)
# A person, a shutdown or a watchdog sends these. A runtime that breaks does not.
_FROM_OUTSIDE = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_STAGES: dict[str, tuple[Stage, str]] = {
    "describe": ("start", "The runtime"),
    "build": ("build", "The build"),
    "load": ("load", "Loading"),
}
_STOPPED = "its environment was stopped"


class Worker:
    """A fresh process. Its requests are the methods of `worker.serve.Requests`."""

    def __init__(self, connection: socket.socket, timeout: float, secrets: Mapping[str, str]) -> None:
        self._connection, self._timeout, self._secrets = connection, timeout, secrets
        self._replies = connection.makefile("rb")
        self.alive = True
        self.on_gpu_use: Callable[[Use], None] = lambda use: None
        """The worker waits until this returns, and no timeout runs meanwhile."""

    def call(self, request: str, within: float | None = None, /, **arguments: object) -> Any:
        """Raises FailureError."""
        stage, doing = _STAGES.get(request, ("inference", "Inference"))
        reply = self._exchange([request, arguments], min(within or self._timeout, self._timeout))
        if "result" in reply:
            return reply["result"]
        self.alive = "error" in reply
        cause, text = _refusal(reply, doing) if self.alive else _death(reply, doing)
        raise FailureError(Failure(stage=stage, cause=cause, text=self.redacted(text)))

    def redacted(self, text: str) -> str:
        return without_values(text, self._secrets)

    def _exchange(self, request: object, seconds: float) -> dict[str, Any]:
        left = seconds
        try:
            while True:
                start = time.monotonic()
                reply = self._send(request, max(left, 1e-3))
                if "gpu" not in reply:
                    return reply
                left -= time.monotonic() - start
                self.on_gpu_use(reply["gpu"])
                request = "go on"
        except TimeoutError:
            return {"silent_for": seconds}
        except OSError:
            return {}

    def _send(self, message: object, seconds: float) -> dict[str, Any]:
        self._connection.settimeout(seconds)
        with contextlib.suppress(BrokenPipeError):  # A worker that has died left its reason to be read.
            self._connection.sendall(json.dumps(message, default=str).encode() + b"\n")
        line = self._replies.readline()
        return dict(json.loads(line)) if line.endswith(b"\n") else {}

    def close(self) -> None:
        """Returns once the process is gone, and its memory with it."""
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)
        with contextlib.suppress(OSError, ValueError):
            self._connection.settimeout(_EXITS_WITHIN_S)
            self._replies.read()
        self._replies.close()
        self._connection.close()


class WorkerSpawner:
    """`folder` is this spawner's own, and lies inside `mounts.writable`."""

    def __init__(
        self,
        launcher: Launcher,
        backend: str,
        folder: Path,
        mounts: Mounts,
        timeout: float,
        secrets: Mapping[str, str] | None = None,
    ) -> None:
        self._backend, self._folder, self._timeout = backend, folder, timeout
        self._secrets = secrets or {}
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "spawner.sock").unlink(missing_ok=True)
        arguments = [str(WORKER_FOLDER / "boot.py"), "spawner", str(folder)]
        self._process = launcher.start(arguments, Mounts((WORKER_FOLDER, *mounts.read_only), mounts.writable))
        try:
            self._lifeline = self._await_start()
        except BaseException:
            self._process.stop()
            raise

    def worker(self, log: Path, env: Mapping[str, str] | None = None) -> Worker:
        """Its output is appended to `log`, which must be writable in the environment."""
        log.parent.mkdir(parents=True, exist_ok=True)
        try:
            connection = self._connect()
            order = {"backend": self._backend, "log": str(log), "env": dict(env or {})}
            connection.sendall(json.dumps(order).encode() + b"\n")
        except OSError as error:
            raise FailureError(Failure(stage="start", cause="unavailable", text=_STOPPED)) from error
        return Worker(connection, self._timeout, self._secrets)

    def close(self) -> None:
        self._lifeline.close()
        self._process.stop()

    def _await_start(self) -> socket.socket:
        deadline = time.monotonic() + _STARTS_WITHIN_S
        while time.monotonic() < deadline:
            for _ in range(20):
                with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
                    return self._connect()
                time.sleep(0.01)
            if cause := self._process.exit_cause():
                raise UnavailableError(f"the environment ended as it started: {cause}")
        raise UnavailableError(f"the environment did not start within {_STARTS_WITHIN_S} s")

    def _connect(self) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        try:
            with address(self._folder) as path:
                connection.connect(path)
        except OSError:
            connection.close()
            raise
        return connection


def _refusal(reply: dict[str, Any], doing: str) -> tuple[Cause, str]:
    if reply["error"] != "failed":
        return reply["error"], reply["message"]
    if _HOSTS_FAULT.search(reply["message"]):
        return "unavailable", f"this host cannot run it: {reply['message']}"
    cause: Cause = "memory" if _SHORT_OF_MEMORY.search(reply["message"]) else "error"
    return cause, f"{doing} failed: {reply['message']}"


def _death(ending: dict[str, Any], doing: str) -> tuple[Cause, str]:
    if "silent_for" in ending:
        return "hang", f"{doing} hung: no answer within {ending['silent_for']:g} s."
    if "exit" not in ending:
        return "unavailable", _STOPPED
    if ending["out_of_memory"]:
        return "memory", f"{doing} ran out of memory and was killed."
    if ending["exit"] >= 0:
        return "crash", f"{doing} exited with status {ending['exit']}."
    number = signal.Signals(-ending["exit"])
    if number in _FROM_OUTSIDE:
        return "unavailable", f"its worker was stopped from outside, with {number.name}"
    # Not every killer of greedy processes leaves a count.
    return "memory" if number == signal.SIGKILL else "crash", f"{doing} crashed with {number.name}."
