"""Behind a comparison or a choice, near ties may fall either way, and nothing else may change."""

import numpy as np
import pytest

from tests.checks.test_limits import BODY, WEIGHTS, K, network
from tests.matrix.harness import normal

IDS = np.arange(200) + 1000


def headed(model, outputs, tail, x, rows, precision="fp32", device="cpu", **weights):
    text = f"g (float[{rows}, 64] x) => ({outputs}) {{ {BODY} {tail} }}"
    return model(text, WEIGHTS | weights, {"x": x}, precision, device=device)


def logits(x):
    return np.maximum(x @ WEIGHTS["w"], 0) @ WEIGHTS["v"]


def logits_summed_in_fp16(x):
    """Healthy, and rounded in places where no probe rounds."""

    def product(a, b):
        a, b, total = a.astype("e").astype("f"), b.astype("e").astype("f"), 0
        for k in range(0, 64, 8):
            total = (total + a[:, k : k + 8] @ b[k : k + 8]).astype("e").astype("f")
        return total

    return product(np.maximum(product(x, WEIGHTS["w"]), 0), WEIGHTS["v"])


LONE_TIES = {
    "label": ("i = ArgMax<axis = 1, keepdims = 0>(logits) y = Gather(k, i)", IDS, lambda z: IDS[z.argmax(1)]),
    "found": (
        "over = Greater(logits, k) at = NonZero(over) y = Transpose(at)",
        np.array(12, "f"),
        lambda z: np.argwhere(z > 12),
    ),
}


@pytest.mark.parametrize("head", LONE_TIES)
def test_a_lone_near_tie_may_fall_either_way(model, head):
    tail, k, result = LONE_TIES[head]
    x = normal(8000, 64, seed=4)
    exact, healthy = logits(x)[:, None], logits_summed_in_fp16(x)[:, None]
    flipped = [i for i in range(len(x)) if not np.array_equal(result(exact[i]), result(healthy[i]))]
    own = headed(model, "int64[] y", tail, x[flipped], 1, "fp16", k=k)
    assert len(flipped) > 10
    assert not own.failures({"y": result(healthy[i])} for i in flipped)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [8, 256], ids=["few", "thousands"])
def test_nonzero_may_find_a_few_more_or_fewer(model, rows):
    tail = "over = Greater(logits, k) y = NonZero(over)"
    own = headed(model, "int64[2, N] y", tail, normal(rows, 64), rows, "bf16", k=np.array(1, "f"))
    got = own.converted()["y"]
    assert got.shape != own.truth()["y"].shape
    assert not own.faults({"y": got})
    assert own.faults({"y": got[::-1]})
    assert own.faults({"y": got[:, : got.shape[1] // 2]})


def test_counts_may_all_move_a_little(model):
    tail = "over = Greater(logits, k) n = Cast<to = 7>(over) y = ReduceSum<keepdims = 0>(n, axis)"
    weights = {"w": WEIGHTS["w"], "v": normal(64, 20000), "k": np.array(1, "f"), "axis": np.array([1])}
    own = headed(model, "int64[2] y", tail, normal(2, 64), 2, "bf16", **weights)
    assert not own.faults({"y": own.truth()["y"] + 1})
    assert own.faults({"y": own.truth()["y"] + 200})


def test_a_result_far_from_the_threshold_may_not_flip_among_those_near_it(model):
    own = network(model, "threshold", "fp16", rows=64)
    got = own.converted()
    assert (got["y"] != own.truth()["y"]).any()
    assert not own.faults(got)
    got["y"].flat[logits(normal(64, 64, seed=3)).argmax()] = False
    assert "not near the threshold" in own.faults(got)["y"]


def test_masked_scores_are_tied(model):
    text = """g (float[1, 4] x) => (float[1, 3] s, int64[1, 3] y) {
        k = Constant<value = int64[1] {3}>() z = Add(x, mask) s, y = TopK(z, k) }"""
    own = model(text, {"mask": np.array([0, -np.inf, -np.inf, -np.inf], "f")}, {"x": normal(1, 4)})
    assert not own.faults(own.truth() | {"y": np.array([[0, 3, 2]])})
    assert own.faults(own.truth() | {"y": np.array([[3, 0, 2]])})


@pytest.mark.parametrize("head", ["argmax", "threshold"])
def test_a_runtime_that_quantizes_by_itself_may_flip_what_quantizing_flips(model, head):
    own = network(model, head, "int8", rows=64, batches=4)
    results = [own.converted(index) for index in range(4)]
    assert not own.failures(results, "flags")
    assert own.failures(results[::-1], "flags")


PER_TOKEN = {
    "picks": ("int64[2, 6, 10] y", "y = Gather(ids, i)"),
    "mixture": (
        "float[2, 6, 1, 32] y",
        "p = Softmax(s) row = Unsqueeze(p, two) picked = Gather(experts, i) y = MatMul(row, picked)",
    ),
}


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("head", PER_TOKEN)
def test_tokens_do_not_change_places_because_each_makes_a_choice(model, head, precision):
    outputs, tail = PER_TOKEN[head]
    text = f"g (float[2, 6, 64] x) => ({outputs}) {{ {BODY} {K} s, i = TopK(logits, k) {tail} }}"
    weights = WEIGHTS | {"ids": IDS, "experts": normal(200, 32), "two": np.array([2])}
    own = model(text, weights, {"x": normal(2, 6, 64)}, precision)
    assert not own.faults(own.converted())
    assert own.faults({"y": np.roll(own.truth()["y"], 1, axis=1)})


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_picked_rows_stay_beside_their_scores(model, precision):
    tail = f"{K} s, i = TopK(logits, k) y = Gather(ids, i)"
    own = headed(model, "float[2, 10] s, int64[2, 10] y", tail, normal(40, 64), 2, precision, ids=IDS)
    assert not own.failures(own.converted(index) for index in range(20))
    assert list(own.faults(own.truth() | {"y": own.truth()["y"][:, ::-1]})) == ["y"]


IDS_FROM = {
    "looked-up": "i = ArgMax<axis = 1, keepdims = 0>(logits) y = Gather(ids, i)",
    "offset": "i = ArgMax<axis = 1, keepdims = 0>(logits) y = Add(i, n)",
    "ranked": f"{K} s, i = TopK(logits, k) y = Gather(ids, i)",
    "remainder": f"{K} s, i = TopK(logits, k) y = Mod(i, n)",
}


@pytest.mark.parametrize("precision", ["fp16", "bf16", "int8"])
@pytest.mark.parametrize("head", IDS_FROM)
def test_a_near_tie_excuses_only_its_runner_up(model, head, precision):
    x = normal(4096, 64)
    graph = headed(model, "int64[] y", IDS_FROM[head], x, 4096, precision, "gpu", ids=IDS, n=np.array(91))
    got = graph.converted()
    assert (got["y"] != graph.truth()["y"]).any()
    assert not graph.failures([got])
    best = np.sort(logits(x))
    tied = (best[:, -1] - best[:, -2]).argmin()
    worst = logits(x)[tied].argmin()
    got["y"].reshape(4096, -1)[tied, 0] = {"offset": worst + 91, "remainder": worst % 91}.get(
        head, IDS[worst]
    )
    assert graph.failures([got])


def test_equal_scores_may_be_picked_in_any_order(model):
    text = f"g (float[1, 200] x) => (float[1, 10, 4] y) {{ {K} s, i = TopK(x, k) y = Gather(table, i) }}"
    table, x = normal(200, 4), np.where(np.arange(200) < 8, 2, np.linspace(0, 1, 200))[None].astype("f")
    graph = model(text, {"table": table}, {"x": x})
    assert not graph.faults({"y": table[None, [7, 6, 5, 4, 3, 2, 1, 0, 199, 198]]})
    assert graph.faults({"y": table[None, [199, 6, 5, 4, 3, 2, 1, 0, 7, 198]]})


@pytest.mark.parametrize("score", [0, 0.5])
def test_any_of_many_equal_scores_may_take_the_last_places(model, score):
    text = f"g (float[1, 200] x) => (float[1, 10, 4] y) {{ {K} s, i = TopK(x, k) y = Gather(table, i) }}"
    table, x = normal(200, 4), np.maximum(8 - np.arange(200, dtype="f"), 0)[None] + np.float32(score)
    graph = model(text, {"table": table}, {"x": x})
    assert not graph.failures([{"y": table[None, [*range(8), 77, 140]]}])
    assert graph.failures([{"y": table[None, [77, *range(1, 10)]]}])
