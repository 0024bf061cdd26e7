"""Where rounding is loud, a fault still shows: between outputs, against the baseline, or in the spread."""

import numpy as np
import pytest

from tests.checks.test_choices import headed
from tests.checks.test_limits import BODY, WEIGHTS, K
from tests.checks.test_undecided import scaled
from tests.matrix.harness import normal

# Adding and removing `c` makes the scores as noisy as a deep network's.
NOISY = "up = Add(logits, c) down = Sub(up, c) scores = Add(down, bias)"
UNUSED = 7


def classifier(model, precision, c, tail="p = Softmax(scores)", outputs="float[24, 200] p"):
    bias = np.where(np.arange(200) == UNUSED, -22, 0).astype("f")
    x, outputs = normal(24, 64) / 4, f"float[24, 200] scores, {outputs}"
    return headed(model, outputs, f"{NOISY} {tail}", x, 24, precision, "gpu", c=np.float32(c), bias=bias)


@pytest.mark.parametrize(
    ("precision", "factor"), [("fp32", 1.01), ("tf32", 1.01), ("fp16", 2), ("bf16", 9), ("int8", 2)]
)
def test_the_smallest_probabilities_follow_from_the_cells_scores(model, precision, factor):
    graph = classifier(model, precision, 30)
    got = graph.converted()
    assert not graph.failures([got])
    powers = np.exp(got["scores"])
    got["p"] = powers / powers.sum(1, keepdims=True)  # As in a kernel that computes in FP32.
    assert got["p"][:, UNUSED].max() < 1e-10
    assert not graph.failures([got])
    got["p"][:, UNUSED] *= factor
    assert "the softmax of the cell's 'scores'" in graph.failures([got])[0]


@pytest.mark.parametrize(("precision", "smallest"), [("fp32", 1e-12), ("fp16", 6e-8)])
def test_only_a_narrow_type_may_clamp_or_flush_its_smallest_probabilities(model, precision, smallest):
    graph = classifier(model, precision, 30)
    for value in (0, smallest):
        got = graph.converted()
        got["p"][:, UNUSED] = value
        assert bool(graph.failures([got])) == (precision == "fp32")


@pytest.mark.parametrize(
    "tail",
    [
        "i = ArgMax<axis = 1>(scores)",
        "i = ArgMin<axis = 1>(scores)",
        "k = Constant<value = int64[1] {1}>() s, i = TopK<largest = 0>(scores, k)",
    ],
)
def test_a_label_follows_from_the_cells_scores_however_near_the_references_are(model, tail):
    x, outputs = normal(24, 64) / 4, "float[24, 200] scores, int64[24, 1] i"
    body = f"up = Add(logits, c) scores = Sub(up, c) {tail}"
    graph = headed(model, outputs, body, x, 24, "bf16", "gpu", c=np.float32(20))
    got = graph.converted()
    assert (got["i"] != graph.truth()["i"]).any()
    assert not graph.failures([got])
    ranked = np.sort(got["scores"] * (1 if "Max" in tail else -1))
    row = np.flatnonzero(np.isclose(ranked[:, -1] - ranked[:, -2], 0.125))[0]
    got["i"][row] = np.abs(got["scores"][row] - ranked[row, -2] * (1 if "Max" in tail else -1)).argmin()
    assert "points past the best of the cell's 'scores' in 1 of 24" in graph.failures([got])[0]


def test_scores_may_be_ranked_before_they_are_rounded(model):
    graph = classifier(model, "bf16", 0, f"{K} s, i = TopK(scores, k)", "int64[24, 10] i")
    got = graph.converted()
    assert (got["i"] != graph.truth()["i"]).any()
    assert not graph.failures([graph.truth() | {"i": got["i"]}])


@pytest.mark.parametrize("part", [np.s_[5], np.s_[:, 9]], ids=["row", "channel"])
def test_a_part_that_is_the_baselines_times_a_factor_fails(model, part):
    tail = "up = Add(logits, c) y = Sub(up, c)"
    graph = headed(model, "float[24, 200] y", tail, normal(24, 64), 24, "fp16", "gpu", c=np.float32(100))
    before, got = graph.converted(), graph.converted()
    got["y"][part] *= 1.021
    assert not graph.failures([got])
    assert "1.021 times the baseline's in some values" in graph.failures([got], baseline=[before])[0]
    assert not graph.failures([before], baseline=[got])


def test_a_step_in_the_backgrounds_score_may_scale_a_row_of_the_other_classes(model):
    text = """g (float[200, 64] x) => (float[200, 99] p) { scores = Gemm(x, v, b) all = Softmax(scores)
        p = Slice(all, start, end, axis) }"""
    x, v, b = normal(200, 64), normal(64, 100, seed=2) / 8, normal(100, seed=3) / 10 + 12
    b[-1] += 8
    bounds = {"start": np.array([0]), "end": np.array([-1]), "axis": np.array([1])}
    graph = model(text, {"v": v, "b": b} | bounds, {"x": x}, "fp16", device="gpu")

    def in_fp16(array):
        return array.astype("e").astype("f")

    def outputs(scores):
        powers = np.exp(in_fp16(scores))
        return {"p": in_fp16(powers / powers.sum(1, keepdims=True))[:, :-1]}

    scores = in_fp16(x) @ in_fp16(v) + in_fp16(b)
    # These lie halfway between two FP16 numbers, so another order of adding may give either.
    rows = np.flatnonzero(np.abs(scores - in_fp16(scores))[:, -1] > 0.4 / 64)
    assert rows.size
    for row in rows:
        other = scores.copy()
        other[row, -1] += (scores - in_fp16(scores))[row, -1] / 4
        one, two = outputs(scores), outputs(other)
        assert not graph.failures([one], baseline=[two]) + graph.failures([two], baseline=[one])


@pytest.mark.parametrize("gated", [True, False])
def test_only_a_computed_gate_may_scale_a_row(model, gated):
    tail = f"""up = Add(logits, c) down = Sub(up, c) best = ReduceMax<axes = [1]>(logits) gate = Sigmoid(best)
        y = Mul(down, {"gate" if gated else "weights"})"""
    numbers = {"c": np.float32(100), "weights": np.ones(200, "f")}
    graph = headed(model, "float[24, 200] y", tail, normal(24, 64), 24, "fp16", "gpu", **numbers)
    before, got = graph.converted(), graph.converted()
    got["y"][5] *= 1.021
    assert bool(graph.failures([got], baseline=[before])) != gated


def test_a_runtime_that_calibrates_may_quantize_the_scores_for_their_output_alone(model):
    outputs, tail = "float[24, 200] scores, float[24, 200] p", "scores = Identity(logits) p = Softmax(logits)"
    graph = headed(model, outputs, tail, normal(24, 64), 24, "int8", "gpu")
    got = graph.truth()
    step = np.abs(got["scores"]).max() / 127
    assert not graph.failures([got | {"scores": np.round(got["scores"] / step) * step}], "flags")
    got["p"][got["p"] < 1e-11] *= 2
    assert "the softmax of the cell's 'scores'" in graph.failures([got], "flags")[0]


def test_a_part_may_round_in_another_way_than_the_baselines(model):
    graph = classifier(model, "bf16", 30)
    before, got = graph.truth(), graph.truth()
    for name, array in graph.converted().items():
        got[name][5] = array[5]
    assert not graph.failures([got], baseline=[before])


@pytest.fixture(scope="module")
def voice(model):
    """Rounding decides its length and its phase. Its loudness swells and fades."""
    text = f"""g (float[1, 64] x) => (float[N] y) {{ {BODY} total = ReduceMax<keepdims = 0>(logits)
        long = Mul(total, rate) length = Ceil(long) t = Range(zero, length, one) share = Div(t, length)
        turns = Mul(t, total) wave = Sin(turns) root = Mul(share, share) y = Mul(wave, root) }}"""
    numbers = {"rate": np.float32(400), "zero": np.float32(0), "one": np.float32(1)}
    return model(text, WEIGHTS | numbers, {"x": normal(1, 64)}, "fp16", device="gpu")


def spoken(voice, longer=3):
    t = np.arange(voice.truth()["y"].size + longer, dtype="f")
    return {"y": np.sin(t * np.float32(1.234)) * (t / t.size) ** 2}


FAULTS = {
    "louder": lambda y: y * 1.3,
    "offset": lambda y: y + 0.05,
    "hiss": lambda y: y + normal(y.size) * 0.05,
    "click": lambda y: np.append(y[1:], np.float32(5)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_sound_of_another_length_keeps_its_spread(voice, fault):
    result = voice.result([spoken(voice)])
    assert "changes its length" in result.check.reason
    assert not result.findings
    (message,) = voice.failures([{"y": FAULTS[fault](spoken(voice)["y"])}])
    assert "Rounding decides its single values, but" in message


def test_an_output_that_rounding_decides_may_not_be_the_baselines_times_a_factor(model):
    text = f"""g (float[1, 64] x) => (float[] y) {{ {BODY} phase = Mul(logits, fast) wave = Sin(phase)
        y = Mul(wave, logits) }}"""
    graph = model(text, WEIGHTS | {"fast": np.float32(1e6)}, {"x": normal(1, 64)})
    signs = np.sign(normal(1, 200, seed=4))
    before = {"y": graph.truth()["y"] * signs}
    louder = scaled(before, 1.11)
    assert not graph.failures([louder])
    assert "1.11 times the baseline's" in graph.failures([louder], baseline=[before])[0]
    assert not graph.failures([before], baseline=[louder])


def test_a_small_output_that_our_quantizing_spares_by_luck_is_no_fault_of_another_calibration(model):
    text = """g (float[1, 64] x) => (float[1, 2] y) {
        a = MatMul(x, u) b = Relu(a) c = MatMul(b, v) d = Relu(c) e = MatMul(d, w) y = Softmax(e) }"""
    weights = {"u": normal(64, 64, seed=1, scale=0.2), "v": normal(64, 64, seed=2, scale=0.2)}
    weights, x = weights | {"w": normal(64, 2, seed=3, scale=0.1)}, normal(80, 64)
    # The first 16 batches calibrate.
    other = model(text, weights, {"x": np.vstack([x[:15], 1.3 * x[:1], x])}, "int8", device="gpu")
    graph = model(text, weights, {"x": x}, "int8", device="gpu")
    results = [other.converted(16 + index) for index in range(len(x))]
    assert not graph.failures(results, "flags")
    assert graph.failures([{"y": each["y"][:, ::-1]} for each in results], "flags")
