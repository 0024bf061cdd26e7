"""The real GPU package, on a host without a driver or CUDA."""

import ctypes.util
from pathlib import Path

import pytest

from tests.worker.ort.workers import big, worker_in
from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import FailureError


@big
@pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="this host has an NVIDIA driver")
@pytest.mark.parametrize(
    ("release", "cause"),
    [("1.15.1", "check that its CUDA libraries"), ("1.32.0", r"lib\w+\.so.*cannot open")],
)
@pytest.mark.parametrize("provider", ["cuda", "tensorrt"])
def test_no_driver_is_the_hosts_fault_and_a_missing_library_is_named(
    shared_cache, tmp_path, release, cause, provider
):
    environment = Environment(backend="onnxruntime", packages=(f"onnxruntime-gpu=={release}",))
    model = Path(__file__).parents[2] / "cases/avgpool-ceil-mode/model.onnx"
    job = {"model": model, "precision": "fp32", "method": "graph", "options": {"provider": provider}}
    with worker_in(environment, shared_cache, tmp_path) as worker:
        with pytest.raises(FailureError, match="NVIDIA driver") as raised:
            worker.call("describe", options=job["options"])
        assert raised.value.failure.cause == "unavailable"

        with pytest.raises(FailureError, match=f"did not start.*{cause}") as raised:
            worker.call("load", job=job, folder=tmp_path)
        assert raised.value.failure.cause == ("unavailable" if "cannot open" in cause else "fallback")
