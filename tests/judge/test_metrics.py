import numpy as np
import pytest

from trtmatrix.config.settings import Metric
from trtmatrix.judge.metrics import score, threshold_of, why_blind


@pytest.mark.parametrize(
    ("reference", "got", "right"),
    [
        ([0.9, 0.2, 0.6, 0.4], [0.9, 0.2, 0.6, 0.4], 4),
        ([0.9, 0.2, 0.6, 0.4], [0.9, 0.7, 0.6, np.nan], 2),
        ([3.0, -2.0, 0.2, -0.1], [3.0, -2.0, 0.2, -0.1], 4),
        ([3.0, -2.0, 0.2, -0.1], [3.0, 0.1, 0.2, 0.1], 2),
    ],
)
def test_accuracy_reads_one_column_as_a_probability_or_a_logit(reference, got, right):
    truth, found = ({"y": np.float32(side)[:, None]} for side in (reference, got))
    accuracy = Metric(kind="accuracy")
    labels = np.array([1, 0, 1, 0])
    threshold = threshold_of(accuracy, zip(truth["y"], labels[:, None], strict=True))  # Row by row.
    assert score(accuracy, "y", found, truth, labels, threshold).value == right / 4
    assert not why_blind(accuracy, "y", [truth])
    assert why_blind(Metric(kind="agreement"), "y", [truth])


def test_a_metric_is_blind_where_nothing_could_lower_it():
    scores, agreement = np.eye(3, dtype="f"), Metric(kind="agreement")
    assert not why_blind(agreement, "y", [{"y": scores * 0}, {"y": scores}], limit=0.9)
    assert "all zeros" in why_blind(agreement, "y", [{"y": scores * 0}], limit=0.9)
    assert "within its limit" in why_blind(agreement, "y", [{"y": scores}], limit=0)
