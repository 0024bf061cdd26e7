"""Small ONNX models, each with one thing that a backend can get wrong."""

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper


def model(text, opset=17, **weights):
    """From ONNX's text form. Nodes are named after their operator and place, as in `Relu_1`."""
    parsed = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> graph {text}')
    parsed.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    for index, node in enumerate(parsed.graph.node):
        node.name = f"{node.op_type}_{index}"
    return parsed


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


WEIGHTS = random(256, 256, seed=1) / 16
STEP = np.float32(1 / 32)


def dense(dtype="float", rows=64):
    weights = WEIGHTS.astype(np.float16 if dtype == "float16" else np.float32)
    body = "{ h = MatMul(x, w)  y = Relu(h) }"
    return model(f"({dtype}[{rows},256] x) => ({dtype}[{rows},256] y) {body}", w=weights)


def quantized_dense():
    return model(
        """(float[64,256] x) => (float[64,256] y) {
            xq = QuantizeLinear(x, xs, zero)  xd = DequantizeLinear(xq, xs, zero)
            wq = QuantizeLinear(w, ws, zero)  wd = DequantizeLinear(wq, ws, zero)
            y = MatMul(xd, wd)
        }""",
        w=WEIGHTS,
        xs=np.array(STEP),
        ws=np.array(STEP / 16),
        zero=np.array(0, np.int8),
    )


def bf16_product():
    return model("(bfloat16[4,8] a, bfloat16[4,8] b) => (bfloat16[4,8] y) { y = Mul(a, b) }")


def mixed_types():
    return model(
        """(int64[4] ids, bool[4] keep, float scale, float[4] x)
        => (int64[4] twice, bool[4] drop, float total)
        { twice = Add(ids, ids)  drop = Not(keep)  scaled = Mul(x, scale)
          total = ReduceSum<keepdims=0>(scaled) }"""
    )


def non_zero():
    return model("(float[64] x) => (int64[1,n] where, float[64] y) { where = NonZero(x)  y = Neg(x) }")


def reshape_by_input():
    return model("(float[24] x, int64[2] shape) => (float[a,b] y) { h = Neg(x)  y = Reshape(h, shape) }")


def unknown_operator():
    return model("(float[4] x) => (float[4] y) { h = Relu(x)  y = NoSuchOperator(h) }")
