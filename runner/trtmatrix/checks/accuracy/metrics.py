"""Scores a cell's outputs with the model's task metrics, and says who lost what."""

import math
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from trtmatrix.checks.accuracy.expectation import Expectation
from trtmatrix.config.settings import Metric
from trtmatrix.core.arrays import Array
from trtmatrix.core.errors import InputError
from trtmatrix.core.results import Finding, MetricResult
from trtmatrix.graph.convert import ConversionError
from trtmatrix.graph.staged import Batch
from trtmatrix.judge.metrics import Score, allowed_drop, most_drop, outputs_scored, score, threshold_of, title
from trtmatrix.prepare.user_code import load_function
from trtmatrix.runtime.evaluator import Evaluator, NoReferenceError
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.worker import tensors
from trtmatrix.worker.tensors import Tensors


def judge_metric(
    cell: ReadyCell, expected: Expectation, metric: Metric, unjudged: set[str]
) -> tuple[MetricResult, Finding | None]:
    """`unjudged` are the outputs that are not compared element by element."""
    batches, names = cell.dataset.batches, [spec.name for spec in cell.model.outputs]

    output, original = metric.output or names[0], expected.original
    labelled = (
        (scores[: batch.rows], np.load(batch.labels)[: batch.rows])
        for batch in batches
        if batch.labels and (scores := original.reference(batch).get(output)) is not None and scores.ndim
    )
    threshold = threshold_of(metric, labelled)

    def total(results: Iterable[Tensors]) -> Score:
        scores = (
            _score(metric, output, batch, got, original.reference(batch), threshold)
            for batch, got in zip(batches, results, strict=True)
        )
        return sum(scores, Score())

    reference = total(map(original.reference, batches))
    if not math.isfinite(reference.value):
        raise InputError(
            f"The metric {title(metric)} is {reference.value} for the reference itself, which leaves no "
            "limit. Make it finite, as with a small number added to a divisor."
        )
    try:
        reached = total(map(cell.got, range(len(batches))))
    except InputError as error:  # It took the reference's outputs, so these are at fault.
        message = f"{error}. It takes the reference's outputs, and not this cell's."
        result = MetricResult(name=title(metric), value=0, reference=reference.value, passed=False)
        return result, Finding(kind="inaccurate", severity="fail", message=message)
    ideal = reference
    with suppress(InputError):
        ideal = total(map(expected.checker.reference, batches)) if expected.quantized else reference
    if metric.max_drop is None:
        unsettled = not unjudged.isdisjoint(outputs_scored(metric, names))
        drop = allowed_drop(metric, expected.checker.level, reference, unsettled)
        limit = max(min(ideal.value, reference.value) - drop, reference.value - most_drop(reference))
    else:
        drop, limit = metric.max_drop, reference.value - metric.max_drop
    passed = reached.value >= limit - 1e-12
    value = reached.value if math.isfinite(reached.value) else 0
    result = MetricResult(
        name=title(metric), value=value, reference=reference.value, limit=limit, passed=passed
    )
    message = f"The {title(metric)} is {reached.value:.4g}, against {reference.value:.4g} for the reference"
    if expected.quantized:
        message += f" and {ideal.value:.4g} for the {cell.id.precision} graph computed exactly"
    if passed:
        warning = Finding(
            kind="conversion-loss", severity="warning", message=f"{message}: quantizing lost it."
        )
        return result, warning if ideal.value < reference.value - drop else None
    message += f" (limit {limit:.4g})."
    if ideal.value < limit:
        message += " Quantizing lost it, not the runtime."
    with suppress(NoReferenceError, ConversionError, InputError):
        if graphs := _calibrated_both_ways(cell, expected):
            given, fitted = (
                total(tensors.mapped(g.outputs(b.inputs)) for b in batches).value for g in graphs
            )
            if given < limit and fitted > (given + reference.value) / 2:
                message += (
                    f" The calibration data is the cause: calibrated on the inputs, it is {fitted:.4g}."
                )
    return result, Finding(kind="inaccurate", severity="fail", message=message)


def _calibrated_both_ways(cell: ReadyCell, expected: Expectation) -> tuple[Evaluator, Evaluator] | None:
    """The INT8 graph from the user's calibration data, and one from the inputs themselves."""
    checker, model, data = expected.checker, cell.model.graph, cell.dataset
    given = checker.graph if expected.quantized else checker.quantized
    if not (given and model and cell.plan.model.calibration) or cell.plan.file or given == model:
        return None
    references = checker.references
    return references.exact(given), references.exact(references.int8(model, data))


def _score(
    metric: Metric, output: str, batch: Batch, got: Tensors, truth: Tensors, threshold: float | None
) -> Score:
    got, truth = (_real_rows(side, batch) for side in (got, truth))
    labels: Array | None = np.load(batch.labels)[: batch.rows] if batch.labels else None
    if not (metric.kind == "python" and metric.python and metric.function):
        if output not in truth:
            raise InputError(f"The {title(metric)} needs '{output}' among the `expected` outputs.")
        return score(metric, output, got, truth, labels, threshold)
    function = load_function(metric.python, metric.function)
    try:
        value = float(function(got, truth, labels))
    except Exception as error:
        raise InputError(f"The metric {metric.function} in {metric.python} failed: {error!r}") from error
    first = truth.get(output, got[output])
    rows = len(first) if first.ndim else 1
    return Score(value * rows, rows)


def _real_rows(outputs: Tensors, batch: Batch) -> Tensors:
    return {name: array[: batch.rows] if array.ndim else array for name, array in outputs.items()}
