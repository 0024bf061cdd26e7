"""The check must pass on the backend as it is, and fail on each way of getting a name wrong."""

import platform
import shutil

import pytest

from tests.worker.api.check import problems
from trtmatrix.launch.launcher import WORKER_FOLDER

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="these wheels are for x86-64")

EIGHT, ELEVEN = "tensorrt-bindings==8.6.1", "tensorrt-cu12-bindings==11.0.0.114"

MISTAKES = {
    EIGHT: [
        ("tensor_api.py", "execute_async_v3", "execute_async_v4", "execute_async_v4"),
        ("builder/options.py", "config.DLA_core", "config.dla_core", "dla_core"),
        ("builder/timing_cache.py", "ignore_mismatch=", "ignore_mismatches=", "ignore_mismatches"),
        ("tensor_api.py", "def notify_shape", "def notify_shapes", "notify_shapes"),
        ("builder/weak_typing.py", "layer.set_output_type", "layer.set_output_dtype", "set_output_dtype"),
        ("engine.py", "if release.memory_size_v2:", "if release.plugin_loader:", "device_memory_size_v2"),
    ],
    f"{EIGHT} as 8.0": [
        ("binding_api.py", "context.set_shape_input", "context.set_shape_values", "set_shape_values"),
        ("binding_api.py", "(self._addresses, stream.handle)", "(stream.handle)", "execute_async_v2"),
        ("builder/options.py", "config.max_workspace_size", "config.workspace_size", "workspace_size"),
    ],
    ELEVEN: [
        ("builder/build.py", "trt.BuilderFlag.TF32", "trt.BuilderFlag.FP16", "FP16"),
        ("builder/build.py", "if release.strong_typing:", "if release.rtx:", "EXPLICIT_BATCH"),
        ("builder/build.py", "if release.precision_flags and not", "if not", "IInt8EntropyCalibrator2"),
    ],
}


@pytest.mark.parametrize("wheel", MISTAKES)
def test_the_backend_passes(wheel, shared_cache):
    assert problems(wheel, shared_cache) == []


@pytest.mark.parametrize("wheel", MISTAKES)
def test_wrong_names_fail(wheel, shared_cache, tmp_path):
    worker = shutil.copytree(WORKER_FOLDER, tmp_path / "worker")
    for name, right, wrong, _ in MISTAKES[wheel]:
        source = worker / "backends/trt" / name
        source.write_text(source.read_text().replace(right, wrong))
    found = "\n".join(problems(wheel, shared_cache, worker))
    assert [blamed for *_, blamed in MISTAKES[wheel] if blamed not in found] == []
