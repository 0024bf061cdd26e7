"""The reference's outputs with a few nodes computed by the runtime that overruled it."""

from pathlib import Path

from trtmatrix.checks.cuts.cutter import GraphCutter
from trtmatrix.graph.assembly import alias
from trtmatrix.graph.index import Steps
from trtmatrix.runtime.references import TVM
from trtmatrix.worker import tensors


def corrected_reference(cutter: GraphCutter, steps: Steps) -> dict[Path, Path]:
    """A tensor folder for the inputs of each batch."""
    cell, session, piece, truth = cutter.cell, cutter.session, cutter.piece(steps), {}
    for number, batch in enumerate(cell.dataset.batches):
        cut = cutter.given(batch).cut(piece)
        opinion = tensors.load(session.references(cut.folder).exact(cut.graph, TVM).outputs(cut.batch.inputs))
        cut.discard()
        downstream = cutter.given(batch, {name: opinion[alias(name)] for name in piece.outputs})
        truth[batch.inputs] = cell.results / "corrected" / str(number)
        tensors.save(truth[batch.inputs], downstream.values(cutter.index.outputs))
    return truth
