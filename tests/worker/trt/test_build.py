"""Real parsing and building. TensorRT-RTX needs no GPU for either."""

import platform

import numpy as np
import pytest

from tests.worker.environments import launcher_for
from tests.worker.trt import models
from tests.worker.trt.harness import Harness
from trtmatrix.core.errors import FailureError

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="TensorRT-RTX wheels are for x86-64")


@pytest.fixture(scope="module", params=["1.4.0.76", "1.6.1.120"])
def launcher(request, shared_cache):
    return launcher_for(shared_cache, f"tensorrt-rtx-cu13=={request.param}", backend="tensorrt-rtx")


@pytest.fixture
def rtx(launcher, tmp_path):
    with Harness(launcher, "tensorrt-rtx", tmp_path) as harness:
        yield harness


def refusal(rtx, job):
    with pytest.raises(FailureError) as raised:
        rtx.build(job)
    assert raised.value.failure.cause in ("error", "unsupported", "unavailable")
    return raised.value.failure.cause, str(raised.value)


def test_builds_every_kind_of_model(rtx):
    shape = rtx.saved({"x": models.random(24), "shape": np.array([4, 6])})
    worker = rtx.worker()
    for job in (
        rtx.job(models.dense("float16"), "fp16"),
        rtx.job(models.dense(rows="n"), profile={"x": [[0, 256], [8, 256], [64, 256]]}),
        rtx.job(models.bf16_product(), "bf16"),
        rtx.job(models.mixed_types()),
        rtx.job(models.reshape_by_input(), sample=shape),
    ):
        folder = rtx.path()
        built = worker.call("build", job=job, folder=folder)
        assert built["engine_bytes"] == (folder / "engine.plan").stat().st_size > 0


def test_reports_the_settings_in_effect_and_the_line_that_builds_the_same(rtx):
    options = {"workspace": 1 << 28, "optimization_level": 1, "max_aux_streams": 0, "sparsity": True}
    options["tactic_sources"] = ["-jit_convolutions"]
    profiles = [{"x": [[rows, 256]] * 3} for rows in (1, 8)]
    job = rtx.job(models.dense(rows="n"), "tf32", options=options, profile=profiles[0], profiles=profiles)
    assert rtx.worker().call("build", job=job, folder=rtx.folder)["options"] == {
        "typing": "strong",
        "workspace": str(1 << 28),
        "optimization_level": "1",
        "max_aux_streams": "0",
        "tactic_sources": "-jit_convolutions",
        "flags": "SPARSE_WEIGHTS TF32",
    }
    line = set((rtx.folder / "trtexec.sh").read_text().split())
    assert line > {"--profile=1", "--maxShapes=x:8x256", "--memPoolSize=workspace:256"}


def test_a_parser_error_names_the_node(rtx):
    kind, message = refusal(rtx, rtx.job(models.unknown_operator()))
    assert kind == "error"
    assert "node NoSuchOperator_1 (NoSuchOperator)" in message


def test_a_builder_error_is_in_tensorrts_words(rtx):
    model = models.model("(float[n] x) => (float[4] y) { y = Add(x, w) }", w=models.random(4))
    kind, message = refusal(rtx, rtx.job(model, profile={"x": [[3], [3], [3]]}))
    assert kind == "error"
    assert "does not build" in message
    assert "Add_0" in message


def test_what_the_release_lacks_is_unsupported(rtx):
    assert refusal(rtx, rtx.job(models.dense(), "fp16", "flags"))[0] == "unsupported"
    kind, message = refusal(rtx, rtx.job(models.dense(), "fp16", options={"dla_core": 0}))
    assert (kind, "0 DLA cores" in message) == ("unsupported", True)


def test_a_plugin_library_that_does_not_load_is_named(rtx):
    _, message = refusal(rtx, rtx.job(models.dense(), options={"plugins": [str(rtx.folder / "libgone.so")]}))
    assert "libgone.so does not load" in message


def test_a_timing_cache_is_never_written(rtx):
    cache = rtx.path(".cache")
    cache.write_bytes(b"")
    built = rtx.build(rtx.job(models.dense(), options={"timing_cache": cache}))
    assert built["options"]["timing_cache"] == cache.name
    assert cache.read_bytes() == b""


def test_no_gpu_is_the_hosts_fault(rtx):
    with pytest.raises(FailureError, match="no usable NVIDIA driver and GPU") as raised:
        rtx.worker({"CUDA_VISIBLE_DEVICES": ""}).call("describe", options={})
    assert raised.value.failure.cause == "unavailable"
