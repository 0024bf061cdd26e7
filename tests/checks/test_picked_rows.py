"""Where rounding replaces some rows of a set, it still does not excuse every change."""

import numpy as np
import pytest

from tests.checks.test_choices import logits
from tests.checks.test_limits import BODY, WEIGHTS
from tests.matrix.harness import normal

CORNERS = np.random.default_rng(0).uniform(0, 500, (200, 2)).astype("f")
PICKS = """z = Mul(logits, gain) p = Sigmoid(z) scores = Reshape(p, cube) all = Unsqueeze(boxes, zero)
    picked = NonMaxSuppression(all, scores, most, iou, least) rows = Gather<axis = 1>(picked, two)
    flat = Squeeze(p, zero) kept = Gather(boxes, rows) confidence = Gather(flat, rows)"""


def detector(model, x, precision, gain, most=20, least=0.1, body=BODY, **weights):
    text = f"g (float[1, 64] x) => (float[N, 4] kept, float[N] confidence) {{ {body} {PICKS} }}"
    floats = {"gain": gain, "iou": [0.5], "least": [least], "boxes": np.hstack([CORNERS, CORNERS + 40])}
    weights |= {name: np.array(value, "f") for name, value in floats.items()}
    weights |= {name: np.array(v) for name, v in {"cube": [1, 1, 200], "zero": [0], "two": 2}.items()}
    return model(text, WEIGHTS | weights | {"most": np.array([most])}, {"x": x}, precision, device="gpu")


@pytest.fixture(scope="module")
def crowded(model):
    """Its scores are nearly alike, so rounding picks other rows."""
    graph = detector(model, normal(1, 64), "fp16", gain=4e-4)
    assert not graph.faults(graph.converted())
    assert set(graph.converted()["kept"].flat) != set(graph.truth()["kept"].flat)
    return graph


@pytest.mark.parametrize(("name", "value"), [("kept", 5000), ("confidence", 0.9)])
def test_a_new_row_may_not_lie_far_outside_all_others(crowded, name, value):
    got = crowded.converted()
    got[name].flat[-1] = value
    assert name in crowded.faults(got)


def test_rows_that_fill_a_cap_stay_as_many(crowded):
    got = {name: array[:-1] for name, array in crowded.converted().items()}
    assert "another number of rows" in crowded.faults(got)["kept"]


def test_rows_that_change_places_in_one_batch_hide_no_fault_in_the_next(model):
    graph = detector(model, normal(2, 64) * np.array([[1e-5], [1]], "f"), "fp32", gain=0.2)
    first, second = graph.truth(0), graph.truth(1)
    first = {name: array[::-1] for name, array in first.items()}  # As NMS may sort them.
    assert not graph.failures([first, second])
    second["kept"][0] += 1
    assert "inputs.npz[1:2]" in graph.failures([first, second])[0]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["graph", "flags"])
def test_a_deep_int8_network_may_lose_a_row_that_quantizing_could_push_under_its_threshold(model, method):
    layers = " ".join(f"g{k} = MatMul(h{k}, m{k}) h{k + 1} = Tanh(g{k})" for k in range(10))
    weights = {f"m{k}": normal(64, 64, seed=10 + k, scale=0.177) for k in range(10)}
    body = f"h0 = Identity(x) {layers} logits = MatMul(h10, v)"
    graph = detector(model, normal(40, 64), "int8", 0.7, 100, 0.9, body, **weights)
    exact, results = [graph.converted(index) for index in range(40)], []
    for got in exact:
        kept = len(got["confidence"]) - int(got["confidence"][-1] < 0.904)
        results.append({name: array[:kept] for name, array in got.items()})
    assert sum(len(a["kept"]) != len(b["kept"]) for a, b in zip(exact, results, strict=True)) > 10
    assert not graph.failures(results, method)
    assert graph.failures(results[::-1], method)


def test_a_column_that_is_the_baselines_times_a_factor_fails_whichever_rows_were_picked(model):
    graph = detector(model, normal(1, 64), "bf16", gain=4e-4)
    before = graph.converted()
    before["kept"] = np.hstack([CORNERS, CORNERS + 40])[100:120]
    got = {name: array.copy() for name, array in before.items()}
    got["kept"][:, 1] *= 1.3
    assert not graph.failures([got])
    assert "1.3 times the baseline's" in graph.failures([got], baseline=[before])[0]


def test_a_noisy_row_hides_no_fault_in_a_quiet_one(model):
    sizes = np.where(np.arange(200) == logits(normal(1, 64)).argmax(), 300, 0).astype("f")
    body = f"{BODY.replace('logits', 'plain')} up = Add(plain, sizes) logits = Sub(up, sizes)"
    graph = detector(model, normal(1, 64), "fp16", gain=0.1, body=body, sizes=sizes)
    got = graph.converted()
    assert not graph.faults(got)
    got["kept"][3, 0] += 6
    assert "1 of its rows far further off" in graph.faults(got)["kept"]


def test_in_int8_the_last_place_under_a_cap_may_go_to_a_row_of_nearly_its_score(model):
    graph = detector(model, normal(1, 64), "int8", gain=0.2)

    def replaced(row, lower=0.0):
        got = graph.converted()
        got["kept"][row] = [250, 250, 290, 290]
        got["confidence"][row] -= lower
        return graph.failures([got])

    assert not replaced(-1)
    assert replaced(-1, lower=0.05)
    assert replaced(4)


@pytest.mark.parametrize(
    "picks",
    [
        "y = Compress(row, over)",
        "y = Unique<sorted = 0>(row)",
        "at = NonZero(over) i = Squeeze(at, zero) y = Gather(row, i)",
    ],
)
def test_a_filter_keeps_the_order_of_its_rows(model, picks):
    tail = f"row = Squeeze(logits, zero) over = Greater(row, level) {picks}"
    weights = WEIGHTS | {"zero": np.array([0]), "level": np.array(0, "f")}
    graph = model(f"g (float[1, 64] x) => (float[N] y) {{ {BODY} {tail} }}", weights, {"x": normal(1, 64)})
    truth = graph.truth()["y"]
    assert not graph.faults({"y": np.nextafter(truth, np.float32(9))})
    for order in (slice(None, None, -1), [1, 0, *range(2, len(truth))]):
        assert graph.faults({"y": truth[order]}) == {"y": "has the right rows in another order"}


@pytest.mark.parametrize("precision", ["fp16", "bf16", "int8"])
def test_tokens_keep_their_order_where_rounding_changes_some(model, precision):
    text = """g (float[400, 32] x) => (int64[N] y) {
        h = MatMul(x, w) best = ArgMax<axis = 1, keepdims = 0>(h) said = Greater(best, blank)
        y = Compress(best, said) }"""
    weights = {"w": normal(32, 30, seed=1, scale=0.2), "blank": np.array(0)}
    graph = model(text, weights, {"x": normal(400, 32)}, precision, device="gpu")
    tokens = graph.converted()["y"]
    assert not graph.faults({"y": tokens})
    assert graph.faults({"y": tokens[::-1]}) == {"y": "has the right rows in another order"}


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_the_best_score_holds_however_many_rows_rounding_replaces(model, precision):
    graph = detector(model, normal(1, 64), precision, gain=0.2, most=150)
    got = graph.converted()
    assert not graph.faults(got)
    got["confidence"][0] *= 1.3
    assert "best score" in graph.faults(got)["confidence"]
