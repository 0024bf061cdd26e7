"""Whole runs of what only classic TensorRT builds: data-dependent shapes, and INT8 by its own calibrator."""

import numpy as np
import pytest

from tests.gpu import UNDER_TEST
from tests.matrix.harness import normal, run, save_model

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(
        (UNDER_TEST or {}).get("backend") == "tensorrt-rtx", reason="TensorRT-RTX has neither"
    ),
]
ONE_BUILD = {"determinism": {"builds": 1}}


def test_a_detector_with_nms_passes(tmp_path, cache):
    text = """g (float[1, 64] x, float[1, 200, 4] boxes) => (float[N, 4] kept, float[N] confidence) {
        logits = MatMul(x, w)  p = Sigmoid(logits)  scores = Unsqueeze(p, zero)
        picked = NonMaxSuppression(boxes, scores, most, iou, least)  rows = Gather<axis = 1>(picked, two)
        all = Squeeze(boxes, zero)  each = Squeeze(p, zero)
        kept = Gather(all, rows)  confidence = Gather(each, rows) }"""
    weights = {"w": normal(64, 200, seed=1, scale=0.2), "iou": np.float32([0.5]), "least": np.float32([0.9])}
    weights |= {"zero": np.array([0]), "two": np.array(2), "most": np.array([50])}
    corners = np.random.default_rng(0).uniform(0, 500, (4, 200, 2))
    inputs = {"x": normal(4, 64), "boxes": np.concatenate([corners, corners + 40], -1).astype(np.float32)}
    model = save_model(tmp_path, text, weights, inputs)
    outcome = run(tmp_path, cache, model, {"trt": UNDER_TEST}, precisions=["fp16"], **ONE_BUILD)
    assert (outcome.code, outcome.cell("trt", "fp16")["accuracy"]["samples"]) == (0, 4)


def test_int8_by_flags_with_a_range_of_shapes_passes(tmp_path, cache):
    text = "g (float[N, 32, 28, 28] x) => (float[N, 64, 26, 26] y) { a = Conv(x, w)  y = Relu(a) }"
    model = save_model(tmp_path, text, {"w": normal(64, 32, 3, 3, scale=0.06)}, {"x": normal(8, 32, 28, 28)})
    model |= {"calibration": model["inputs"]}
    sides = {"trt": UNDER_TEST | {"method": "flags"}}
    outcome = run(tmp_path, cache, model, sides, precisions=["int8"], **ONE_BUILD)
    cell = outcome.cell("trt", "int8")
    if cell["status"] == "unsupported":
        pytest.skip("this release has no calibrator")
    assert outcome.code == 0
    assert cell["build"]["options"]["calibration"].startswith("entropy")
