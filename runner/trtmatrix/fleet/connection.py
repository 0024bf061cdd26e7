"""Joins an existing Ray cluster."""

import logging
import os
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from urllib.parse import urlsplit

from trtmatrix.core.errors import InputError, UnavailableError

_ANSWERS_WITHIN_S = 10
_JOIN = "`ray start --address=HOST:PORT --num-cpus=0 --num-gpus=0`"


@contextmanager
def connected(address: str) -> Iterator[None]:
    if address != "auto":
        _knock(address)
    if not find_spec("ray"):
        raise UnavailableError("--ray needs Ray. Install trtmatrix with the extra `ray`: trtmatrix[ray].")
    # Under `uv run`, Ray would send the whole working folder to every node.
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    import ray

    if ray.is_initialized():  # A program that calls trtmatrix has a connection of its own.
        yield
        return
    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:  # Its refusals share no base class.
        raise UnavailableError(
            f"Could not join the Ray cluster at {address}: {error}\nThis machine must be one of its nodes. "
            f"To join without taking work, run {_JOIN}."
        ) from error
    with suppress(ValueError):  # Only the main thread has handlers, and only there has Ray replaced it.
        signal.signal(signal.SIGTERM, handler)
    try:
        yield
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    """Ray itself keeps trying a wrong address for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        if parts.path or not (parts.hostname and parts.port):
            raise ValueError(address)
    except ValueError:
        raise InputError(
            f"--ray {address}: give the head's HOST:PORT, such as head:6379, or `auto`. Ray Client (ray://) "
            f"cannot serve this machine's files; join the cluster with {_JOIN}."
        ) from None
    try:
        socket.create_connection((parts.hostname, parts.port), _ANSWERS_WITHIN_S).close()
    except OSError as error:
        raise UnavailableError(f"No Ray cluster answers at {address}: {error.strerror or error}.") from error
