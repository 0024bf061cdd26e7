import pytest
import yaml

from trtmatrix.commands.starter import starter_text
from trtmatrix.graph.axes import guess_shapes
from trtmatrix.graph.staged import TensorSpec


@pytest.mark.parametrize(
    ("axes", "shape"),
    [
        (("batch", "samples"), [8, 16_000]),
        (("batch", "sequence"), [8, 32]),
        (("n", "c", "h", "w"), [8, 3, 224, 224]),
    ],
)
def test_a_first_matrix_and_synthetic_inputs_guess_alike(axes, shape):
    specs = [TensorSpec("x", "float32", axes)]
    written = yaml.safe_load(starter_text("m", "m.onnx", specs, {"a": {}}))["models"]["m"]["shapes"]
    assert written["b8"]["x"] == list(guess_shapes(specs, {}, rows=8)["x"]) == shape
