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
