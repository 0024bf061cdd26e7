"""A fault in one batch, sample or channel is found, however large the right values around it are."""

import numpy as np
import pytest

from tests.checks.test_choices import headed
from tests.checks.test_limits import network
from tests.matrix.harness import normal


def results_of(own):
    results = [own.converted(index) for index in range(len(own.batches))]
    assert not own.failures(results)
    return results


@pytest.mark.parametrize(("precision", "error"), [("fp32", 0.004), ("fp16", 0.4)])
def test_a_loud_batch_hides_no_fault_in_another(model, precision, error):
    x = normal(40, 64)
    x[:4] *= 1000
    own = headed(model, "float[4, 200] y", "y = Identity(logits)", x, 4, precision)
    results = results_of(own)
    results[7]["y"][1, 3] += error
    assert "[1, 3] in inputs.npz[28:32]" in own.failures(results)[0]


def test_one_wrong_small_probability_in_a_later_batch_fails(model):
    own = network(model, "softmax", "fp16", rows=4, batches=10)
    results = results_of(own)
    row = results[7]["y"][0]
    row[np.abs(row - 1e-4).argmin()] *= 10
    assert own.failures(results)


@pytest.mark.parametrize(("precision", "factor"), [("fp32", 1.01), ("fp16", 1.2)])
def test_one_quiet_sample_among_many_fails(model, precision, factor):
    x = normal(128, 64)
    x[5] /= 100
    own = headed(model, "float[128, 200] y", "y = Identity(logits)", x, 128, precision)
    results = results_of(own)
    results[0]["y"][5] *= factor
    assert own.failures(results)


def test_int8_scores_that_are_lost_beside_large_coordinates_fail(model):
    tail = "boxes = Mul(a, size) p = Sigmoid(logits) y = Concat<axis = 1>(boxes, p)"
    own = headed(model, "float[16, 264] y", tail, normal(16, 64), 16, "int8", size=np.array(300, "f"))
    results = results_of(own)
    results[0]["y"][:, 64:] = 0
    assert own.failures(results)


def test_one_of_two_samples_does_not_set_the_others_limit(model):
    x = normal(2, 64, seed=3) * np.array([[1], [0.1]], "f")
    graph = headed(model, "float[2, 200] y", "y = Identity(logits)", x, 2, "fp16")
    (got,) = results_of(graph)
    got["y"][1] *= 1.005
    assert "index 1 of axis 0" in graph.failures([got])[0]


def test_a_large_sample_that_rounding_hardly_moves_is_held_to_less(model):
    text = "g (float[4, 64] x) => (float[4, 512] y) { a = MatMul(x, w) b = Add(a, c) y = Sub(b, c) }"
    weights = {"w": normal(64, 512), "c": np.array([[300], [40], [300], [300]], "f")}
    graph = model(text, weights, {"x": normal(4, 64)}, "fp16")
    (got,) = results_of(graph)
    got["y"][1] *= 1.03
    assert "index 1 of axis 0" in graph.failures([got])[0]


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("precision", "factor"), [("fp32", 1.0002), ("fp16", 1.015), ("int8", 1.015)])
def test_probabilities_add_up_to_one_however_noisy_each_is(model, precision, factor, axis):
    tail = f"up = Add(logits, c) down = Sub(up, c) y = Softmax<axis = {axis}>(down)"
    graph = headed(model, "float[8, 200] y", tail, normal(8, 64), 8, precision, "gpu", c=np.array(200, "f"))
    (got,) = results_of(graph)
    got["y"].swapaxes(axis, 1)[3] *= factor
    assert f"instead of 1 along axis {axis}" in graph.failures([got])[0]


def nearly_constant(model, x, precision):
    tail = "n = Mul(logits, little) y = Add(n, bias)"
    weights = {"little": np.array(2e-3, "f"), "bias": normal(200) + 5 * (precision == "bf16")}
    return headed(model, "float[1, 200] y", tail, x, 1, precision, "gpu", **weights)


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_the_previous_batchs_output_is_stale_even_within_the_limits(model, precision):
    graph = nearly_constant(model, normal(3, 64) / (1 if precision == "bf16" else 20), precision)
    first, second, _ = results_of(graph)
    (message,) = graph.failures([first, second, second])
    assert "is stale" in message
    assert "inputs.npz[2:3]" in message


def test_inputs_that_are_nearly_the_same_may_give_the_same_bits(model):
    graph = nearly_constant(model, normal(1, 64) * np.array([[1], [1], [1.01]], "f"), "bf16")
    assert not graph.failures([graph.converted()] * 3)
