"""An output that cannot be judged neither passes nor fails, and says what to do."""

import numpy as np
import pytest

from tests.checks.test_limits import BODY, WEIGHTS, K
from tests.matrix.harness import normal

DEAD = {
    "zeros": "y = Mul(logits, zero)",
    "nan": "n = Mul(logits, logits) m = Neg(n) y = Sqrt(m)",
    "empty": "over = Greater(logits, high) at = NonZero(over) i = Transpose(at) y = GatherND(logits, i)",
}
BESIDE = {
    "shape": ("int64[] z", "z = Shape(y)"),
    "count": (
        "int64 z",
        "hit = Greater(logits, high) n1 = Cast<to = 7>(hit) z = ReduceSum<keepdims = 0>(n1)",
    ),
    "logits": ("float[] z", "z = Identity(logits)"),
}


def scaled(outputs, factor):
    return {name: a * np.float32(factor) if a.dtype.kind == "f" else a for name, a in outputs.items()}


@pytest.mark.parametrize("beside", BESIDE)
@pytest.mark.parametrize("dead", DEAD)
def test_an_output_that_could_show_no_fault_is_named(model, dead, beside):
    output, tail = BESIDE[beside]
    text = f"g (float[2, 64] x) => (float[] y, {output}) {{ {BODY} {DEAD[dead]} {tail} }}"
    weights, inputs = WEIGHTS | {"zero": np.array(0, "f"), "high": np.array(99, "f")}, {"x": normal(2, 64)}
    graph = model(text, weights, inputs)
    assert graph.result([graph.truth()]).check.reason.startswith("Output 'y' is")
    waived = model(text, weights, inputs, tolerances={"y": {"ignore": True}})
    assert waived.result([waived.truth()]).check.state == ("made" if beside == "logits" else "missed")


def test_values_too_small_for_the_precision_show_no_fault(model):
    text = f"g (float[2, 64] x) => (float[] y) {{ {BODY} y = Mul(logits, tiny) }}"
    graph = model(text, WEIGHTS | {"tiny": np.array(1e-10, "f")}, {"x": normal(2, 64)}, "fp16")
    assert "too small" in graph.result([scaled(graph.truth(), 1.5)]).check.reason


def wrapping(model, tail="y = Sin(phase)", **more):
    text = f"g (float[2, 64] x) => (float[] y) {{ {BODY} phase = Mul(logits, fast) {tail} }}"
    return model(text, WEIGHTS | {"fast": np.array(1e6, "f")}, {"x": normal(12, 64)}, **more)


def other_phases():
    return [{"y": np.sin(normal(2, 200, seed=seed, scale=100))} for seed in range(6)]


def test_an_output_that_rounding_decides_asks_for_a_metric(model):
    graph = wrapping(model)
    right = [graph.truth(index) for index in range(6)]
    assert graph.result(right).check.state == "made"
    result = graph.result(other_phases())
    assert "too sensitive" in result.check.reason
    assert not result.findings
    assert "largest size" in graph.failures(scaled(each, 1.3) for each in right)[0]
    assert graph.failures(scaled(each, 100) for each in other_phases())
    assert graph.failures(scaled(each, np.nan) for each in other_phases())


def test_the_metric_then_judges_it(model, tmp_path):
    code = "def loudness(got, right, _): return 1 - abs(got['y'].std() / right['y'].std() - 1)"
    (tmp_path / "m.py").write_text(code)
    graph = wrapping(model, metrics=[{"kind": "python", "python": tmp_path / "m.py", "function": "loudness"}])
    result = graph.result(other_phases())
    assert (result.check.state, result.findings) == ("made", [])
    assert "loudness" in graph.failures(scaled(each, 1.5) for each in other_phases())[-1]


def test_a_number_that_is_near_zero_in_one_batch_is_judged_by_the_others(model):
    text = "g (float[1, 64] x) => (float[1] y) { a = MatMul(x, w) y = Sub(a, c) }"
    x, w = normal(8, 64), normal(64, seed=1)
    graph = model(text, {"w": w, "c": x[0] @ w + np.float32(1e-4)}, {"x": x}, "bf16")
    result = graph.result(graph.converted(index) for index in range(8))
    assert (result.check.state, [each for each in result.findings if each.severity == "fail"]) == ("made", [])


@pytest.mark.parametrize(("spread", "precision"), [(1e-4, "fp16"), (1e-7, "fp32"), (0, "fp32")])
def test_an_untrained_detector_that_picks_other_rows_is_not_wrong(model, spread, precision):
    tail = f"{K} n = Mul(logits, spread) p = Sigmoid(n) s, i = TopK(p, k) y = Gather(boxes, i)"
    boxes = np.random.default_rng(0).random((200, 4), "f")
    weights = WEIGHTS | {"boxes": boxes, "spread": np.array(spread / 10, "f")}
    graph = model(
        f"g (float[1, 64] x) => (float[] y) {{ {BODY} {tail} }}", weights, {"x": normal(1, 64)}, precision
    )
    result = graph.result([{"y": boxes[None, 100:110]}])
    assert "which rows it picks" in result.check.reason
    assert not result.findings


def test_a_length_that_rounding_decides_is_no_wrong_shape(model):
    text = """g (float[8] x) => (float[N] y) { total = ReduceSum<keepdims = 0>(x) length = Ceil(total)
        steps = Range(zero, length, one) y = Sin(steps) }"""
    x = np.full(8, 5.0001, "f")
    graph = model(text, {"zero": np.array(0, "f"), "one": np.array(1, "f")}, {"x": x}, "fp16")
    result = graph.result([{"y": graph.truth()["y"][:-1]}])
    assert "changes its length" in result.check.reason
    assert not result.findings


@pytest.mark.parametrize("operator", ["RandomNormalLike", "RandomUniformLike<seed = 1.0>"])
@pytest.mark.parametrize("last", [0, 1e-3], ids=["off", "on-in-one-batch"])
def test_noise_that_is_switched_off_leaves_outputs_to_compare(model, operator, last):
    text = f"""g (float[1, 64] x, float[1] s) => (float[] y) {{ {BODY}
        n = {operator}(logits) m = Mul(n, s) y = Add(logits, m) }}"""
    graph = model(text, WEIGHTS, {"x": normal(3, 64), "s": np.array([0, 0, last], "f")})
    results = [{"y": 1.5 * np.maximum(row @ WEIGHTS["w"], 0) @ WEIGHTS["v"]} for row in normal(3, 1, 64)]
    result = graph.result(results)
    assert "random by design" in result.check.reason if last else result.findings


@pytest.mark.parametrize(
    "noise",
    [
        "u = RandomUniformLike(logits) n = Log(u)",
        "p = Sigmoid(logits) n = Bernoulli(p)",
        "pick = Multinomial(logits) n = Cast<to = 1>(pick)",
    ],
)
@pytest.mark.parametrize(("scale", "state"), [(0, "made"), (1, "missed")])
def test_draws_and_logarithms_of_noise_can_be_switched_off_too(model, noise, scale, state):
    text = f"g (float[2, 64] x, float s) => (float[] y) {{ {BODY} {noise} m = Mul(n, s) y = Add(logits, m) }}"
    graph = model(text, WEIGHTS, {"x": normal(2, 64), "s": np.array(scale, "f")})
    assert graph.result([graph.truth() or {"y": normal(2, 200)}]).check.state == state


def test_a_token_that_noise_seldom_changes_is_random_all_the_same(model):
    text = """g (float[1, 2] x) => (int64[1, 1] y) {
        u = RandomUniformLike(x) a = Log(u) b = Neg(a) c = Log(b) z = Sub(x, c) y = ArgMax<axis = 1>(z) }"""
    graph = model(text, {}, {"x": np.array([[0, 8]], "f")})
    assert "random by design" in graph.result([{"y": np.array([[1]])}]).check.reason


def test_a_random_output_must_still_be_finite(model):
    text = f"g (float[2, 64] x) => (float[] y) {{ {BODY} n = RandomNormalLike(logits) y = Add(logits, n) }}"
    graph, got = model(text, WEIGHTS, {"x": normal(2, 64)}), normal(2, 200)
    assert not graph.failures([{"y": got}])
    assert "NaN or infinite" in graph.failures([{"y": np.where(got < 0, np.nan, got)}])[0]


@pytest.mark.parametrize(
    ("training", "share", "state"), [(False, 0.1, "made"), (True, 0, "made"), (True, 0.1, "missed")]
)
def test_dropout_is_random_only_where_it_is_switched_on(model, training, share, state):
    text = f"g (float[2, 64] x, bool on) => (float[] y) {{ {BODY} y = Dropout(logits, share, on) }}"
    graph = model(
        text, WEIGHTS | {"share": np.array(share, "f")}, {"x": normal(2, 64), "on": np.array(training)}
    )
    assert graph.result([graph.truth() or {"y": normal(2, 200)}]).check.state == state
