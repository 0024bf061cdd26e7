import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnx.reference import ReferenceEvaluator

from tests.prepare.models import dataset, first_batch, normal, run, stage, variant, write_model
from tests.worker.trt import models as trt_models
from trtmatrix.core.errors import InputError
from trtmatrix.graph.convert import ConversionError
from trtmatrix.graph.ir_tools import infer_types
from trtmatrix.graph.staging import stage_graph
from trtmatrix.prepare.engines import stage_engine
from trtmatrix.prepare.variants import kept_nodes

RESIDUAL = """g (float[N,8,6,6] x) => (float[N,4] y) {
    c = Conv<pads=[1,1,1,1]>(x, k, b)  s = Add(c, x)  r = Relu(s)  f = Flatten(r)
    y = Gemm<transB=1>(f, w) }"""
WEIGHTS = {"k": normal(8, 8, 3, 3), "b": normal(8), "w": normal(4, 288)}
f32 = np.float32


@pytest.fixture(params=[False, True], ids=["inline", "external"])
def net(tmp_path, request):
    return write_model(tmp_path / "net.onnx", RESIDUAL, opset=11, external=request.param, **WEIGHTS)


def types(graph):
    """The type that each operator gives."""
    onnx.checker.check_model(graph.path, full_check=True)
    model = ir.load(graph.path)
    infer_types(model)
    return {node.op_type: node.outputs[0].dtype.name for node in model.graph.all_nodes()}


def literally(graph, feeds):
    """ONNX Runtime's CPU provider would compute in FP32 and hide an overflow."""
    return ReferenceEvaluator(onnx.load(graph.path)).run(None, feeds)[0]


@pytest.mark.parametrize(
    ("precision", "opset", "limit"), [("fp16", 11, 3e-3), ("bf16", 22, 5e-2), ("int8", 13, 3e-2)]
)
def test_a_variant_keeps_interface_names_and_meaning(cache, net, precision, opset, limit):
    given, made = stage(cache, net).graph, variant(cache, net, precision)
    assert (made.inputs, made.outputs) == (given.inputs, given.outputs)
    model = ir.load(made.path)
    assert {node.name for node in ir.load(given.path).graph} < {node.name for node in model.graph}
    assert model.opset_imports[""] == opset
    assert types(made)["Conv"] == {"fp16": "FLOAT16", "bf16": "BFLOAT16", "int8": "FLOAT"}[precision]
    assert any(made.path.parent.glob("*.data")) == any(given.path.parent.glob("*.data"))
    feeds = first_batch(dataset(cache, net))
    right = run(net, feeds)[0]
    found = literally(made, feeds) if precision == "bf16" else run(made.path, feeds)[0]
    assert 0 < np.linalg.norm(found - right) / np.linalg.norm(right) < limit


def test_int8_has_the_form_that_tensorrt_accepts(cache, net, tmp_path):
    np.savez(tmp_path / "calibration.npz", x=np.full((5, 8, 6, 6), 254, f32))
    graph = ir.load(variant(cache, net, "int8", calibration=tmp_path / "calibration.npz").path).graph
    scales = {}
    for node in (node for node in graph if node.op_type == "QuantizeLinear"):
        scale, zero = (value.const_value.numpy() for value in node.inputs[1:])
        assert zero.dtype == np.int8 and not zero.any() and (scale > 0).all()
        scales[node.inputs[0].name] = scale
    assert {name: scale.shape for name, scale in scales.items()} == {"x": (), "f": (), "k": (8,), "w": (4,)}
    assert scales["x"] == 2
    shortcut = next(node for node in graph if node.op_type == "Add").inputs[1]
    assert shortcut.producer().op_type == "DequantizeLinear"


def test_int8_spares_a_layer_with_outliers(cache, tmp_path):
    text = "g (float[4,256] x) => (float[4,256] y) { a = MatMul(x, v)  b = Mul(a, spike)  y = MatMul(b, w) }"
    spike = np.r_[1e4, np.ones(255)].astype(f32)
    path = write_model(tmp_path / "m.onnx", text, v=normal(256, 256), w=normal(256, 256), spike=spike)
    graph = ir.load(variant(cache, path, "int8").path).graph
    assert {node.inputs[0].name for node in graph if node.op_type == "QuantizeLinear"} == {"x", "v"}


def test_keep_fp32(cache, net):
    found = types(variant(cache, net, "fp16", keep_fp32=("Add_1",)))
    assert (found["Conv"], found["Add"], found["Relu"]) == ("FLOAT16", "FLOAT", "FLOAT16")
    with pytest.raises(InputError, match=r"keep_fp32: .*Did you mean 'Add_1'"):
        variant(cache, net, "fp16", keep_fp32=("add_1",))


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("fill", [np.finfo(f32).min, -1e9])
def test_masks_stay_valid_even_for_an_empty_row(cache, tmp_path, precision, fill):
    text = """g (float[2,3] x, int64[2,3] mask) => (float[2,3] y) {
        m = Cast<to=1>(mask)  off = Sub(one, m)  bias = Mul(off, fill)  s = Add(x, bias)  y = Softmax(s) }"""
    made = variant(cache, write_model(tmp_path / "m.onnx", text, one=f32(1), fill=f32(fill)), precision)
    found = literally(made, {"x": np.full((2, 3), -50, f32), "mask": np.array([[1, 1, 0], [0, 0, 0]])})
    assert types(made)["Softmax"] != "FLOAT"
    np.testing.assert_allclose(found, [[0.5, 0.5, 0], [1 / 3] * 3], atol=1e-2)


@pytest.mark.parametrize(
    ("body", "weights"),
    [
        ("a = Mul(x, big)  b = Relu(a)  c = Div(b, big)  y = Tanh(c)", {"big": f32(1e6)}),
        ("a = Tanh(x)  y = MatMul(a, big)", {"big": np.array([[1e6, 1], [-3e7, 2]], f32)}),
        ("a = Tanh(x)  y = Add(a, low)", {"low": f32(-1e9)}),
        ("a = Tanh(x)  y = Mul(a, tiny)", {"tiny": f32(1e-9)}),
        ("a = Relu(x)  b = Add(a, eps)  y = Div(a, b)", {"eps": f32(1e-12)}),
        ("y = Clip(x, low, high)", {"low": f32(0), "high": np.finfo(f32).max}),
    ],
)
def test_constants_beyond_fp16_keep_their_meaning(cache, tmp_path, body, weights):
    path = write_model(tmp_path / "m.onnx", f"g (float[1,2] x) => (float[1,2] y) {{ {body} }}", **weights)
    made, feeds = variant(cache, path, "fp16"), {"x": np.array([[0.75, -2]], f32)}
    assert "FLOAT16" in types(made).values()
    np.testing.assert_allclose(literally(made, feeds), run(path, feeds)[0], rtol=3e-3)


def test_sizes_and_scales_stay_exact(cache, tmp_path):
    text = """g (float[1,1,W] x) => (float[1,1,V] y, float[1,1,U] z) {
        r = Relu(x)  s = Shape(r)  f = Cast<to=1>(s)  g = Mul(f, scales)  sizes = Cast<to=7>(g)
        y = Resize(r, , , sizes)  z = Resize(r, , scales) }"""
    made = variant(cache, write_model(tmp_path / "m.onnx", text, scales=np.array([1, 1, 1.1], f32)), "fp16")
    assert (types(made)["Mul"], types(made)["Resize"]) == ("FLOAT", "FLOAT16")
    assert [out.shape[2] for out in run(made.path, {"x": normal(1, 1, 30011)})] == [33012, 33012]


def test_branches_are_converted_and_plugins_are_not(cache, tmp_path):
    text = """g (float[2] x, bool c) => (float[2] y) { a = Relu(x)
        b = If<then_branch = t () => (float[2] p) { p = Tanh(a) },
               else_branch = e () => (float[2] q) { q = Neg(a) }>(c)
        y = acme.Plugin(a, b) }"""
    found = types(variant(cache, write_model(tmp_path / "m.onnx", text), "fp16"))
    assert (found["Tanh"], found["If"], found["Plugin"]) == ("FLOAT16", "FLOAT", "FLOAT")


def test_a_converted_model_passes_through(cache, net):
    for precision in "fp16", "int8":
        converted = variant(cache, net, precision).path
        for _ in range(2):
            assert variant(cache, converted, precision) == stage(cache, converted).graph


def test_what_cannot_be_made(cache, tmp_path):
    path = write_model(tmp_path / "m.onnx", "g (float[2] x) => (float[2] y) { y = Relu(x) }")
    for precision, cause in ("int8", "no Conv"), ("fp8", "files.fp8"):
        with pytest.raises(ConversionError, match=cause):
            variant(cache, path, precision)


def test_the_users_own_file(cache, tmp_path):
    def make(name, kind="float", output="y"):
        return write_model(
            tmp_path / name, f"g ({kind}[2] x) => ({kind}[2] {output}) {{ {output} = Abs(x) }}"
        )

    path = write_model(tmp_path / "m.onnx", "g (float[2] x) => (float[2] y) { y = Relu(x) }")
    assert variant(cache, path, "fp8", files={"fp8": str(make("a"))}) == stage(cache, tmp_path / "a").graph
    with pytest.raises(InputError, match=r"files\.fp8: its outputs are z"):
        variant(cache, path, "fp8", files={"fp8": str(make("b", output="z"))})
    with pytest.raises(InputError, match="keep_io_types"):
        variant(cache, path, "fp16", files={"fp16": str(make("c", "double"))})


def test_kept_nodes_by_name_type_and_pattern(cache, tmp_path):
    onnx.save(trt_models.mixed_types(), tmp_path / "m.onnx")
    graph = stage_graph(tmp_path / "m.onnx", cache)
    assert kept_nodes("m", ["Add_0", "Mul", "Red*_3"], graph, cache) == ["Add_0", "Mul_2", "ReduceSum_3"]


def test_an_engine_loses_its_header_and_another_file_is_refused(cache, tmp_path):
    file, plan = tmp_path / "m.engine", b"ftrt" + bytes(99)
    file.write_bytes(b'\x0c\0\0\0{"dla": "1"}' + plan)
    staged, core = stage_engine(file, cache)
    assert (staged.read_bytes(), core) == (plan, 1)
    file.write_bytes(bytes(99))
    with pytest.raises(InputError, match="no TensorRT engine"):
        stage_engine(file, cache)
