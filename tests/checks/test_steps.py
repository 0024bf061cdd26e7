"""Quantizers and other steps excuse the errors that flipped steps give, and no others."""

import numpy as np
import pytest

from tests.checks.test_choices import headed, logits
from tests.checks.test_limits import WEIGHTS, network
from tests.matrix.harness import normal

STEP = np.float32(0.04)
STEPS = {
    "quantizer": "q = QuantizeLinear(a, step, zero) b = DequantizeLinear(q, step, zero)",
    "round": "n = Div(a, step) r = Round(n) b = Mul(r, step)",
}


def stepped(model, step, rows, batches=1, **more):
    text = f"""g (float[{rows}, 64] x) => (float[{rows}, 200] y, float[{rows}, 200] beside) {{
        a = MatMul(x, w) {STEPS[step]} y = MatMul(b, v) beside = MatMul(a, v) }}"""
    weights = WEIGHTS | {"step": np.array(STEP), "zero": np.array(0, np.int8)}
    return model(text, weights, {"x": normal(rows * batches, 64)}, **more)


def in_float64(x):
    a = x.astype("d") @ WEIGHTS["w"]
    b = np.clip(np.round(a / STEP), -128, 127) * STEP
    return {"y": (b @ WEIGHTS["v"]).astype("f"), "beside": (a @ WEIGHTS["v"]).astype("f")}


def test_a_quantizer_loosens_only_what_lies_behind_it(model):
    graph = stepped(model, "quantizer", 8)
    truth = graph.truth()
    assert list(graph.faults(truth | {"beside": truth["beside"] * 1.0005})) == ["beside"]


@pytest.mark.parametrize("size", [7e-3, 5e-4])
@pytest.mark.parametrize("step", STEPS)
def test_an_error_in_most_values_is_no_flipped_step(model, step, size):
    graph = stepped(model, step, 32)
    truth = graph.truth()
    wrong = truth | {"y": truth["y"] + normal(32, 200) * size * truth["y"].std()}
    assert graph.failures([wrong], baseline=[truth])


def test_a_step_that_really_flipped_is_no_fault(model):
    """Of these rows, another order of summing flips a step in a few. Each is a batch."""
    x = normal(100_000, 64, seed=5)
    ours, theirs = np.round(x @ WEIGHTS["w"] / STEP), np.round(x.astype("d") @ WEIGHTS["w"] / STEP)
    rows = x[(ours != theirs).any(1)][:12]
    body = f"a = MatMul(x, w) {STEPS['quantizer']} y = MatMul(b, v)"
    text = f"g (float[1, 64] x) => (float[1, 200] y) {{ {body} }}"
    flipped = 0
    for row in rows[:, None]:
        graph = model(text, WEIGHTS | {"step": np.array(STEP), "zero": np.array(0, np.int8)}, {"x": row})
        got, truth = {"y": in_float64(row)["y"]}, graph.truth()
        flipped += np.abs(got["y"] - truth["y"]).max() > 1e-3
        assert not graph.failures([got], baseline=[truth])
    assert flipped > 3


@pytest.mark.parametrize(("device", "fails"), [("cpu", True), ("gpu", False)])
def test_only_a_gpu_may_be_a_hundred_times_further_off_than_its_baseline(model, device, fails):
    text = """g (float[4, 64] x) => (float[4, 64] y) { a = MatMul(x, w) b = Add(a, c) y = Sub(b, c) }"""
    graph = model(text, {"w": WEIGHTS["w"], "c": np.array(200, "f")}, {"x": normal(4, 64)}, device=device)
    truth = graph.truth()
    assert bool(graph.failures([{"y": truth["y"] * 1.00005}], baseline=[truth])) == fails


@pytest.mark.parametrize("method", ["graph", "flags"])
def test_only_a_cell_that_tensorrt_calibrated_is_told_of_the_other_calibrator(model, method):
    graph = network(model, "logits", "int8", rows=16, device="gpu")
    (message,) = graph.failures([{"y": graph.truth()["y"].clip(-0.1, 0.1)}], method)
    assert ("calibrator: minmax" in message) == (method == "flags")


@pytest.mark.parametrize("device", ["cpu", "gpu"])
class TestInt8:
    def test_a_wrong_scale(self, model, device):
        graph = network(model, "logits", "int8", rows=16, device=device)
        assert "too large" in graph.failures([{"y": graph.converted()["y"] * 1.01}])[0]

    @pytest.mark.parametrize("method", ["graph", "flags"])
    def test_small_probabilities(self, model, device, method):
        graph = network(model, "softmax", "int8", rows=16, device=device)
        y = graph.converted()["y"]
        assert not graph.failures([{"y": y}], method)
        assert graph.failures([{"y": np.where(y < 1e-4, y * 2.7, y)}], method)

    @pytest.mark.parametrize("method", ["graph", "flags"])
    def test_a_boolean_far_from_its_threshold(self, model, device, method):
        graph = network(model, "threshold", "int8", rows=64, device=device)
        got = graph.converted()
        got["y"].flat[logits(normal(64, 64, seed=3)).argmax()] = False
        assert "not near the threshold" in graph.failures([got], method)[0]

    @pytest.mark.parametrize("method", ["graph", "flags"])
    def test_a_score_column_beside_coordinates(self, model, device, method):
        tail = "boxes = Mul(a, size) p = Sigmoid(logits) y = Concat<axis = 1>(boxes, p)"
        x = normal(32, 64)
        graph = headed(model, "float[32, 264] y", tail, x, 32, "int8", device, size=np.array(300, "f"))
        got = graph.converted()
        assert not graph.failures([got], method)
        got["y"][:, 100] *= 0.7
        assert "index 100 of axis 1" in graph.failures([got], method)[0]


@pytest.mark.parametrize(("device", "fails"), [("cpu", True), ("gpu", False)])
def test_only_a_gpu_may_be_far_worse_than_its_baseline_in_one_channel(model, device, fails):
    graph = network(model, "logits", "fp32", rows=64, device=device)
    got = graph.truth()
    got["y"][:, 7] *= 1.00004
    assert bool(graph.failures([got], baseline=[graph.truth()])) == fails
    assert not graph.failures([got], baseline=[got])


def test_a_plain_running_sum_on_a_cpu_is_no_fault_beside_an_exact_baseline(model):
    x, w = normal(4, 16384), normal(16384, 64, seed=1)
    graph = model("g (float[4, 16384] x) => (float[4, 64] y) { y = MatMul(x, w) }", {"w": w}, {"x": x})
    got = {"y": np.cumsum(x[:, :, None] * w, 1)[:, -1]}
    assert not graph.failures([got], baseline=[graph.truth()])
