"""Measured limits let healthy rounding through and stop real faults, whatever kind of output it is."""

import numpy as np
import pytest

from tests.matrix.harness import normal

WEIGHTS = {"w": normal(64, 64, seed=1, scale=0.2), "v": normal(64, 200, seed=2, scale=0.5)}
BODY = "a = MatMul(x, w) b = Relu(a) logits = MatMul(b, v)"
K = "k = Constant<value = int64[1] {10}>()"
HEADS = {
    "logits": ("float[R, 200] y", "y = Identity(logits)"),
    "one-number": ("float y", "y = ReduceMean<keepdims = 0>(logits)"),
    "softmax": ("float[R, 200] y", "y = Softmax(logits)"),
    "sigmoid": ("float[R, 200] y", "y = Sigmoid(logits)"),
    "relu": ("float[R, 200] y", "y = Relu(logits)"),
    "floor": ("float[R, 200] y", "y = Floor(logits)"),
    "argmax": ("int64[R] y", "y = ArgMax<axis = 1, keepdims = 0>(logits)"),
    "top-k": ("float[R, 10] s, int64[R, 10] y", f"{K} p = Softmax(logits) s, y = TopK(p, k)"),
    "threshold": ("bool[R, 200] y", "zero = Constant<value = float {0}>() y = Greater(logits, zero)"),
}


def network(model, head, precision, rows=2, batches=1, **more):
    outputs, tail = HEADS[head]
    text = f"g (float[{rows}, 64] x) => ({outputs.replace('R', str(rows))}) {{ {BODY} {tail} }}"
    return model(text, WEIGHTS, {"x": normal(rows * batches, 64, seed=3)}, precision, **more)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("head", HEADS)
def test_healthy_rounding_passes(model, head, precision):
    healthy = network(model, head, precision, batches=60)
    found = [healthy.faults(healthy.converted(index), index) for index in range(60)]
    assert [faults for faults in found if faults] == []


@pytest.mark.parametrize("precision", ["fp32", "tf32", "fp16", "bf16"])
@pytest.mark.parametrize("head", HEADS)
def test_another_samples_result_fails(model, head, precision):
    own = network(model, head, precision, batches=2)
    assert "y" in own.faults(own.truth(1), 0)


def test_a_more_exact_runtime_is_not_blamed_for_the_references_own_approximations(model):
    x = np.linspace(-30, 5, 4096, dtype=np.float32)[None]
    own = model("g (float[1, 4096] x) => (float[1, 4096] y) { s = Sigmoid(x) y = Mul(x, s) }", {}, {"x": x})
    assert not own.faults({"y": (x / (1 + np.exp(-x.astype(np.float64)))).astype(np.float32)})


def test_zeros_that_come_from_cancellation_have_no_relative_error(model):
    x = np.arange(64, dtype=np.float32).reshape(1, 64, 1)
    own = model("g (float[1, 64, 1] x) => (float[1, 64, 2] y) { y = DFT(x) }", {}, {"x": x % 8})
    exact = np.fft.fft(x[..., 0].astype(np.float64) % 8)
    assert not own.faults({"y": np.stack([exact.real, exact.imag], -1).astype(np.float32)})


def test_fp16_arithmetic_fails_an_fp32_cell(model):
    assert network(model, "logits", "fp32").faults(network(model, "logits", "fp16").converted())


def test_limits_follow_the_models_own_sensitivity(model):
    text = """g (float[4, 64] x) => (float[4, 64] y) {{
        a = MatMul(x, w) c = Constant<value = float {{{}}}>() b = Add(a, c) y = Sub(b, c) }}"""
    steady, touchy = (
        model(text.format(offset), {"w": WEIGHTS["w"]}, {"x": normal(4, 64)}, "fp16") for offset in (0, 300)
    )
    assert not touchy.faults(touchy.converted())
    assert steady.faults(touchy.converted())


def test_one_wrong_element_among_many_fails(model):
    own = network(model, "logits", "fp16", rows=512)
    got = own.converted()
    got["y"][300, 7] += 1
    assert own.faults(got)


def test_one_wrong_small_probability_fails(model):
    own = network(model, "softmax", "fp32")
    got = own.truth()
    got["y"][0, np.abs(got["y"][0] - 1e-5).argmin()] *= 3
    assert "beyond what FP32 rounding" in own.faults(got)["y"]


def test_wrong_scores_beside_large_coordinates_fail(model):
    tail = """c = Constant<value = float {100}>() boxes = Mul(a, c) p = Sigmoid(logits)
        y = Concat<axis = 1>(boxes, p)"""
    own = model(
        f"g (float[8, 64] x) => (float[8, 264] y) {{ {BODY} {tail} }}", WEIGHTS, {"x": normal(8, 64)}, "fp16"
    )
    got = own.converted()
    assert not own.faults(got)
    got["y"][:, 64:] *= 0.5
    assert own.faults(got)


def test_tied_indices_may_swap_but_not_repeat_or_point_elsewhere(model):
    text = """g (float[1, 4] x) => (float[1, 2] s, int64[1, 2] y) {
        k = Constant<value = int64[1] {2}>() s, y = TopK(x, k) }"""
    own = model(text, {}, {"x": np.array([[5, 1, 5, 4.9]], np.float32)})

    def faults(*indices):
        return own.faults(own.truth() | {"y": np.array([indices])})

    assert not faults(2, 0)
    assert faults(0, 0)
    assert faults(0, 3)
    assert faults(0, 9)


def detector(model, precision, batches=1):
    text = """g (float[1, 64] x) => (float[N, 4] kept, float[N] confidence) {
        a = MatMul(x, w) b = Relu(a) logits = MatMul(b, v) p = Sigmoid(logits)
        cube = Constant<value = int64[3] {1, 1, 200}>() scores = Reshape(p, cube)
        most = Constant<value = int64[1] {50}>() iou = Constant<value = float[1] {0.5}>()
        least = Constant<value = float[1] {0.9}>() two = Constant<value = int64 {2}>()
        picked = NonMaxSuppression(boxes, scores, most, iou, least) rows = Gather<axis = 1>(picked, two)
        zero = Constant<value = int64[1] {0}>() flat = Squeeze(boxes, zero) own = Squeeze(p, zero)
        kept = Gather(flat, rows) confidence = Gather(own, rows) }"""
    corners = np.random.default_rng(0).uniform(0, 500, (1, 200, 2))
    boxes = np.concatenate([corners, corners + 40], -1).astype(np.float32)
    return model(text, WEIGHTS | {"boxes": boxes}, {"x": normal(batches, 64)}, precision)


def test_detections_match_as_sets(model):
    own = detector(model, "fp32")
    truth = own.truth()
    assert not own.faults({name: array[::-1] for name, array in truth.items()})
    assert own.faults({name: array[1:] for name, array in truth.items()})
    assert own.faults(truth | {"kept": truth["kept"][::-1]})


def test_healthy_fp16_detections_pass(model):
    own = detector(model, "fp16", batches=40)
    assert [faults for index in range(40) if (faults := own.faults(own.converted(index), index))] == []


def test_the_users_tolerance_replaces_the_measured_limits(model):
    loose = network(model, "softmax", "fp32", tolerances={"y": {"rel_l2": 0.2}})
    assert not loose.faults({"y": loose.truth()["y"] * 1.1})
    tight = network(model, "softmax", "fp16", tolerances={"y": {"max_abs": 1e-9}})
    assert tight.faults(tight.converted())


@pytest.mark.parametrize("factor", [0, 1.05])
def test_a_tolerance_with_only_max_abs_names_no_other_limit_or_order(model, factor):
    graph = network(model, "logits", "fp32", tolerances={"y": {"max_abs": 1e-3}})
    text = graph.faults({"y": graph.truth()["y"] * factor})["y"]
    assert text.endswith("(limit 0.001)")
    assert "inf" not in text


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("fill", ["-1e4", "-1e9", "-3.4e38"])
def test_masked_logits_hide_no_fault_beside_them(model, fill, precision):
    tail = f"fill = Constant<value = float {{{fill}}}>() y = Where(mask, fill, logits)"
    text = f"g (float[2, 64] x, bool[2, 200] mask) => (float[2, 200] y) {{ {BODY} {tail} }}"
    mask = normal(2, 200) > 0
    own = model(text, WEIGHTS, {"x": normal(2, 64), "mask": mask}, precision)
    got = own.converted()
    assert not own.faults(got)
    assert own.faults({"y": np.where(mask, got["y"], -got["y"])})


def test_arithmetic_on_shapes_loosens_nothing(model):
    tail = "s = Shape(logits) t = Cast<to = 7>(s) r = Reshape(logits, t) y = Softmax(r)"
    own = model(f"g (float[2, 64] x) => (float[2, 200] y) {{ {BODY} {tail} }}", WEIGHTS, {"x": normal(2, 64)})
    got = own.truth()
    got["y"][0, np.abs(got["y"][0] - 1e-5).argmin()] *= 3
    assert own.faults(got)


def test_weights_stored_in_fp16_do_not_make_an_fp32_cell_fp16(model):
    text = "g (float[4, 64] x) => (float[4, 64] y) { wide = Cast<to = 1>(w) y = MatMul(x, wide) }"
    own = model(text, {"w": WEIGHTS["w"].astype(np.float16)}, {"x": normal(4, 64)})
    assert not own.faults(own.truth())
    assert own.faults({"y": own.truth()["y"] * 1.002})


def best_boxes(model, precision, batches=1):
    tail = f"{K} s, i = TopK(logits, k) boxes = Gather(table, i) masks = Gather(pictures, i)"
    text = f"g (float[2, 64] x) => (float[2, 10, 4] boxes, float[2, 10, 1, 6, 6] masks) {{ {BODY} {tail} }}"
    random = np.random.default_rng(0)
    tables = {"table": random.random((200, 4), "f"), "pictures": random.random((200, 1, 6, 6), "f")}
    return model(text, WEIGHTS | tables, {"x": normal(2 * batches, 64)}, precision)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_ranked_rows_may_swap_with_their_near_ties_and_no_more(model, precision):
    own = best_boxes(model, precision, batches=20)
    assert [faults for index in range(20) if (faults := own.faults(own.converted(index), index))] == []
    truth = own.truth()
    assert own.faults({name: array[:, ::-1] for name, array in truth.items()})
    assert own.faults({name: array[::-1] for name, array in truth.items()})
    assert list(own.faults(truth | {"boxes": truth["boxes"] * 1.2})) == ["boxes"]


def test_a_wrong_scalar_behind_a_choice_is_a_fault(model):
    tail = f"{K} s, i = TopK(logits, k) f = Cast<to = 1>(i) y = ReduceMax<keepdims = 0>(f)"
    own = model(f"g (float[2, 64] x) => (float y) {{ {BODY} {tail} }}", WEIGHTS, {"x": normal(2, 64)})
    assert own.faults({"y": np.array(-5, np.float32)})
