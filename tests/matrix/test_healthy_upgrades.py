"""Releases that have no known defect: no alarm."""

from pathlib import Path

import numpy as np
import pytest

from tests.matrix.harness import HOST, normal, release, run, save_model, upgrade
from tests.matrix.resnet import write_resnet


def minilm(folder):
    inputs = Path(__file__).parents[2] / "examples/minilm/inputs.npz"
    return {
        "path": "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx",
        "inputs": str(inputs),
        "metrics": ["cosine"],
    }


@pytest.mark.parametrize("model", [minilm, write_resnet], ids=["minilm", "resnet50"])
def test_healthy_releases_pass_in_every_precision(tmp_path, shared_cache, model):
    environments = {version: release(version) for version in ("1.21.1", "1.32.0")}
    outcome = run(tmp_path, shared_cache, model(tmp_path), environments, precisions=["fp32", "fp16", "int8"])
    assert outcome.code == 0
    assert {cell["status"] for cell in outcome.results["cells"]} == {"ok"}
    assert not [f for cell in outcome.results["cells"] for f in cell["findings"] if f["kind"] == "inaccurate"]


def test_a_scatter_that_adds_runs_in_our_fp16_graph(tmp_path, cache):
    text = """g (float[16, 8] x) => (float[4, 8] y) {
        h = MatMul(x, w) sent = Gather(h, order) y = ScatterND<reduction = "add">(zeros, to, sent) }"""
    weights = {"w": normal(8, 8, seed=1), "zeros": np.zeros((4, 8), "f"), "to": np.arange(16)[:, None] % 4}
    model = save_model(tmp_path, text, weights | {"order": np.arange(16)[::-1]}, {"x": normal(16, 8)})
    assert run(tmp_path, cache, model, {"only": HOST}, precisions=["fp16"]).code == 0


def test_an_output_of_another_type_passes_with_a_warning(tmp_path, cache):
    model = save_model(tmp_path, "g (float[8, 8] x) => (int64[8, 1] y) { y = ArgMax<axis = 1>(x) }")
    outcome = upgrade(tmp_path, cache, model, "return [outputs[0].astype('int32')]")
    assert outcome.code == 0
    assert "is int32, and int64 in old" in outcome.findings("new", severity="warning")["type-changed"]
