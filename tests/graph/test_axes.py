import pytest

from trtmatrix.graph.axes import guess_shapes
from trtmatrix.graph.staged import TensorSpec


def specs(**shapes):
    return [TensorSpec(name, "float32", shape) for name, shape in shapes.items()]


@pytest.mark.parametrize(
    ("axes", "shape"),
    [
        (("batch", "samples"), (8, 16_000)),
        (("batch", "sequence"), (8, 32)),
        (("batch", "past + sequence + 1"), (8, 65)),
        (("n", "c", "h", "w"), (8, 3, 224, 224)),
    ],
)
def test_the_first_guess(axes, shape):
    assert next(guess_shapes(specs(x=axes), specs(x=axes), rows=8)) == {"x": shape}


def test_no_guess_changes_a_size_that_the_user_chose():
    declared = specs(ids=("batch", "sequence"), past=("batch", "past"), mask=("batch", "total"))
    wanted = specs(ids=(4, 6), past=("batch", "past"), mask=("batch", "total"))
    guesses = list(guess_shapes(declared, wanted, rows=2))
    assert {guess["ids"] for guess in guesses} == {(4, 6)}
    assert any(guess["mask"][1] == 6 + guess["past"][1] for guess in guesses)
