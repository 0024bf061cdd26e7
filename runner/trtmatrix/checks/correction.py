"""The reference's outputs with a few nodes computed by the runtime that overruled it."""

from collections.abc import Iterable
from pathlib import Path

from trtmatrix.checks.cuts.cutter import GraphCutter
from trtmatrix.graph.assembly import alias
from trtmatrix.graph.index import Piece
from trtmatrix.runtime.references import TVM
from trtmatrix.store.cache import digest
from trtmatrix.worker import tensors
from trtmatrix.worker.tensors import Tensors


def corrected_reference(cutter: GraphCutter, overruled: Iterable[Piece]) -> dict[Path, Path]:
    """A tensor folder for the inputs of each batch. Each correction feeds those that follow it."""
    cell, session, truth = cutter.cell, cutter.session, {}
    pieces = sorted(overruled, key=lambda piece: max(piece.nodes))
    for number, batch in enumerate(cell.dataset.batches):
        known: Tensors = {}
        for piece in pieces:
            cut = cutter.given(batch, known).cut(piece)
            opinion = tensors.load(
                session.references(cut.folder).exact(cut.graph, TVM).outputs(cut.batch.inputs)
            )
            cut.discard()
            known |= {name: opinion[alias(name)] for name in piece.outputs}
        truth[batch.inputs] = cell.results / "corrected" / digest(cutter.index.path, number)
        tensors.save(truth[batch.inputs], cutter.given(batch, known).values(cutter.index.outputs))
    return truth
