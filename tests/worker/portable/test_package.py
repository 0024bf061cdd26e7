import numpy as np
import pytest

from tests.worker.portable import FOLDER, worker

RUNTIMES = {"tensorrt", "tensorflow", "tvm", "tf2onnx", "onnxruntime", "onnx", "cuda", "pycuda"}
MODULES = sorted(
    ".".join(file.relative_to(FOLDER).with_suffix("").parts)
    for file in FOLDER.rglob("*.py")
    if file.name != "__init__.py"
)


@pytest.mark.parametrize("module", MODULES)
def test_each_module_needs_only_numpy_and_its_runtime(module):
    try:
        worker(module)
    except ModuleNotFoundError as error:
        assert error.name.split(".")[0] in RUNTIMES


def test_tensors_keep_their_names_shapes_and_types(tmp_path):
    tensors = worker("tensors")
    given = {
        "/a/b:0": np.arange(6, dtype=np.float16).reshape(2, 3).T,
        "..": np.array(True),
        "größe 100%": np.empty((0, 4), np.int64),
    }
    tensors.save(tmp_path, given)
    loaded = tensors.load(tmp_path)
    assert {name: (array.dtype, array.shape, array.tolist()) for name, array in loaded.items()} == {
        name: (array.dtype, array.shape, array.tolist()) for name, array in given.items()
    }
