"""Real profiles from the CPU. Where a test needs a GPU's placement, it relabels their nodes."""

import dataclasses

import numpy as np
import onnx
import onnx.parser
import pytest

from trtmatrix.worker import tensors
from trtmatrix.worker.backend import FallbackError, Job
from trtmatrix.worker.backends import feeds
from trtmatrix.worker.backends.ort import OnnxRuntime, placement, profiler, providers
from trtmatrix.worker.backends.ort.backend import Session
from trtmatrix.worker.backends.ort.origins import Origins
from trtmatrix.worker.backends.ort.providers import CPU, CUDA, TENSORRT

MODEL = """<ir_version: 8, opset_import: ["": 17]> g (float[n,16] x) => (float[16,m] y) <int64[2] i = {1,0}> {
    [size] s = Shape(x)  [swap] t = Gather(s, i)  [wave] w = Sin(x)  [soft] e = Softmax(w)
    [turn] y = Reshape(e, t) }"""


@pytest.fixture
def job(tmp_path):
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "model.onnx")
    tensors.save(tmp_path / "sample", {"x": np.ones((2, 16), np.float32)})
    profile = {"x": [[1, 16], [2, 16], [4, 16]]}
    return Job(str(tmp_path / "model.onnx"), "fp32", "graph", profile, str(tmp_path / "sample"))


@pytest.fixture
def check(job, tmp_path):
    with profiler.Recording() as recording:
        session = Session(job, tmp_path, recording.prefix)
        session.run(feeds.sample_of(job))
        nodes = recording.nodes(session.runtime)

    def check(provider, **moved):
        placed = [dataclasses.replace(node, provider=moved.get(node.name, provider)) for node in nodes]
        return placement.check(placed, provider, Origins(tmp_path / "model.onnx"))

    return check


def test_shape_arithmetic_on_the_cpu_is_no_fallback(check):
    assert check(CUDA, size=CPU, swap=CPU) == []


def test_real_work_on_the_cpu_fails_and_is_named(check):
    [finding] = check(CUDA, swap=CPU, wave=CPU)
    assert (finding["kind"], finding["severity"], finding["nodes"]) == ("fallback", "fail", ["wave"])


def test_work_that_tensorrt_leaves_to_cuda_is_a_warning(check):
    assert [finding["severity"] for finding in check(TENSORRT, wave=CUDA)] == ["warning"]


def test_a_provider_with_only_shape_arithmetic_does_no_work(check):
    with pytest.raises(FallbackError, match="none of the model's work, which runs on CPU"):
        check(CUDA, wave=CPU, soft=CPU, turn=CPU)


def test_a_real_provider_that_starts_and_takes_no_node(job, tmp_path, monkeypatch):
    idle = "AzureExecutionProvider"
    monkeypatch.setattr(providers, "CUDA", idle)
    monkeypatch.setitem(providers._CHAINS, "cuda", [idle, CPU])
    job.options["provider"] = "cuda"
    with pytest.raises(FallbackError, match=f"{idle} started but does none"):
        OnnxRuntime().build(job, tmp_path)


def test_a_build_sees_both_ends_of_the_profile(job):
    assert [feed["x"].shape for feed in feeds.spanning(job)] == [(1, 16), (4, 16), (2, 16)]


def test_the_tensorrt_provider_gets_the_range_and_no_precision_flag():
    job = Job("m", "fp16", "graph", {"x": [[1, 4], [2, 4], [8, 4]]}, options={"tactic_sources": ["-cudnn"]})
    assert providers.settings(providers.TENSORRT, job) == {"trt_tactic_sources": "-CUDNN"}
    assert providers.shape_range(job)["trt_profile_max_shapes"] == "x:8x4"
