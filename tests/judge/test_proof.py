import numpy as np
import pytest

from trtmatrix.core.traits import OutputTraits
from trtmatrix.judge.proof import unproven

LOGITS = np.linspace(-3, 3, 100, dtype="f")
TRAITS = {
    "shape": OutputTraits(structural=True),
    "label": OutputTraits(scores="logits", whole=True),
    "classes": OutputTraits(whole=True, selected=True),
    "chances": OutputTraits(saturating=True),
    "y": OutputTraits(),
}
SHAPE, ZERO = np.array([1, 100]), np.array([0])


@pytest.mark.parametrize(
    ("y", "why"),
    [
        (np.zeros(100, "f"), "all zeros"),
        (np.zeros((0, 4), "f"), "empty"),
        (np.where(LOGITS > 2.9, LOGITS, np.nan), "NaN"),
        (np.where(LOGITS > 0, 0, np.nan), "all zeros"),
        (np.full(100, -np.inf), "masked"),
    ],
)
@pytest.mark.parametrize("beside", [{}, {"shape": SHAPE}, {"count": ZERO}, {"logits": LOGITS}], ids=str)
def test_no_other_output_vouches_for_one_that_shows_nothing(y, why, beside):
    found = unproven([{"y": y} | beside], TRAITS)
    assert list(found) == ["y"]
    assert why in found["y"]


@pytest.mark.parametrize(
    "truth",
    [
        {"label": np.array([3, 3])},
        {"y": np.full((32, 1), 0.7, "f")},
        {"y": LOGITS, "count": ZERO, "shape": SHAPE, "mask": np.zeros(100, bool)},
        {"y": LOGITS, "classes": np.zeros(100, "f")},
        {"y": np.where(LOGITS > 2.9, LOGITS, -np.inf)},
        {"y": np.where(LOGITS > 2.9, LOGITS, -1e9)},
        {"y": np.full(100, 3e-30, "f")},
    ],
)
def test_healthy_outputs_are_evidence(truth):
    assert not unproven([truth], TRAITS)


@pytest.mark.parametrize(
    "truth",
    [
        {"shape": SHAPE},
        {"label": np.zeros(100, int)},
        {"label": ZERO},
        {"y": np.full((1, 100), -1, "f")},
        {"classes": np.full(100, -1), "count": ZERO},
        {"chances": np.ones(100, "f")},
        {"chances": np.full(100, 1e-9, "f")},
    ],
)
def test_padding_saturation_and_shapes_alone_are_none(truth):
    assert unproven([truth], TRAITS).keys() == truth.keys()


def test_synthetic_rows_must_give_different_values():
    assert unproven([{"y": np.full((2, 1), 0.7, "f")}], TRAITS, synthetic=True)
    assert not unproven([{"label": np.array([3, 3])}], TRAITS, synthetic=True)


def test_a_label_vouches_for_no_scores_that_synthetic_rows_leave_alike():
    truth = {"label": np.array([2, 2]), "y": np.array([[0.3, 0.3, 0.4]] * 2, "f")}
    assert unproven([truth], TRAITS, synthetic=True) == {"y": "is the same for every row"}
    assert not unproven([truth], TRAITS)


def test_a_value_that_changes_from_batch_to_batch_is_evidence():
    assert not unproven([{"y": np.full((1, 100), value, "f")} for value in (0.2, 0.7)], TRAITS)


def test_one_batch_with_results_is_enough_and_the_rest_are_not_read():
    batches = iter([{"y": LOGITS[:0]}, {"y": LOGITS}, {"y": LOGITS[:0]}])
    assert not unproven(batches, TRAITS)
    assert len(list(batches)) == 1
