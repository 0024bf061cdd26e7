"""A real TensorRT 8.4, as far as it goes without a GPU."""

import platform

import pytest

from tests.worker.ort.workers import big, worker_in
from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import FailureError


@big
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the wheel is for x86-64")
def test_it_installs_with_its_cudnn_and_the_backend_loads(shared_cache, tmp_path):
    environment = Environment(packages=("nvidia-tensorrt==8.4.1.5",), env={"CUDA_VISIBLE_DEVICES": ""})
    with (
        worker_in(environment, shared_cache, tmp_path) as worker,
        pytest.raises(FailureError, match="no usable NVIDIA driver and GPU"),
    ):
        worker.call("describe", options={})
