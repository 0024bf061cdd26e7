import tracemalloc

import numpy as np
import onnx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.prepare.models import dataset, first_batch, normal, write_model
from trtmatrix.config.settings import Function, Tolerance
from trtmatrix.core.errors import InputError
from trtmatrix.worker import tensors


@pytest.fixture
def make(tmp_path):
    def model(shape="N,3", kind="float"):
        text = f"g ({kind}[{shape}] x) => ({kind}[{shape}] y) {{ y = Neg(x) }}"
        return write_model(tmp_path / "m.onnx", text)

    return model


@pytest.fixture
def npz(tmp_path):
    def save(name="in.npz", **arrays):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.savez_compressed(tmp_path / name, **arrays)
        return tmp_path / name

    return save


def real_rows(data, part, name):
    return np.concatenate([tensors.load(getattr(batch, part))[name][: batch.rows] for batch in data.batches])


@settings(
    max_examples=25, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(counts=st.lists(st.integers(1, 7), min_size=1, max_size=4), size=st.integers(1, 5))
def test_rows_keep_their_order_outputs_and_labels(cache, make, tmp_path_factory, counts, size):
    folder, x = tmp_path_factory.mktemp("data"), normal(sum(counts), 3)
    for index, part in enumerate(np.split(x, np.cumsum(counts)[:-1]), 8):
        np.save(folder / f"part{index}.npy", part)
    np.savez(folder / "out.npz", y=-x)
    np.save(folder / "labels.npy", np.arange(len(x)))
    data = dataset(
        cache,
        make("N,C"),
        {"x": (size, 3)},
        inputs=folder,
        expected=folder / "out.npz",
        labels=folder / "labels.npy",
    )
    assert data.smallest == data.largest == {"x": (size, 3)}
    np.testing.assert_array_equal(real_rows(data, "inputs", "x"), x)
    np.testing.assert_array_equal(real_rows(data, "expected", "y"), -x)
    for batch in data.batches:
        np.testing.assert_array_equal(tensors.load(batch.inputs)["x"], x[np.load(batch.labels)])


def test_a_static_batch_splits_and_the_last_is_filled(cache, make, npz):
    x = normal(6, 3)
    data = dataset(cache, make("4,3"), inputs=npz(x=np.asfortranarray(x).astype(">f4")))
    assert [(batch.name, batch.rows) for batch in data.batches] == [("in.npz[0:4]", None), ("in.npz[4:6]", 2)]
    np.testing.assert_array_equal(tensors.load(data.batches[1].inputs)["x"], x[[4, 5, 4, 5]])


def test_without_shapes_each_file_is_a_batch(cache, make, npz, tmp_path):
    npz("d/a.npz", x=normal(2, 5)), npz("d/b.npz", arr_0=normal(7, 3)), npz("d/._a.npz")
    data = dataset(cache, make("N,S"), inputs=tmp_path / "d")
    assert (len(data.batches), data.smallest, data.largest) == (2, {"x": (2, 3)}, {"x": (7, 5)})


def test_companions_are_split_and_inputs_without_rows_are_shared(cache, npz, tmp_path):
    text = "g (float[N,3] x, float[N,3] z, float[3] k) => (float[N,3] y) { s = Add(x, z)  y = Mul(s, k) }"
    path = write_model(tmp_path / "m.onnx", text)
    data = dataset(cache, path, {"x": (2, 3)}, inputs=npz(x=normal(3, 3), z=normal(3, 3), k=normal(3)))
    assert data.smallest == {"x": (2, 3), "z": (2, 3), "k": (3,)}
    with pytest.raises(InputError, match="'x' has 4 rows, but 'z' has 3"):
        dataset(cache, path, inputs=npz(x=normal(4, 3), z=normal(3, 3), k=normal(3)))


def test_onnx_test_data_sets_bring_their_outputs(cache, make, tmp_path):
    for index in 2, 10:
        (folder := tmp_path / "case" / f"test_data_set_{index}").mkdir(parents=True)
        for name, sign in ("input_0.pb", 1), ("output_0.pb", -1):
            onnx.save_tensor(onnx.numpy_helper.from_array(np.full((1, 3), sign * index, "f4")), folder / name)
    data = dataset(cache, make(), inputs=tmp_path / "case")
    assert real_rows(data, "expected", "y")[:, 0].tolist() == [-2, -10]


def test_a_changed_file_gets_a_new_entry(cache, make, npz):
    before = dataset(cache, make(), inputs=npz(x=normal(2, 3)))
    assert dataset(cache, make(), inputs=npz(x=normal(2, 3))) == before
    np.testing.assert_array_equal(
        first_batch(dataset(cache, make(), inputs=npz(x=-normal(2, 3))))["x"], -normal(2, 3)
    )


def test_a_generator_runs_every_time(cache, make, tmp_path):
    (tmp_path / "gen.py").write_text(
        "import numpy as np, level\n"
        "def rows():\n    for i in range(3): yield {'x': np.full(3, level.L + i)}\n"
        "def broken():\n    yield 1 / 0\n"
    )
    for level in 1, 5:
        (tmp_path / "level.py").write_text(f"L = {level}")
        data = dataset(cache, make("2,3"), inputs=Function(python=tmp_path / "gen.py", function="rows"))
        assert real_rows(data, "inputs", "x")[:, 0].tolist() == [level, level + 1, level + 2]
    with pytest.raises(InputError, match="ZeroDivisionError"):
        dataset(cache, make(), inputs=Function(python=tmp_path / "gen.py", function="broken"))


def test_a_generator_may_load_in_child_processes_as_a_data_loader_does(cache, make, tmp_path):
    (tmp_path / "gen.py").write_text(
        "import multiprocessing, numpy as np\n"
        "def rows():\n"
        "    queue = multiprocessing.Queue()\n"
        "    multiprocessing.Process(target=lambda: queue.put(np.full(3, 7))).start()\n"
        "    yield {'x': queue.get()}\n"
    )
    data = dataset(cache, make("1,3"), inputs=Function(python=tmp_path / "gen.py", function="rows"))
    assert real_rows(data, "inputs", "x").tolist() == [[7, 7, 7]]


def test_a_large_archive_is_streamed(cache, make, npz):
    path, inputs = make("N,65536"), npz(x=np.broadcast_to(np.float32(1), (512, 65536)))
    tracemalloc.start()
    data = dataset(cache, path, {"x": (200, 65536)}, inputs=inputs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(data.batches) == 3 and peak < 45 << 20


@pytest.mark.parametrize(
    ("kind", "dtype", "value"), [("float", "float32", 0.1), ("int32", "int32", 7), ("int64", "int64", 3.0)]
)
def test_safe_casts_are_noted(cache, make, npz, kind, dtype, value):
    data = dataset(cache, make(kind=kind), inputs=npz(x=np.full((1, 3), value)))
    assert first_batch(data)["x"].dtype == dtype and "was cast from" in data.notes[0]


@pytest.mark.parametrize(
    ("kind", "value"),
    [("float", 1e300), ("int32", 2**31), ("int64", 0.5), ("uint64", -1), ("float", 2**24 + 1)],
)
def test_lossy_casts_are_refused(cache, make, npz, kind, value):
    with pytest.raises(InputError, match=r"models\.m\.inputs: in\.npz: 'x' .* cannot"):
        dataset(cache, make(kind=kind), inputs=npz(x=np.full((1, 3), value)))


@pytest.mark.parametrize(
    ("shape", "arrays", "cause"),
    [
        ("N,3,8,8", {"x": normal(2, 8, 8, 3)}, "looks like NHWC"),
        ("N,3,8,8", {"x": normal(8, 8, 3)}, "looks like NHWC"),
        ("1,8,8,3", {"x": normal(1, 3, 8, 8)}, "looks like NCHW"),
        ("N,128,128,3", {"x": normal(128, 128, 3, 2)}, "batch axis seems to be last"),
        ("N,3", {"x": normal(2, 4)}, "Axis 1 differs"),
        ("N,3", {"input": normal(2, 3)}, "Should 'input' be named 'x'"),
        ("N,3", {"x": np.array([None])}, "object array"),
        ("N,3", {"x": np.array([["a"] * 3])}, "not real numbers"),
        ("N,3", {"x": normal(0, 3)}, "is empty"),
        ("N,3", {}, "is empty"),
    ],
)
def test_bad_inputs_name_their_cause(cache, make, npz, shape, arrays, cause):
    with pytest.raises(InputError, match=f"models.m.inputs: .*{cause}"):
        dataset(cache, make(shape), inputs=npz(**arrays))


@pytest.mark.parametrize(("name", "cause"), [("in.npy", "truncated"), ("in.npz", "damaged")])
def test_truncated_files(cache, make, tmp_path, name, cause):
    (np.save if name.endswith("y") else np.savez)(tmp_path / name, normal(99, 3))
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:500])
    with pytest.raises(InputError, match=cause):
        dataset(cache, make(), inputs=tmp_path / name)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ({"z": (1, 3)}, "no input 'z'"),
        ({"x": (1, 4)}, "Only dynamic axes"),
        ({"x": (4 * 10**8, 3)}, "limit is 2 GiB"),
    ],
)
def test_bad_shapes(cache, make, shape, cause):
    with pytest.raises(InputError, match=f"models.m.shapes.default: .*{cause}"):
        dataset(cache, make(), shape)


@pytest.mark.parametrize("shape", [None, {"x": (8, 3)}])
@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({}, "is empty"),
        ({"y": normal(0, 3)}, "needs 64"),
        ({"y": normal(1, 3)}, "needs 64"),
        ({"y": normal(3, 64)}, "batch axis seems to be last"),
        ({"logits": normal(64, 3)}, "no array for the output 'y'"),
        ({"y": np.full((64, 3), 1e300)}, "float32 cannot"),
    ],
)
def test_expected_must_cover_every_row(cache, make, npz, shape, arrays, cause):
    with pytest.raises(InputError, match=f"models.m.expected: .*{cause}"):
        dataset(cache, make(), shape, inputs=npz(x=normal(64, 3)), expected=npz("out.npz", **arrays))


def test_rows_are_worked_out_where_outputs_do_not_declare_them(cache, npz, tmp_path):
    text = "g (float[N,3] x) => (float[A,3] y, int64[2,B] z) { y = Concat<axis=0>(x, x)  z = NonZero(x) }"
    path, files = (
        write_model(tmp_path / "m.onnx", text),
        {"inputs": npz(x=normal(4, 3)), "expected": tmp_path / "out.npz"},
    )
    npz("out.npz", y=normal(8, 3))
    with pytest.raises(InputError, match=r"tolerances\.z\.ignore"):
        dataset(cache, path, **files)
    files["tolerances"] = {"z": Tolerance(ignore=True)}
    assert list(tensors.files(dataset(cache, path, **files).batches[0].expected)) == ["y"]
    npz("out.npz", y=normal(1, 3))
    with pytest.raises(InputError, match="needs 8"):
        dataset(cache, path, **files)


@pytest.mark.parametrize(
    "text",
    [
        "7\n0\n12",
        "\ufeffLabel \r\n 7\r\n\r\n0\r\n12\r\n",
        "7, 0, 12\n",
        "7.000000000000000000e+00\n0.000000000000000000e+00\n1.200000000000000000e+01\n",
        'Validation set;\nid;"Class ID"\n0;7,0\n1;0,0\n2;12,0\n;\n',
        "file,label\nC.npy,12\nsub\\a b.npy,7\nb,0\n",
        "b.npy 0\na b.npy 7\nc.npy 12\n",
    ],
)
def test_labels_as_people_save_them(cache, make, tmp_path, text):
    (tmp_path / "d").mkdir()
    for name in "a b", "b", "c":
        np.save(tmp_path / "d" / name, normal(3))
    (tmp_path / "labels.csv").write_bytes(text.encode())
    data = dataset(cache, make("N,C"), {"x": (3, 3)}, inputs=tmp_path / "d", labels=tmp_path / "labels.csv")
    assert np.load(data.batches[0].labels).tolist() == [7, 0, 12]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1\n2", "2 labels"),
        ("cat\ndog\nowl", "not their names"),
        ("1\nx\n3", "line 2"),
        ("file,label\na,N/A\nb,1\nc,2", "line 2"),
        ("0,1\n1,1\n2,0", "several numbers"),
    ],
)
def test_bad_labels(cache, make, npz, tmp_path, text, cause):
    (tmp_path / "labels.txt").write_text(text)
    with pytest.raises(InputError, match=f"models.m.labels: .*{cause}"):
        dataset(cache, make(), inputs=npz(x=normal(3, 3)), labels=tmp_path / "labels.txt")


def test_lines_about_other_files_do_not_disturb_labels(cache, make, tmp_path):
    for name in "cats", "dogs":
        (tmp_path / "d" / name).mkdir(parents=True)
        np.save(tmp_path / "d" / name / "1.npy", normal(3))
    (tmp_path / "labels.csv").write_text("file,label\ndogs/1.npy,2\ncats/1.npy,1\nTotal,3\n")
    data = dataset(cache, make(), {"x": (2, 3)}, inputs=tmp_path / "d", labels=tmp_path / "labels.csv")
    assert np.load(data.batches[0].labels).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [([1, 2, 3], "label 3, but 'y' has 3 classes"), ([0, 0.5, 1], "0.5, for"), ([0, np.nan, 1], "nan, for")],
)
def test_labels_that_no_output_can_match(cache, make, npz, labels, cause):
    files = {"inputs": npz(x=normal(3, 3)), "labels": npz("labels.npz", labels=labels)}
    with pytest.raises(InputError, match=f"models.m.labels: .*{cause}"):
        dataset(cache, make(), **files)
    dataset(cache, make(), metrics=[{"kind": "python", "python": "own.py", "function": "f"}], **files)


def profile(low, high, name="x"):
    return {"profile": {name: {"min": low, "opt": low, "max": high}}}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"tolerances": {"Y": {"max_abs": 0}}}, "tolerances: the model has no output 'Y'. Did you mean `y`"),
        ({"metrics": [{"kind": "cosine", "output": "z"}]}, "metrics: the model has no output 'z'"),
        ({"metrics": [{"kind": "detections", "count": "n"}]}, "metrics: the model has no output 'n'"),
        ({"metrics": [{"kind": "accuracy"}]}, "metrics: accuracy needs `labels`"),
        (profile([1, 3], [8, 3], "X"), "profile: the model has no input 'X'"),
        (profile([1], [8]), r"profile: .* takes \(N, 3\)"),
        (profile([1, 3], [2, 3]), r"profile: .* batches are \(4, 3\)"),
        (profile([5, 3], [8, 3]), r"profile: .* batches are \(4, 3\)"),
    ],
)
def test_settings_that_do_not_suit_the_model(cache, make, npz, settings, cause):
    with pytest.raises(InputError, match=f"models.m.{cause}"):
        dataset(cache, make(), inputs=npz(x=normal(4, 3)), **settings)


def test_a_profile_that_just_holds_the_batches(cache, make, npz):
    assert dataset(cache, make(), inputs=npz(x=normal(4, 3)), **profile([4, 3], [4, 3])).batches


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("x.npy", b"(4, 3), }", b"(4, 3), {"),
        ("x.npy", b"(4, 3)", b"(4,-3)"),
        ("x.npz", b"PK\x01\x02-\x03-\0\0", b"PK\x01\x02-\x03-\0\x01"),  # Now it has a password.
    ],
)
def test_damaged_headers(cache, make, npz, tmp_path, name, right, wrong):
    np.save(tmp_path / "x.npy", normal(4, 3))
    npz("x.npz", x=normal(4, 3))
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes().replace(right, wrong))
    with pytest.raises(InputError, match="is damaged"):
        dataset(cache, make(), inputs=tmp_path / name)


def test_a_file_name_that_is_not_utf_8(cache, make, npz, tmp_path):
    npz("d/caf\udce9.npz", x=normal(4, 3))
    assert dataset(cache, make(), inputs=tmp_path / "d").batches[0].name == "caf\ufffd.npz"


def test_a_single_score_has_two_classes(cache, make, npz):
    inputs = npz(x=normal(3, 1))
    dataset(cache, make("N,1"), inputs=inputs, labels=npz("labels.npz", labels=[0, 1, 1]))
    with pytest.raises(InputError, match="label 2, but 'y' has 2 classes"):
        dataset(cache, make("N,1"), inputs=inputs, labels=npz("labels.npz", labels=[0, 1, 2]))
