"""Synthetic inputs that the model accepts, and that move its outputs."""

from functools import partial

import numpy as np
import pytest
from scipy.special import softmax

from tests.matrix.harness import HOST, save_model
from trtmatrix.checks.input_trials import materials_of
from trtmatrix.config.settings import Settings
from trtmatrix.worker import tensors


@pytest.fixture
def feed_for(tmp_path, cache):
    def feed(text, **weights):
        path = str(tmp_path / save_model(tmp_path, text, weights)["path"])
        materials = materials_of(Settings(models={"m": path}, environments={"cpu": HOST}), cache, print)
        return tensors.load(materials.dataset("m", "default").batches[0].inputs)

    return feed


def test_two_pictures_at_different_scales(feed_for):
    text = """g (float[N, 3, H, W] large, float[N, 3, h, w] small) => (float[N, 6, h, w] y) {
        pooled = AveragePool<kernel_shape=[8, 8], strides=[8, 8]>(large)
        y = Concat<axis=1>(pooled, small) }"""
    feed = feed_for(text)
    assert [feed[name].shape[2] for name in ("large", "small")] == [224, 28]


def test_values_that_get_past_a_threshold(feed_for):
    text = "g (float[4, 8] x) => (float[4, 8] y) { a = Sub(x, level)  y = Relu(a) }"
    assert feed_for(text, level=np.array(100, np.float32))["x"].max() > 100


@pytest.mark.parametrize(
    ("output", "tail"),
    [("float", "y = Max(most, level)"), ("bool", "y = Greater(most, level)")],
    ids=["one value for every row", "no flag raised"],
)
def test_values_that_move_a_small_output(feed_for, output, tail):
    text = f"g (float[2, 8] x) => ({output}[2, 1] y) {{ most = ReduceMax<axes = [1]>(x) {tail} }}"
    assert feed_for(text, level=np.array(100, np.float32))["x"].max() > 100


def test_pixels_behind_a_sigmoid_are_not_saturated(feed_for):
    text = "g (float[4, 8] x) => (uint8[4, 8] y) { a = Sigmoid(x) b = Mul(a, top) y = Cast<to = 2>(b) }"
    assert feed_for(text, top=np.array(255, np.float32))["x"].min() < -1


@pytest.mark.parametrize(
    ("name", "squash", "gain"), [("Softmax", partial(softmax, axis=1), 1e3), ("Tanh", np.tanh, 1e4)]
)
def test_values_that_do_not_saturate_the_output(feed_for, name, squash, gain):
    text = f"g (float[4, 8] x) => (float[4, 8] y) {{ a = Mul(x, gain)  y = {name}(a) }}"
    y = squash(feed_for(text, gain=np.array(gain, np.float32))["x"] * gain)
    assert np.abs(y - y.round()).max() > 1e-7
