"""A Ray task's work on a node: fetches an order's files, measures, and sends back what that wrote."""

import platform
import secrets
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray

from trtmatrix.core.errors import UnavailableError
from trtmatrix.fleet.exchange import CHUNK_BYTES
from trtmatrix.fleet.parcels import unpack
from trtmatrix.fleet.parts import Order, Outcome
from trtmatrix.fleet.process import run_order
from trtmatrix.fleet.tracker import RETURNED
from trtmatrix.store.cache import Cache
from trtmatrix.store.locks import cache_in_use


def serve(order: str, exchange_name: str) -> tuple[str, int]:
    """The outcome, and the number under which its files lie in the exchange."""
    exchange, attempt = ray.get_actor(exchange_name), secrets.randbits(63)
    try:
        return _attempt(Order.model_validate_json(order), exchange, attempt), attempt
    except ChildProcessError:
        raise  # Ray tries again.
    except (UnavailableError, OSError) as error:
        return Outcome(unavailable=f"{platform.node()}: {error}").model_dump_json(), attempt


def _attempt(order: Order, exchange: Any, attempt: int) -> str:
    def progress(text: str) -> None:
        exchange.say.remote(f"{platform.node()}, {text}")

    def fetch(content: str) -> Iterator[bytes]:
        offset = 0
        while offset % CHUNK_BYTES == 0 and (chunk := ray.get(exchange.read.remote(content, offset))):
            yield chunk
            offset += len(chunk)

    cache = Cache.default()
    folder = cache.scratch(Path(str(attempt)))
    with cache_in_use(cache):
        order, roots = unpack(order, cache, fetch)
        try:
            outcome = run_order(order, folder, cache, {}, progress, threading.Event()).model_dump_json()
            for file in (file for kind in RETURNED for file in (folder / kind).rglob("*") if file.is_file()):
                _send(file, str(file.relative_to(folder)), exchange, attempt)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    for root in roots:  # Messages name the user's own files.
        outcome = outcome.replace(str(root), "")
    return outcome


def _send(path: Path, relative: str, exchange: Any, attempt: int) -> None:
    status = path.stat()
    with path.open("rb") as file:
        for _ in range(0, max(status.st_size, 1), CHUNK_BYTES):
            ray.get(exchange.append.remote(attempt, relative, status.st_mode, file.read(CHUNK_BYTES)))
