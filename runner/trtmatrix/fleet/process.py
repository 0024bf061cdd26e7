"""Measures one order in a process of its own, which cleans up and ends as soon as its parent lets go.

The parent writes the order to its standard input and keeps that open. It reads JSON lines: progress as
strings, and then the outcome.
"""

import io
import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import wait
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

from trtmatrix.checks.input_trials import materials_of
from trtmatrix.config.plan import plan_cells, with_baselines
from trtmatrix.core.errors import InputError, UnavailableError
from trtmatrix.core.log import Progress, add_handler, hide
from trtmatrix.core.redaction import with_output
from trtmatrix.core.threads import in_background
from trtmatrix.fleet.parts import Order, Outcome
from trtmatrix.launch.skipping import on_this_host
from trtmatrix.pipeline import local
from trtmatrix.store.cache import Cache
from trtmatrix.store.locks import cache_in_use

CLEANS_UP_WITHIN_S = 30
# A Ray worker that ends kills its direct children, which would cut their cleaning up short.
_AT_ONE_REMOVE = ("/bin/sh", "-c", '"$@"; exit', "sh")


def run_order(
    order: Order,
    folder: Path,
    cache: Cache,
    variables: Mapping[str, str],
    progress: Progress,
    stop: threading.Event,
) -> Outcome:
    """The cells' files are written to `folder`. Raises ChildProcessError if there is no outcome."""
    with TemporaryFile() as errors:
        process = subprocess.Popen(
            [*_AT_ONE_REMOVE, sys.executable, "-P", "-m", __name__, str(folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            env={"OPENBLAS_NUM_THREADS": "1", **os.environ, "TRTMATRIX_CACHE": str(cache.root), **variables},
            start_new_session=True,
        )
        assert process.stdin
        reading = in_background(lambda: _converse(process, order, progress))
        try:
            while not stop.is_set():
                with suppress(TimeoutError):
                    if outcome := reading.result(timeout=0.2):
                        return outcome
                    break
        finally:
            with suppress(BrokenPipeError):
                process.stdin.close()
            # Ray may kill the shell while the process still cleans up, so its output must end too.
            if wait([reading], CLEANS_UP_WITHIN_S).done:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(CLEANS_UP_WITHIN_S)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            shutil.rmtree(cache.scratch(folder.resolve()), ignore_errors=True)
        errors.seek(0)
        secrets = {k: v for each in order.settings.environments.values() for k, v in each.env.items()}
        raise ChildProcessError(with_output("the process that measured it died", errors.read(), secrets))


def _converse(process: subprocess.Popen[bytes], order: Order, progress: Progress) -> Outcome | None:
    assert process.stdin and process.stdout
    with suppress(BrokenPipeError):
        process.stdin.write(order.model_dump_json().encode() + b"\n")
        process.stdin.flush()
    with process.stdout:
        for line in process.stdout:
            if not line.endswith(b"\n"):
                break
            if not line.startswith(b'"'):
                return Outcome.model_validate_json(line)
            progress(json.loads(line))
    return None


def _measure(order: Order, folder: Path, progress: Progress) -> Outcome:
    settings = on_this_host(order.settings)
    materials = materials_of(settings, Cache.default(), progress)
    plans = plan_cells(settings, with_baselines(settings, order.cells))
    hide(environment.env for environment in order.settings.environments.values())
    add_handler(logging.StreamHandler(written := io.StringIO()))
    try:
        with cache_in_use(materials.cache):
            local.stage(materials, plans)
            measured = local.measure(materials, plans, folder, among=order.among)
            return Outcome(measured=measured, log=written.getvalue())
    except InputError as error:
        return Outcome(problems=error.problems)
    except (UnavailableError, OSError) as error:
        return Outcome(unavailable=str(error), log=written.getvalue())


def _main(folder: Path) -> None:
    replies, writing = os.fdopen(os.dup(1), "w", encoding="utf-8"), threading.Lock()
    os.dup2(2, 1)  # The user's metrics may print.

    def reply(line: str) -> None:
        with writing, suppress(BrokenPipeError):
            print(line, file=replies, flush=True)

    def watch_parent() -> None:
        os.read(0, 1)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        order = Order.model_validate_json(sys.stdin.buffer.readline())
        in_background(watch_parent)
        reply(_measure(order, folder, lambda text: reply(json.dumps(text))).model_dump_json())
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        os.killpg(0, signal.SIGKILL)  # With any install or download that is still under way.


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
