"""Stays in an environment for a whole run and starts one fresh worker for each connection.

The first connection is the host's lifeline: when it closes, however the host ended, so does everything here.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path
from typing import Iterator

_HOST_CONNECTS_WITHIN_S = 15
_workers: set[subprocess.Popen[bytes]] = set()
_stopping = threading.Event()


@contextlib.contextmanager
def address(folder: Path) -> Iterator[str]:
    """The spawner's socket, by a path that fits the kernel's 108 bytes however deep the folder lies."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/spawner.sock"
    finally:
        os.close(descriptor)


def main(folder: str) -> None:
    listener = socket.socket(socket.AF_UNIX)
    with address(Path(folder)) as path:
        listener.bind(path)
    listener.listen(128)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        if select.select([listener], [], [], _HOST_CONNECTS_WITHIN_S)[0]:
            lifeline = listener.accept()[0]
            while lifeline not in select.select([lifeline, listener], [], [])[0]:
                threading.Thread(target=_attend, args=(listener.accept()[0],), daemon=True).start()
    finally:
        _stopping.set()
        for worker in list(_workers):
            _kill(worker)


def _attend(connection: socket.socket) -> None:
    """Hands the connection to a new worker, and reports on it how that worker ended."""
    with connection, contextlib.suppress(ConnectionError):
        # Unbuffered, so that the requests behind this line are left for the worker.
        line = connection.makefile("rb", buffering=0).readline()
        if not line:
            return
        order = json.loads(line)
        oom_kills = _oom_kills()
        with Path(order["log"]).open("ab") as log:
            boot = str(Path(__file__).with_name("boot.py"))
            arguments = [order["backend"], str(connection.fileno()), str(os.getpid())]
            worker = subprocess.Popen(
                [sys.executable, "-u", boot, "serve", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, **order["env"]},
                cwd=Path(order["log"]).parent,
                pass_fds=[connection.fileno()],
                start_new_session=True,
            )
        _workers.add(worker)
        threading.Thread(target=_kill_on_hangup, args=(connection.dup(), worker), daemon=True).start()
        code = worker.wait()
        _workers.discard(worker)
        if _stopping.is_set():
            return  # Its end is no fault of the runtime's.
        ending = {"exit": code, "out_of_memory": code == -signal.SIGKILL and _oom_kills() > oom_kills}
        connection.sendall(json.dumps(ending).encode() + b"\n")


def _kill_on_hangup(connection: socket.socket, worker: subprocess.Popen[bytes]) -> None:
    with connection:
        poll = select.poll()
        poll.register(connection, select.POLLRDHUP)
        poll.poll()
    _kill(worker)


def _kill(worker: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(worker.pid, signal.SIGKILL)


def _oom_kills() -> int:
    """The kernel's count, which includes kills for a container's own limit."""
    with contextlib.suppress(OSError):
        for line in Path("/proc/vmstat").read_text().splitlines():
            if line.startswith("oom_kill "):
                return int(line.split()[1])
    return 0
