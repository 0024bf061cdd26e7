"""Scores a cell's outputs with the model's task metrics, and says who lost what."""

import math
from collections.abc import Iterable

import numpy as np

from trtmatrix.checks.accuracy.expectation import Expectation
from trtmatrix.config.settings import Metric
from trtmatrix.core.arrays import Array
from trtmatrix.core.errors import InputError
from trtmatrix.core.results import Finding, MetricResult
from trtmatrix.graph.staged import Batch
from trtmatrix.judge.metrics import Score, allowed_drop, score, title
from trtmatrix.prepare.user_code import load_function
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.worker.tensors import Tensors


def judge_metric(
    cell: ReadyCell, expected: Expectation, metric: Metric
) -> tuple[MetricResult, Finding | None]:
    batches, output = cell.dataset.batches, metric.output or cell.model.outputs[0].name

    def total(results: Iterable[Tensors]) -> Score:
        scores = (
            _score(metric, output, batch, got, expected.original.truth(batch))
            for batch, got in zip(batches, results, strict=True)
        )
        return sum(scores, Score())

    reference, reached = (
        total(map(expected.original.truth, batches)),
        total(map(cell.got, range(len(batches)))),
    )
    ideal = total(map(expected.checker.truth, batches)) if expected.quantized else reference
    drop = allowed_drop(metric, expected.checker.level, reference)
    # A limit of the user's own covers all losses. The default covers only the runtime's.
    limit = (reference.value if metric.max_drop is not None else min(ideal.value, reference.value)) - drop
    passed = reached.value >= limit - 1e-12
    value = reached.value if math.isfinite(reached.value) else 0
    result = MetricResult(
        name=title(metric), value=value, reference=reference.value, limit=limit, passed=passed
    )
    message = f"The {title(metric)} is {reached.value:.4g}, against {reference.value:.4g} for the reference"
    if expected.quantized:
        message += f" and {ideal.value:.4g} for the {cell.id.precision} graph computed exactly"
    if not passed:
        return result, Finding(kind="inaccurate", severity="fail", message=f"{message} (limit {limit:.4g}).")
    if ideal.value < reference.value - drop:
        return result, Finding(
            kind="conversion-loss", severity="warning", message=f"{message}: quantizing lost it."
        )
    return result, None


def _score(metric: Metric, output: str, batch: Batch, got: Tensors, truth: Tensors) -> Score:
    got, truth = (_real_rows(side, batch) for side in (got, truth))
    labels: Array | None = np.load(batch.labels)[: batch.rows] if batch.labels else None
    if not (metric.kind == "python" and metric.python and metric.function):
        return score(metric, output, got, truth, labels)
    function = load_function(metric.python, metric.function)
    try:
        value = float(function(got, truth, labels))
    except Exception as error:
        raise InputError(f"The metric {metric.function} in {metric.python} failed: {error!r}") from error
    rows = len(truth[output]) if truth[output].ndim else 1
    return Score(value * rows, rows)


def _real_rows(outputs: Tensors, batch: Batch) -> Tensors:
    return {name: array[: batch.rows] if array.ndim else array for name, array in outputs.items()}
