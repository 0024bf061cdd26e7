"""Drives a backend the way a run does: through a spawner, in a worker of its own."""

import contextlib
import os
import tempfile
from pathlib import Path

import pytest

from trtmatrix.launch.launcher import Mounts
from trtmatrix.launch.provision import provision
from trtmatrix.runtime.spawner import WorkerSpawner
from trtmatrix.worker import tensors

big = pytest.mark.skipif(not os.environ.get("TRTMATRIX_TEST_BIG"), reason="set TRTMATRIX_TEST_BIG=1")


@contextlib.contextmanager
def worker_in(environment, cache, folder, backend=None):
    launcher = provision(environment, cache, lambda _: None)
    spawner = WorkerSpawner(
        launcher, backend or environment.backend, folder / "spawner", Mounts((), folder), timeout=300
    )
    try:
        with contextlib.closing(spawner.worker(folder / "worker.log")) as worker:
            yield worker
    finally:
        spawner.close()


def saved(folder, feed):
    target = Path(tempfile.mkdtemp(dir=folder))
    tensors.save(target, feed)
    return str(target)


def outputs_of(worker, folder, feed):
    target = Path(tempfile.mkdtemp(dir=folder))
    worker.call("run", inputs=saved(folder, feed), outputs=target)
    return tensors.load(target)
