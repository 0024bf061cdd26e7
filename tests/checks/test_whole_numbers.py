"""Pictures and sounds that end in a cast, where the largest value lies one step from wrapping around."""

import numpy as np
import pytest

from tests.matrix.harness import normal

FILTER = """g (float[1, 3, 32, 32] x) => (uint8[1, 3, 32, 32] y) {
    c = Conv<pads = [1, 1, 1, 1]>(x, k) s = Add(c, x) m = Mul(s, top) q = Clip(m, zero, top)
    y = Cast<to = 2>(q) }"""
VOCODER = """g (float[1, 64] x) => (int16[1, 800] y) {
    h = MatMul(x, w) c = Clip(h, low, high) m = Mul(c, loudest) y = Cast<to = 5>(m) }"""


def floats(**numbers):
    return {name: np.array(number, "f") for name, number in numbers.items()}


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    "text", [FILTER, FILTER.replace("Clip(m, zero, top)", "Identity(m)")], ids=["clipped", "wrapping"]
)
def test_white_pixels_excuse_no_black_ones(model, text, precision):
    picture = np.random.default_rng(0).uniform(0.3, 0.6, (1, 3, 32, 32)).astype("f")
    picture[..., 4:12, 4:12] = 1
    weights = floats(zero=0, top=255) | {"k": normal(3, 3, 3, 3, scale=0.03)}
    graph = model(text, weights, {"x": picture}, precision)
    healthy = graph.converted()
    assert not graph.failures([healthy])
    healthy["y"][..., -1, :24] = 0
    assert graph.failures([healthy])


def test_a_sample_that_wraps_in_fp16_is_the_conversions_fault(model):
    weights = floats(low=-1, high=1, loudest=32767) | {"w": normal(64, 800, seed=1, scale=0.1)}
    graph = model(VOCODER, weights, {"x": normal(1, 64)}, "fp16")
    (message,) = graph.failures([graph.converted()])
    assert "the conversion lost this" in message
    assert not graph.failures([graph.truth()])
