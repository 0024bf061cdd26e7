"""The ways in which real installations of TF-TRT fail."""

import ctypes.util
import platform
import subprocess
from pathlib import Path

import pytest

from tests.worker.ort.workers import big, worker_in
from tests.worker.tf.helpers import TINY_CNN, job
from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import FailureError
from trtmatrix.launch.launcher import WORKER_FOLDER
from trtmatrix.launch.provision import provision
from trtmatrix.prepare.tensorflow import TENSORFLOW_REFERENCE

without_tensorrt = pytest.mark.skipif(
    platform.machine() != "x86_64" or bool(ctypes.util.find_library("nvinfer")),
    reason="needs an x86 host without TensorRT of its own",
)


@pytest.fixture(scope="module")
def tensorrt_860(shared_cache, tmp_path_factory):
    environment = Environment(backend="onnxruntime", packages=("tensorrt==8.6.0", "nvidia-cudnn-cu12<9"))
    python = Path(provision(environment, shared_cache, lambda _: None).python)
    libraries = next(python.parents[1].glob("lib/*/site-packages/tensorrt"))
    links = tmp_path_factory.mktemp("links")  # TensorFlow 2.15 looks for these names, and people link them.
    for name in ("libnvinfer", "libnvinfer_plugin"):
        (links / f"{name}.so.8.6.1").symlink_to(libraries / f"{name}.so.8")
    folders = [libraries, links, *libraries.parent.glob("nvidia/*/lib")]
    return {"LD_LIBRARY_PATH": ":".join(map(str, folders))}


def refusal(packages, env, cache, folder):
    """The TensorRT release that `describe` reports, and why `build` refuses."""
    environment = Environment(backend="tensorflow", packages=packages, env=env)  # With the GPUs hidden.
    with worker_in(environment, cache, folder, backend="tftrt") as worker:
        description = worker.call("describe", options={})
        with pytest.raises(FailureError) as raised:
            worker.call("build", job=job(TINY_CNN), folder=folder)
    assert set(description["precisions"]) == {"fp32", "tf32", "fp16", "int8"}
    assert raised.value.failure.cause == "fallback"
    return description["versions"].get("tensorrt"), str(raised.value)


@pytest.mark.parametrize(
    "packages", [TENSORFLOW_REFERENCE.packages, pytest.param(("tensorflow-cpu==2.20.0",), marks=big)]
)
def test_built_without_tensorrt(shared_cache, tmp_path, packages):
    loaded, message = refusal(packages, {}, shared_cache, tmp_path)
    assert loaded is None
    assert "built without TensorRT" in message


@big
@without_tensorrt
def test_no_libnvinfer_where_asking_for_its_version_aborts(shared_cache, tmp_path):
    loaded, message = refusal(("tensorflow==2.13.1",), {}, shared_cache, tmp_path)
    assert loaded is None
    assert "cannot load libnvinfer" in message


@big
@without_tensorrt
def test_no_gpu(shared_cache, tmp_path, tensorrt_860):
    loaded, message = refusal(("tensorflow==2.13.1",), tensorrt_860, shared_cache, tmp_path)
    assert loaded == "8.6.0"
    assert "sees no GPU" in message


@big
@without_tensorrt
def test_an_older_tensorrt_than_it_was_built_for(shared_cache, tmp_path, tensorrt_860):
    loaded, message = refusal(("tensorflow==2.15.1",), tensorrt_860, shared_cache, tmp_path)
    assert loaded == "8.6.0"
    assert "built for TensorRT 8.6.1 but loaded 8.6.0" in message


@big
@without_tensorrt
@pytest.mark.parametrize("release", ["2.13.1", "2.15.1"])
def test_what_lies_around_the_engines(shared_cache, tmp_path, tensorrt_860, release):
    environment = Environment(backend="tensorflow", packages=(f"tensorflow=={release}",))
    python = provision(environment, shared_cache, lambda _: None).python
    env = {**tensorrt_860, "PYTHONPATH": str(WORKER_FOLDER.parent), "CUDA_VISIBLE_DEVICES": ""}
    script = Path(__file__).with_name("convert_without_gpu.py")
    ended = subprocess.run([python, script, TINY_CNN], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr[-3000:]
