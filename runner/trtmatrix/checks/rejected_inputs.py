"""Inputs that the reference rejects, as every cell does, are no fault of a release."""

from collections.abc import Sequence
from pathlib import Path

import onnx

from trtmatrix.checks.accuracy.expectation import expectation_of
from trtmatrix.checks.cuts.trial import mentioned
from trtmatrix.core.check_result import CheckResult
from trtmatrix.core.errors import InputError
from trtmatrix.core.results import Failure
from trtmatrix.core.words import some
from trtmatrix.graph import onnx_file
from trtmatrix.graph.staged import Batch
from trtmatrix.prepare.rows import one_row
from trtmatrix.runtime.context import RunContext
from trtmatrix.runtime.evaluator import NoReferenceError, Source
from trtmatrix.runtime.ready import ReadyCell

_MOST_ROWS_TRIED = 256


def rejected_inputs(context: RunContext, tried: Sequence[tuple[ReadyCell, CheckResult]]) -> Failure | None:
    """`tried` holds each cell's execution. Raises InputError where the inputs are the user's own."""
    stopped = [
        pair for pair in tried if (failure := pair[1].failure) and failure.stage in ("build", "inference")
    ]
    if not stopped:
        return None
    cell, result = stopped[0]
    batch = cell.dataset.batches[result.figures.failing_batch or 0]
    graph, source = cell.model.graph, expectation_of(context, cell).original.source
    reference = context.references.exact(graph) if graph and batch.expected else source
    if reference is None or not (refusal := _refusal(reference, batch.inputs)):
        return None
    proto = onnx.load(graph.path, load_external_data=False) if graph else onnx.ModelProto()
    nodes = sorted(mentioned(refusal, {node.name for node in onnx_file.nodes(proto)}))
    at = f", at the node {some(nodes)}" if nodes else ""
    if cell.dataset.synthetic:
        text = f"No synthetic inputs were found that the model accepts{at}. Give it `inputs:`. {refusal}"
        return Failure(stage="inference", cause="unavailable", text=text)
    if not all(result.failure for _, result in tried):
        return None  # One release takes them, so the others may well have changed.
    data = f".data.{cell.id.shape}" if cell.id.shape in cell.plan.model.data else ""
    raise InputError(
        f"models.{cell.id.model}{data}.inputs: the model rejects {_sample(context, reference, batch)}{at}, "
        f"in the reference as in every environment. {refusal}"
    )


def _refusal(reference: Source, inputs: Path) -> str | None:
    try:
        reference.outputs(inputs)
    except NoReferenceError as error:
        return str(error) if error.failure.stage == "inference" else None
    return None


def _sample(context: RunContext, reference: Source, batch: Batch) -> str:
    rows = range(min(batch.rows or batch.size, _MOST_ROWS_TRIED))
    bad = (row for row in rows if _refusal(reference, one_row(batch, row, batch.size, context.cache)))
    return (
        batch.name if (row := next(bad, None)) is None else f"sample {row} (counting from 0) of {batch.name}"
    )
