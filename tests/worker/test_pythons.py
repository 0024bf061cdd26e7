"""The worker on the oldest Python and NumPy that it supports, and on new ones."""

import platform
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.worker.environments import launcher_for, python_for
from tests.worker.trt import models
from tests.worker.trt.harness import Harness

ROOT = Path(__file__).parents[2]
STACKS = {"3.8": ("numpy==1.20.*", "onnxruntime==1.10.0"), "3.12": ("numpy>=2", "onnxruntime")}


@pytest.fixture(scope="module", params=STACKS)
def python(request):
    return request.param


@pytest.fixture(scope="module")
def launcher(python, shared_cache):
    packages = (*STACKS[python], "pytest")
    return launcher_for(shared_cache, *packages, backend="onnxruntime", python=python_for(python))


def test_the_portable_tests_pass(launcher):
    bare = ["-c", "/dev/null", "--rootdir", ROOT, "--noconftest", "-p", "no:cacheprovider"]
    command = [launcher.python, "-B", "-m", "pytest", "-q", *bare, "tests/worker/portable"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_worker_serves_a_model(python, launcher, tmp_path):
    model = models.model("(float[2] x) => (float[2] y) { y = Neg(x) }", opset=13)
    model.ir_version = 7
    x = np.array([1, -2], np.float32)
    with Harness(launcher, "onnxruntime", tmp_path) as harness:
        worker = harness.worker()
        assert worker.call("describe", options={})["versions"]["python"].startswith(f"{python}.")
        worker.call("load", job=harness.job(model), folder=tmp_path)
        assert harness.run(worker, x=x)["y"].tolist() == [-1, 2]
        probe = {"inputs": harness.saved({"x": x}), "keep": harness.path(), "ignore": [], "seconds": 600}
        rounds = worker.call("repeat_concurrently", threads=3, rounds=2, **probe)
        assert rounds == [worker.call("repeat", times=3, **probe)] * 2


@pytest.mark.skipif(platform.machine() != "x86_64", reason="TensorRT-RTX wheels are for x86-64")
def test_tensorrt_builds_an_engine(python, shared_cache, tmp_path):
    packages = (STACKS[python][0], "tensorrt-rtx-cu12==1.4.0.76")
    launcher = launcher_for(shared_cache, *packages, backend="tensorrt-rtx", python=python_for(python))
    with Harness(launcher, "tensorrt-rtx", tmp_path) as harness:
        job = harness.job(models.dense(rows="n"), profile={"x": [[1, 256], [8, 256], [64, 256]]})
        assert harness.build(job)["engine_bytes"] > models.WEIGHTS.nbytes
