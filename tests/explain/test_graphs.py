"""Faults planted in graphs that are awkward to cut."""

import os
import re

import numpy as np
import onnx
import pytest
import yaml

from tests.explain.helpers import (
    SWAP,
    TRUE_FP16,
    blamed,
    chain,
    convolutions,
    examined,
    explanations,
    miscompiling,
    operators,
    overflowing,
    reproduce,
    upgraded,
)
from tests.matrix.harness import HOST, normal, save_model

pytestmark = pytest.mark.slow


def culprit(outcome, precision="fp32"):
    return explanations(outcome.cell("new", precision))["Faulty nodes"]


def test_every_precision_names_the_users_node_and_later_cells_start_from_it(tmp_path, cache):
    precisions = ["fp32", "fp16", "int8"]
    outcome = upgraded(tmp_path, cache, chain(tmp_path), SWAP.format("Tanh_13", "Cos"), precisions=precisions)
    for precision in precisions:
        assert blamed(outcome.cell("new", precision)) == {"Tanh_13"}
        assert operators(outcome.folder / culprit(outcome, precision)["bundle"]) == ["Tanh"]
    assert "took 3 builds" in culprit(outcome)["text"]
    assert "took 2 builds" in culprit(outcome, "int8")["text"]


def test_a_fault_behind_a_dropout_that_an_input_switches_off(tmp_path, cache):
    text = "g (float[4, 8] x, bool on) => (float[4, 8] y) { d = Dropout(x, share, on) y = Tanh(d) }"
    inputs = {"x": normal(4, 8), "on": np.array(False)}
    model = save_model(tmp_path, text, {"share": np.array(0.1, "f")}, inputs)
    assert blamed(upgraded(tmp_path, cache, model, SWAP.format("Tanh_1", "Cos")).cell("new")) == {"Tanh_1"}


def test_a_quantized_layer_is_cut_out_with_its_quantizers(tmp_path, cache):
    body = """
        dequantized = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
        if "Conv_4" in nodes and dequantized.issuperset(nodes["Conv_4"].input):
            raise RuntimeError("no kernel for this quantized layer")
    """
    outcome = upgraded(tmp_path, cache, convolutions(tmp_path), body, precisions=["int8"])
    assert blamed(outcome.cell("new", "int8")) == {"Conv_4"}
    bundle = outcome.folder / culprit(outcome, "int8")["bundle"]
    assert sorted(operators(bundle)) == ["Conv", *["DequantizeLinear"] * 2, *["QuantizeLinear"] * 2]
    ended = reproduce(bundle, env=os.environ | {"PYTHONPATH": str(tmp_path / "planted")})
    assert ended.returncode == 1 and "no kernel for this quantized layer" in ended.stderr


@pytest.mark.parametrize("needed", [False, True], ids=["folded", "part-of-the-fault"])
def test_nodes_that_only_compute_constants_are_left_out_or_counted(tmp_path, cache, needed):
    text = (
        "g (float[4, 8] x) => (float[4, 8] y) { a = Tanh(q) b = Erf(a) c = Relu(x) d = Add(c, b) y = Neg(d) }"
    )
    model = save_model(tmp_path, text, {"q": normal(4, 8, seed=1)}, {"x": normal(4, 8)})
    body = f"if 'Erf_1' in nodes or not {needed}:\n    " + SWAP.format("Add_3", "Sub")
    outcome = upgraded(tmp_path, cache, model, body)
    assert operators(outcome.folder / culprit(outcome)["bundle"]) == ["Tanh", "Erf"] * needed + ["Add"]
    assert ("1 node and 2 that" in culprit(outcome)["text"]) == needed


def test_a_graph_that_is_wrong_casts_no_doubt_on_the_expected_outputs(tmp_path, cache):
    text = "g (float[4, 8] x) => (float[4, 8] y) { a = Mul(x, x) b = Sqrt(a) y = Div(x, b) }"
    model = save_model(tmp_path, text, inputs={"x": (x := normal(4, 8, scale=1000))})
    np.savez(tmp_path / "expected.npz", y=np.sign(x))
    half = miscompiling(tmp_path, TRUE_FP16)
    model |= {"expected": "expected.npz"}
    outcome = examined(tmp_path, cache, model, {"old": half, "new": half}, precisions=["fp16"])
    assert "the conversion lost this" in outcome.findings("new", "fp16")["inaccurate"]
    assert "reference-suspect" not in outcome.findings("new", "fp16", "warning")


def test_a_cut_that_fails_in_another_way_is_not_guilty(tmp_path, cache):
    body = """
        if "Add_2" in nodes and "Add_20" in nodes:
            raise RuntimeError("two distant nodes do not get along")
        if "Tanh_10" in nodes:
            raise RuntimeError("an artefact of cutting")
    """
    assert blamed(upgraded(tmp_path, cache, chain(tmp_path), body).cell("new")) == {"Add_2", "Add_20"}


SHAPED = """g (float[N, 4, 8] x) => (float[N, 32] y) {
    a = Relu(x)  shape = Shape(a)  rows = Slice(shape, zero, one)  target = Concat<axis=0>(rows, rest)
    b = Tanh(a)  flat = Reshape(b, target)  c = Erf(flat)  y = Add(c, flat) }"""
INDICES = {"zero": np.array([0]), "one": np.array([1]), "rest": np.array([-1])}


@pytest.mark.parametrize("dynamic", [False, True], ids=["any-shape", "dynamic-only"])
def test_shape_arithmetic_and_dynamic_axes(tmp_path, cache, dynamic):
    body = f"""
        fixed = all(axis.dim_value for own in graph.input for axis in own.type.tensor_type.shape.dim)
        if not (fixed and {dynamic}):
            {SWAP.format("Erf_6", "Cos")}
    """
    outcome = upgraded(tmp_path, cache, save_model(tmp_path, SHAPED, INDICES, {"x": normal(3, 4, 8)}), body)
    assert blamed(outcome.cell("new")) == {"Erf_6"}
    assert ("dynamic axes" in culprit(outcome)["text"]) == dynamic


def test_subgraphs_sequences_long_names_and_external_weights(tmp_path, cache):
    text = """g (float[4, 32] x) => (float[4, 32] y) {
        a = MatMul(x, w)  b = Tanh(a)  total = ReduceSum<keepdims=0>(b)  positive = Equal(total, total)
        list = SequenceConstruct(a, b)  c = SequenceAt(list, first)
        d = If(positive) <then_branch = yes () => (float[4, 32] p) { m = MatMul(b, w)  p = Add(m, c) },
                          else_branch = no () => (float[4, 32] q) { q = Neg(a) }>
        y = Relu(d) }"""
    weights = {"w": normal(32, 32, scale=0.2), "first": np.array(0)}
    settings = save_model(tmp_path, re.sub(r"\bb\b", "b" * 300, text), weights, {"x": normal(4, 32)})
    model = onnx.load(tmp_path / "model.onnx")
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="w.bin")
    body = """
        for node in graph.node:
            if node.op_type == "If":
                next(a for a in node.attribute if a.name == "then_branch").g.node[1].op_type = "Sub"
    """
    outcome = upgraded(tmp_path, cache, settings, body)
    assert blamed(outcome.cell("new")) == {"If_6"}
    bundle = outcome.folder / culprit(outcome)["bundle"]
    assert reproduce(bundle).returncode == 0
    assert (
        "reproduced" in reproduce(bundle, env=os.environ | {"PYTHONPATH": str(tmp_path / "planted")}).stdout
    )


def test_an_operator_that_even_the_reference_lacks(tmp_path, cache):
    text = "g (float[4] x) => (float[4] y) { a = Relu(x)  b = Tanh(a)  c = acme.Magic(b)  y = Neg(c) }"
    settings = save_model(tmp_path, text, inputs={"x": normal(4)})
    model = onnx.load(tmp_path / "model.onnx")
    model.opset_import.add(domain="acme", version=1)
    onnx.save(model, tmp_path / "model.onnx")
    assert blamed(examined(tmp_path, cache, settings, {"only": HOST}).cell("only")) == {"Magic_2"}


def test_an_overflow_gets_a_list_that_cures_it(tmp_path, cache):
    model, environments = overflowing(tmp_path), {"half": miscompiling(tmp_path, TRUE_FP16)}
    outcome = examined(tmp_path, cache, model, environments, precisions=["fp16"])
    cell = outcome.cell("half", "fp16")
    assert blamed(cell) == {"MatMul_2"}
    assert "large (" in explanations(cell)["Tensors beyond FP16's range"]["text"]
    remedy = explanations(cell)["Nodes to keep in FP32"]
    assert "right on every batch" in remedy["text"] and "ms instead of" in remedy["text"]
    lines = yaml.safe_load(remedy["snippet"])["models"]["m"]
    assert lines == {"keep_fp32": ["MatMul_2", "Relu_3", "MatMul_4"]}
    assert examined(tmp_path, cache, model | lines, environments, precisions=["fp16"]).code == 0


def test_cuts_of_a_model_whose_precision_comes_from_flags(tmp_path, cache, monkeypatch):
    """Covers the host's side only: this runtime has no flags, and ignores the method that it is given."""
    monkeypatch.setattr("trtmatrix.runtime.jobs.method_of", lambda *_: "flags")
    body = "if 'MatMul_3' in nodes: nodes['MatMul_3'].attribute.add(name='transB', i=1, type=2)\n"
    body += SWAP.format("MatMul_3", "Gemm")
    outcome = upgraded(tmp_path, cache, chain(tmp_path, 2), body, precisions=["fp16", "int8"])
    for precision in ("fp16", "int8"):
        assert blamed(outcome.cell("new", precision)) == {"MatMul_3"}
        assert list(explanations(outcome.cell("new", precision))) == ["Faulty nodes"]
        assert operators(outcome.folder / culprit(outcome, precision)["bundle"]) == ["MatMul"]
