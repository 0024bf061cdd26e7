import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.matrix.harness import HOST, run, write_matrix
from tests.prepare.models import normal, write_model
from trtmatrix.config.loading import load_settings
from trtmatrix.prepare.materials import Materials
from trtmatrix.worker import tensors

IDS = np.arange(100, 108).reshape(2, 4)
FLOATS = 'g (float[N, 16] "x:0") => (float[N, 16] output) { output = Neg("x:0") }'
TOKENS = "g (int64[N, S] ids, int64[N, S] kinds) => (int64[N, S] y) { y = Add(ids, kinds) }"


@pytest.fixture
def staged(tmp_path, cache, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRTMATRIX_CACHE", str(cache.root))

    def stage(text=FLOATS, shape="default", **settings):
        write_model(tmp_path / "m.onnx", text)
        write_matrix(tmp_path, {"path": "m.onnx", **settings}, {"only": HOST})
        return Materials(load_settings(tmp_path / "matrix.yaml"), cache, print).dataset("m", shape)

    return stage


def assert_negated(data, count):
    assert len(data.batches) == count
    for batch in data.batches:
        assert (-tensors.load(batch.inputs)["x:0"] == tensors.load(batch.expected)["output"]).all()


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".json", ""])
def test_all_that_polygraphy_run_saves(staged, suffix):
    staged()
    saving = f"--save-inputs in{suffix} --save-outputs out{suffix} --save-input-blob blob"
    command = f"run m.onnx --onnxrt --iterations 3 --input-shapes x:0:[2,16] {saving}"
    subprocess.run([Path(sys.executable).with_name("polygraphy"), *command.split()], check=True)
    for inputs in (f"in{suffix}", "blob"):
        assert_negated(staged(inputs=inputs, expected=f"out{suffix}"), 3)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("length", [4, "any"])
def test_raw_integers_of_either_release(staged, dtype, length):
    for name, array in {"a.dat": IDS, "b": IDS * 0, "y.bin": IDS}.items():
        array.astype(dtype).tofile(name)
    settings = {"inputs": {"files": "ids:a.dat,'kinds':b"}, "expected": "y.bin"}
    (batch,) = staged(TOKENS, "b2", shapes={"b2": {"ids": [2, length]}}, **settings).batches
    found = tensors.load(batch.inputs) | tensors.load(batch.expected)
    np.testing.assert_equal(found, {"ids": IDS, "kinds": IDS * 0, "y": IDS})


@pytest.mark.slow
def test_prefill_and_decode_are_each_judged_on_their_data(tmp_path, cache):
    text = "g (float[1, S, 8] x, float[1, P, 8] past) => (float[1, T, 8] y) { y = Concat<axis=1>(past, x) }"
    write_model(tmp_path / "m.onnx", text)
    data = {}
    for shape, new, past, sign in ("prefill", 5, 0, 1), ("decode", 1, 5, -1):
        (folder := tmp_path / shape).mkdir()
        whole = normal(1, past + new, 8)
        for name, array in {"past": whole[:, :past], "x": whole[:, past:], "y": sign * whole}.items():
            array.tofile(folder / f"{name}.bin")
        data[shape] = {"inputs": shape, "expected": shape}
    cells = run(tmp_path, cache, {"path": "m.onnx", "data": data}, {"only": HOST}).results["cells"]
    wrong = {cell["shape"]: not cell["accuracy"]["outputs"][0]["passed"] for cell in cells}
    assert wrong == {"prefill": False, "decode": True}
