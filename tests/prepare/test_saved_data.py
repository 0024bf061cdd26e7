import base64
import io
import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from polygraphy.comparator import RunResults
from polygraphy.constants import LEGACY_TYPE_MARKER
from polygraphy.json import load_json, save_json

from tests.matrix.harness import HOST, run, write_matrix
from tests.prepare.models import first_batch, normal, write_model
from trtmatrix.cli import init
from trtmatrix.config.loading import load_settings
from trtmatrix.core.errors import InputError
from trtmatrix.prepare.materials import Materials
from trtmatrix.worker import tensors

X, IDS = normal(2, 16), np.arange(100, 108).reshape(2, 4)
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


@pytest.mark.parametrize("save", [np.save, np.savez])
@pytest.mark.parametrize("text", [lambda b: b.decode("latin-1"), lambda b: base64.b64encode(b).decode()])
@pytest.mark.parametrize("slash", ["/", "\\/"])
def test_the_older_forms_that_polygraphy_still_reads(staged, save, text, slash):
    save(file := io.BytesIO(), X)
    array = {"array": text(file.getvalue()), "__polygraphy_encoded_ndarray": LEGACY_TYPE_MARKER}
    Path("in.json").write_text(json.dumps([{"x:0": array}]).replace("/", slash))
    assert (first_batch(staged(inputs="in.json"))["x:0"] == load_json("in.json")[0]["x:0"]).all()


def test_of_a_comparison_the_runner_that_was_trusted_counts(staged):
    save_json([{"x:0": X}], "in.json")
    results = RunResults()
    results.add([{"output": X}], runner_name="trt-runner-N0")
    results.add([{"output": -X}], runner_name="onnxrt-runner-N0")
    results.save("out.json")
    assert_negated(staged(inputs=".", expected="."), 1)
    results.add([{"output": X}], runner_name="tf-runner-N0")
    results.save("out.json")
    with pytest.raises(InputError, match="it has onnxrt-runner-N0 and tf-runner-N0"):
        staged(inputs="in.json", expected="out.json")


def test_a_large_array_stays_in_its_file(staged):
    save_json([{"x:0": (x := normal(1 << 20, 16))}], "in.json")
    tracemalloc.start()
    data = staged(inputs="in.json")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * x.nbytes and (first_batch(data)["x:0"] == x).all()


def test_a_folder_that_trtexec_dumped(staged):
    X.astype("f2").tofile("x_0.input.2.16.fp16.raw")
    (-X.astype("f2")).astype("f4").tofile("output.output.2.16.fp32.raw")
    assert_negated(staged(inputs=".", expected="."), 1)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("length", [4, "any"])
def test_raw_integers_of_either_release(staged, dtype, length):
    for name, array in {"a.dat": IDS, "b": IDS * 0, "y.bin": IDS}.items():
        array.astype(dtype).tofile(name)
    settings = {"inputs": {"files": "ids:a.dat,'kinds':b"}, "expected": "y.bin"}
    (batch,) = staged(TOKENS, "b2", shapes={"b2": {"ids": [2, length]}}, **settings).batches
    found = tensors.load(batch.inputs) | tensors.load(batch.expected)
    np.testing.assert_equal(found, {"ids": IDS, "kinds": IDS * 0, "y": IDS})


def test_what_a_raw_file_is_said_to_hold_counts(staged):
    X.astype("f2").tofile("x.bin")
    for dtype, rows in ("fp16", 2), ("fp32", 1):
        data = staged(inputs={"files": {"x:0": {"path": "x.bin", "dtype": dtype}}})
        assert data.largest == {"x:0": (rows, 16)}


@pytest.mark.parametrize(
    ("text", "file", "content", "message"),
    [
        (FLOATS, "x.bin", X.tobytes()[:-4], "has 124 bytes.* a multiple of 64"),
        (FLOATS, "x.bin", X.astype("f8").tobytes(), "seems to hold float64"),
        (FLOATS.replace("[N", "[1"), "x.bin", X[0].astype("f2").tobytes(), "dtype: float16"),
        (FLOATS.replace("16", "C"), "x.bin", X.tobytes(), "does not say its shape"),
        (FLOATS.replace("float[N", "int64[1"), "x.bin", IDS.tobytes(), r"as int64 \(1, 16\) takes 128"),
        (FLOATS, "x.pt", b"PK", "pickle"),
        (FLOATS, "x.json", b'[{"x:0": {"tensor": "UEsDBAAA", "polygraphy_class": "Tensor"}}]', "pickle"),
        (FLOATS, "x.json", b'[{"x:0": {"array": "k05VTVBZAQB2', "ends in the middle"),
        (FLOATS, "x.json", b'{"x:0": [[1, 2]]}', "--save-inputs"),
        (FLOATS, "x.json", b'{"lst": []}', "holds outputs"),
        (FLOATS, "x.json", b'[{"name": "y", "dimensions": "1", "values": [1]}]', "six digits"),
    ],
    ids=lambda _: "",
)
def test_bad_files_are_refused(staged, text, file, content, message):
    Path(file).write_bytes(content)
    with pytest.raises(InputError, match=rf"models\.m\.data\.one\.inputs: .*{message}"):
        staged(text, "one", data={"one": file})


def test_data_for_a_shape_that_does_not_exist_is_refused(staged):
    with pytest.raises(InputError, match="Did you mean `decode`"):
        staged(data={"decod": "."}, shapes={"decode": {}})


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


@pytest.mark.parametrize(
    ("typed", "rows"), [("in.json", [20]), ("'x:0':x.bin", [20]), ("in.npy", [1, 8]), ("few.npy", [2])]
)
def test_init_takes_the_data_in_its_batches_or_as_rows(staged, cache, typed, rows):
    staged()
    save_json([{"x:0": (x := normal(20, 16))}], "in.json")
    x.tofile("x.bin")
    np.save("in.npy", x)
    np.save("few.npy", X)
    init.command("m.onnx", Path("new.yaml"), inputs=typed)
    materials = Materials(load_settings(Path("new.yaml")), cache, print)
    shapes = materials.settings.models["m"].shapes or ["default"]
    assert [materials.dataset("m", shape).batches[0].size for shape in shapes] == rows
    np.save("bad.npy", normal(2, 15))
    with pytest.raises(InputError, match="must be"):
        init.command("m.onnx", Path("bad.yaml"), inputs="bad.npy")
    assert not Path("bad.yaml").exists()


def test_init_takes_the_inputs_of_a_trtexec_line(staged):
    staged(TOKENS)
    IDS.astype("i4").tofile("a")
    init.command(
        trtexec="--onnx=m.onnx --shapes=ids:2x4,kinds:2x4 --loadInputs=ids:a,kinds:a", out=Path("new")
    )
    assert set(load_settings(Path("new")).models["m"].inputs.files) == {"ids", "kinds"}
