import numpy as np
import onnx
import pytest

from tests.prepare.models import dataset, first_batch, normal, run, write_model
from trtmatrix.core.errors import InputError

ENCODER = """g (int64[B,S] a, int64[B,S] b) => (float[B,S,4] y) {
    ids = Add(a, two)  e = Gather(table, ids)
    m = Cast<to=9>(b)  u = Unsqueeze(m, two_axis)  y = Where(u, e, zero) }"""


@pytest.fixture
def encoder(tmp_path):
    weights = {"table": normal(1000, 4), "two": np.int64(2), "two_axis": np.array([2]), "zero": np.float32(0)}
    return write_model(tmp_path / "m.onnx", ENCODER, **weights)


def test_ids_span_the_table_and_masks_are_masks(cache, encoder):
    data = dataset(cache, encoder, {"a": (4, 25)})
    feeds = first_batch(data)
    assert data.synthetic and "synthetic (seed 0)" in data.notes[0]
    assert np.histogram(feeds["a"], 10, (0, 998))[0].min() >= 9 and feeds["a"].max() == 997
    assert feeds["b"][0].all() and not feeds["b"].all() and (np.diff(feeds["b"]) <= 0).all()
    assert run(encoder, feeds)[0].shape == (4, 25, 4)


def test_the_seed_decides(cache, encoder, tmp_path):
    first = first_batch(dataset(cache, encoder))["a"]
    assert first.shape == (2, 32) and (first[0] != first[1]).any()
    assert (first_batch(dataset(type(cache)(tmp_path / "other"), encoder))["a"] == first).all()
    assert (first_batch(dataset(cache, encoder, seed=1))["a"] != first).any()


@pytest.mark.parametrize(
    "text",
    [
        "g (float[5,3,2] x, int64[3] n) => (float[5,3,2] y) { y = ReverseSequence(x, n) }",
        "g (float[2,3] x, int64[1] k) => (float[2,K] y, int64[2,K] i) { y, i = TopK(x, k) }",
        "g (float[2,3,4] x, int64[2] s) => (float[A,B] y) { y = Reshape(x, s) }",
        "g (float[N,3,H,W] x, float[4] s) => (float[A,B,C,D] y) { y = Resize(x, , s) }",
        "g (float[3,9] x, int64[6,2] i) => (float[6] y) { y = GatherND(x, i) }",
        "g (float[N,9] x) => (float[N,9] y) { y = Log(x) }",
        "g (int32[99] a, int32[99] b) => (int32[99] y) { y = Div(a, b) }",
        "g (float[2,3,4] x, int64[2] a) => (float[A,B,C] y) { y = ReduceSum(x, a) }",
        "g (float x, bool c) => (float y) { y = Where(c, x, x) }",
    ],
)
def test_values_are_valid_for_their_use(cache, tmp_path, text):
    path = write_model(tmp_path / "m.onnx", text)
    found = run(path, first_batch(dataset(cache, path)))[0]
    assert found.size and np.isfinite(found).all()


def test_expected_needs_inputs(cache, encoder, tmp_path):
    with pytest.raises(InputError, match="expected needs the inputs"):
        dataset(cache, encoder, expected=tmp_path / "out.npz")


def test_a_single_row_has_padding_too(cache, encoder):
    mask = first_batch(dataset(cache, encoder, {"a": (1, 16)}))["b"]
    assert mask.tolist() == [[1] * 12 + [0] * 4]


def test_ids_span_a_table_that_a_local_function_reads(cache, tmp_path):
    text = """<ir_version: 8, opset_import: ["": 17, "own": 1]>
        g (int64[2,8] a) => (float[2,8,4] y) { y = own.Embed(table, a) }
        <domain: "own", opset_import: ["": 17]> Embed (t, i) => (e) { e = Gather(t, i) }"""
    model = onnx.parser.parse_model(text)
    model.graph.initializer.append(onnx.numpy_helper.from_array(normal(1000, 4), "table"))
    onnx.save(model, tmp_path / "m.onnx")
    assert first_batch(dataset(cache, tmp_path / "m.onnx"))["a"].max() == 999
