"""Whole runs of TF-TRT's real engines, and of its falling back to native TensorFlow."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.gpu import TFTRT
from tests.matrix.harness import normal, run
from trtmatrix.launch.provision import provision
from trtmatrix.prepare.tensorflow import TENSORFLOW_REFERENCE

pytestmark = pytest.mark.gpu("tftrt")
ROW = (16, 16, 32)


@pytest.fixture(scope="module")
def models(shared_cache, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    python = provision(TENSORFLOW_REFERENCE, shared_cache, lambda _: None).python
    script = Path(__file__).parents[1] / "worker/tf/make_depthwise.py"
    subprocess.run([python, script], cwd=folder, env=os.environ | TENSORFLOW_REFERENCE.env, check=True)
    return folder


@pytest.fixture
def run_tftrt(models, shared_cache, tmp_path):
    def run_on(name, batches, precisions, **env):
        (tmp_path / "data").mkdir()
        for number, batch in enumerate(batches):
            np.savez(tmp_path / "data" / f"{number}.npz", **batch)
        model = {"path": str(models / name), "inputs": "data", "calibration": "data"}
        env["TEST_RUN"] = os.urandom(8).hex()  # So that no engine comes from the shared cache.
        sides = {"tf-trt": TFTRT | {"env": TFTRT.get("env", {}) | env}}
        return run(tmp_path, shared_cache, model, sides, precisions=precisions, determinism={"builds": 1})

    return run_on


def test_engines_pass_in_each_precision(run_tftrt):
    precisions = ["fp32", "fp16", "int8"]
    outcome = run_tftrt("depthwise", [{"image": normal(8, *ROW, seed=n)} for n in range(4)], precisions)
    for precision in precisions:
        cell = outcome.cell("tf-trt", precision)
        assert (cell["status"], outcome.findings("tf-trt", precision)) == ("ok", {})
        assert cell["accuracy"]["outputs"][0]["passed"]
        assert cell["build"]["options"]["precision_mode"] == precision.upper()
        assert cell["build"]["engine_bytes"] > 0
        assert "1 TensorRT engine holds" in outcome.findings("tf-trt", precision, "note")["tensorrt-share"]
    assert outcome.code == 0


def test_a_batch_above_the_engines_largest_is_a_fallback(run_tftrt):
    batches = [{"image": normal(8, *ROW, seed=count), "count": np.int32([count])} for count in (2, 8)]
    outcome = run_tftrt("two_stages", batches, ["fp32"])
    assert (outcome.code, outcome.cell("tf-trt")["latency"]) == (1, None)
    assert "did not run" in outcome.findings("tf-trt")["fallback"]
    assert "[[8," in outcome.findings("tf-trt")["fallback"]


def test_a_calibration_that_fails_is_a_fallback(run_tftrt):
    batches = [{"image": normal(8, *ROW)}]
    outcome = run_tftrt("depthwise", batches, ["int8"], TF_TRT_ABORT_CUDA_ENGINE_BUILD="True")
    assert (outcome.code, outcome.cell("tf-trt", "int8")["latency"]) == (1, None)
    assert "Calibration failed" in outcome.findings("tf-trt", "int8")["fallback"]
