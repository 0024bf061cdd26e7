"""Task metrics. Each scores one batch as a sum and a count, and higher is better."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from trtmatrix.config.settings import Metric
from trtmatrix.core.arrays import Array
from trtmatrix.core.errors import InputError
from trtmatrix.core.words import count
from trtmatrix.judge.levels import Level
from trtmatrix.judge.proof import unproven
from trtmatrix.worker.tensors import Tensors

_SAME_BOX_IOU = 0.5
# The share of a metric that rounding may cost, where the user has named no limit.
_DROP = {"FP32": 0.001, "TF32": 0.01, "FP16": 0.01, "BF16": 0.03, "quantized": 0.03}
_MOST_DROP = 0.1


@dataclass(frozen=True)
class Score:
    total: float = 0
    count: float = 0

    def __add__(self, other: Score) -> Score:
        return Score(self.total + other.total, self.count + other.count)

    @property
    def value(self) -> float:
        return self.total / self.count if self.count else 1.0


def title(metric: Metric) -> str:
    if metric.kind in ("agreement", "accuracy"):
        return f"top-{metric.k} {metric.kind}"
    return metric.function or {"cosine": "embedding cosine", "detections": "matched detections"}[metric.kind]


def allowed_drop(metric: Metric, level: Level, reference: Score, unsettled: bool) -> float:
    """What the runtime may lose. `unsettled`: the metric reads an output that rounding or chance decides."""
    if unsettled:
        return _MOST_DROP * (abs(reference.value) or 1)
    drop = _DROP[level.name]
    if metric.kind in ("cosine", "python") or not reference.count:
        return drop * (abs(reference.value) or 1)
    # Whole samples flip at near ties, so a small data set needs room for a few.
    return drop + math.floor(1 + 3 * math.sqrt(drop * reference.count)) / reference.count


def most_drop(reference: Score) -> float:
    """What may be lost in all: ten points, or a tenth of a metric that is not a share."""
    return _MOST_DROP * max(1, abs(reference.value))


def outputs_scored(metric: Metric, outputs: Sequence[str]) -> set[str]:
    """A function gets them all, unless it names one."""
    if metric.kind == "python" and not metric.output:
        return set(outputs)
    return {metric.output or outputs[0]} | outputs_read_as_sets(metric, outputs[0])


def outputs_read_as_sets(metric: Metric, first_output: str) -> set[str]:
    named = {metric.output or first_output, metric.scores, metric.classes, metric.count}
    return {name for name in named if name} if metric.kind == "detections" else set()


def why_blind(
    metric: Metric, output: str, truths: Iterable[Tensors], limit: float | None = None
) -> str | None:
    """Why it would be perfect for outputs that are wrong."""
    if metric.kind == "python":
        return None
    if limit is not None and limit <= 0:
        return "even a score of 0 is within its limit"
    if metric.kind == "detections":
        found = any(len(boxes) for truth in truths for boxes, _ in _boxes(metric, output, truth))
        return None if found else "the reference detects nothing"
    arrays = (truth[output] for truth in truths)
    right = next(arrays)
    alone = ({output: array} for array in chain([right], arrays))
    if right.dtype.kind == "f" and (lack := unproven(alone, {}).get(output)):
        return f"'{output}' {lack} in the reference"
    if (metric.kind, metric.k) == ("accuracy", 1):  # Even of a single score.
        return None
    if right.dtype.kind == "f" and _rows(right).shape[1] <= (1 if metric.kind == "cosine" else metric.k):
        return f"the rows of '{output}' have only {count(_rows(right).shape[1], 'value')}"
    return None


def score(
    metric: Metric,
    output: str,
    got: Tensors,
    truth: Tensors,
    labels: Array | None,
    threshold: float | None = None,
) -> Score:
    """For the built-in kinds. With a `threshold`, the output is a yes-or-no score."""
    if metric.kind == "detections":
        return _detections(metric, output, got, truth)
    found, right = np.asarray(got[output]), np.asarray(truth[output])
    if found.shape != right.shape:
        return Score(0, math.prod(right.shape[:-1]))
    if metric.kind == "cosine":
        found, right = (_rows(side).astype(np.float64) for side in (found, right))
        norms = np.linalg.norm(found, axis=1) * np.linalg.norm(right, axis=1)
        cosines = np.divide((found * right).sum(1), norms, out=(found == right).all(1) * 1.0, where=norms > 0)
        return Score(float(cosines.sum()), len(cosines))
    if threshold is not None:
        found = np.where(np.isnan(found), -1, found > threshold)
    wanted = _best(right, 1) if metric.kind == "agreement" else labels
    best = _best(found, metric.k)
    if wanted is None or wanted.size != len(best):
        raise InputError(f"The accuracy metric needs `labels:` with one label for each row of {output}.")
    return Score(float((best == wanted.reshape(-1, 1)).any(1).sum()), len(best))


def threshold_of(metric: Metric, references: Iterable[tuple[Array, Array]]) -> float | None:
    """Of outputs that have one score for each label: a probability's, or else a logit's."""
    if (metric.kind, metric.k) != ("accuracy", 1):
        return None
    threshold = 0.5
    for scores, labels in references:
        if scores.dtype.kind != "f" or scores.size != labels.size:
            return None
        threshold *= bool(((scores >= 0) & (scores <= 1)).all())
    return threshold


def _best(output: Array, k: int) -> Array:
    """The k best classes of each row. An integer output already names its class."""
    if output.dtype.kind != "f":
        return output.reshape(-1, 1)
    return np.argsort(-_rows(output), kind="stable")[:, :k]


def _rows(output: Array) -> Array:
    """A pooled map, as in (N, C, 1, 1), has rows of C values."""
    values = np.atleast_1d(output.squeeze(tuple(at for at in range(2, output.ndim) if output.shape[at] == 1)))
    return values.reshape(math.prod(values.shape[:-1]), values.shape[-1])


def _detections(metric: Metric, output: str, got: Tensors, truth: Tensors) -> Score:
    """F1 of boxes (x1, y1, x2, y2) that overlap and share a class."""
    from scipy.optimize import linear_sum_assignment

    ours, theirs = _boxes(metric, output, got), _boxes(metric, output, truth)
    # The boxes of an image that one side lacks are all unmatched.
    result = Score(0, sum(len(boxes) for boxes, _ in (*ours[len(theirs) :], *theirs[len(ours) :])))
    for (found, found_classes), (right, classes) in zip(ours, theirs, strict=False):
        low, high = np.maximum(found[:, None, :2], right[:, :2]), np.minimum(found[:, None, 2:], right[:, 2:])
        shared = np.clip(high - low, 0, None).prod(-1)
        areas = [(side[:, 2:] - side[:, :2]).prod(-1) for side in (found, right)]
        same = (shared >= _SAME_BOX_IOU * (areas[0][:, None] + areas[1] - shared)) & (shared > 0)
        same &= found_classes[:, None] == classes
        result += Score(
            2 * float(same[linear_sum_assignment(same, maximize=True)].sum()), len(found) + len(right)
        )
    return result


def _boxes(metric: Metric, output: str, outputs: Tensors) -> list[tuple[Array, Array]]:
    """Each image's boxes and classes, without padding."""
    boxes = np.asarray(outputs[output], np.float64)[..., :4]
    boxes = boxes if boxes.ndim == 3 else boxes[None]
    grid = boxes.shape[:2]
    classes = outputs[metric.classes].reshape(grid) if metric.classes else np.zeros(grid)
    valid: Any = (boxes[..., 2:] > boxes[..., :2]).all(-1)
    if metric.scores:
        valid &= outputs[metric.scores].reshape(grid) > 0
    if metric.count:
        valid &= np.arange(grid[1]) < outputs[metric.count].reshape(-1, 1)
    return [(image[keep], kinds[keep]) for image, kinds, keep in zip(boxes, classes, valid, strict=True)]
