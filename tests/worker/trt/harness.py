"""Drives the backend as the host does: through a spawner and fresh workers."""

import itertools

import onnx

from trtmatrix.launch.launcher import Mounts
from trtmatrix.runtime.spawner import WorkerSpawner
from trtmatrix.worker import tensors


class Harness:
    def __init__(self, launcher, backend, folder, env=None):
        self.folder, self._env = folder, env or {}
        self._spawner = WorkerSpawner(launcher, backend, folder / "spawner", Mounts((), folder), timeout=600)
        self._numbers = itertools.count()
        self._workers = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self._workers:
            worker.close()
        self._spawner.close()
        log = self.folder / "worker.log"
        print(log.read_text() if log.exists() else "")  # Shown when the test fails.

    def path(self, suffix=""):
        return self.folder / f"{next(self._numbers)}{suffix}"

    def worker(self, env=None):
        self._workers.append(self._spawner.worker(self.folder / "worker.log", self._env | (env or {})))
        return self._workers[-1]

    def saved(self, feed):
        folder = self.path()
        tensors.save(folder, feed)
        return folder

    def job(self, model, precision="fp32", method="graph", **fields):
        file = self.path(".onnx")
        onnx.save(model, file)
        return {"model": file, "precision": precision, "method": method, **fields}

    def build(self, job):
        return self.worker().call("build", job=job, folder=self.path())

    def loaded(self, model, precision="fp32", **fields):
        """A worker that has built and loaded the model."""
        description = self.worker().call("describe", options={})
        worker = self.worker(description["env"].get(precision))
        worker.load = {"job": self.job(model, precision, **fields), "folder": self.path()}
        worker.call("build", **worker.load)
        worker.call("load", **worker.load)
        return worker

    def run(self, worker, **feed):
        outputs = self.path()
        worker.call("run", inputs=self.saved(feed), outputs=outputs)
        return tensors.load(outputs)
