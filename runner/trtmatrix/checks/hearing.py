"""Finds each place at which cells and the reference part, and asks independent runtimes about it."""

from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

from trtmatrix.checks.checked import CheckedCell
from trtmatrix.checks.cuts.cutter import GraphCutter
from trtmatrix.checks.cuts.search import FailingCut, Search
from trtmatrix.checks.cuts.session import TrialSession
from trtmatrix.core.errors import UnavailableError
from trtmatrix.core.log import log
from trtmatrix.core.words import some
from trtmatrix.graph.index import GraphIndex, Piece, Steps, inner_nodes
from trtmatrix.graph.origins import users_nodes
from trtmatrix.graph.staged import Batch
from trtmatrix.judge.outputs import faults
from trtmatrix.runtime.deadline import Deadline, OutOfTimeError
from trtmatrix.runtime.evaluator import NoReferenceError
from trtmatrix.runtime.jobs import nodes_added_to
from trtmatrix.runtime.references import ONNX_REFERENCE, TVM
from trtmatrix.worker import tensors

Side = Literal["reference", "cell"] | None
_SEARCH_SECONDS, _WITNESS_SECONDS, _HEARING_SECONDS = 60, 120, 300
_MOST_BATCHES = 8
_ENOUGH_UPHELD = 3  # A release that is wrong in more kinds of operator is wrong everywhere.


class Doubt(NamedTuple):
    """A place that nothing settled."""

    nodes: list[str]
    """Empty if it was not found in time."""
    has_witness: bool = False
    """Whether one of the runtimes agrees with the cell."""


class Ruling(NamedTuple):
    """A place at which the reference is wrong."""

    piece: Piece
    nodes: list[str]
    """The user's nodes in it."""
    operators: set[str]

    def places_in(self, index: GraphIndex) -> list[Steps]:
        """In another form of the graph: the nodes of its names, or else each one of its operators."""
        if named := index.named(self.nodes):
            return [tuple(named)]
        return [(step,) for step in index.steps if index.nodes[step].op_type in self.operators]


class Hearing:
    """Of cells that run one graph. What is settled for one holds for the others."""

    def __init__(self, session: TrialSession) -> None:
        self._session = session
        self._settled: set[int] = set()
        self._deadline = Deadline.after(_HEARING_SECONDS)
        self._upheld = 0
        self.overruled: list[Ruling] = []

    @property
    def nodes(self) -> list[str]:
        return [node for ruling in self.overruled for node in ruling.nodes]

    def hear(self, cell: CheckedCell, *, grave: bool, in_full: bool) -> Doubt | None:
        """Unless `in_full`, one fault of the cell's own is enough. If `grave`, TVM is always asked."""
        ready, batches = cell.ready, _disputed_batches(cell)
        assert ready.graph
        unsearched = GraphCutter(self._session, ready, ready.graph, batches[0])
        added = nodes_added_to(self._session.context, ready)
        for batch in batches:
            while True:
                try:
                    failing = self._next_place(cutter := unsearched.given(batch))
                except OutOfTimeError:
                    return Doubt([]) if self.overruled or not self._upheld else None
                if not (failing or self._settled):
                    return None  # Run again, it agrees with the reference.
                if not failing:
                    break
                nodes = users_nodes(cutter.index, failing.steps, added)
                self._session.context.progress(f"{cell.id}: asking other runtimes about {some(nodes)}")
                first = self._side_of(ONNX_REFERENCE, failing)
                second = "reference" if first == "reference" and not grave else self._side_of(TVM, failing)
                if second == "cell" and first != "reference":
                    operators = {cutter.index.nodes[step].op_type for step in failing.steps}
                    self.overruled.append(Ruling(cutter.piece(failing.steps), nodes, operators))
                    self._settled.update(failing.steps)
                elif second == "cell" or "reference" not in (first, second):
                    return Doubt(nodes, "cell" in (first, second))
                elif in_full and self._upheld < _ENOUGH_UPHELD:
                    self._upheld += 1
                    self._settle_operators(cutter, failing)
                else:
                    return None
        return None

    def _next_place(self, cutter: GraphCutter) -> FailingCut | None:
        """None where the cell, run again, agrees with the reference about all that is not settled."""
        self._deadline.seconds_left()
        self._session.deadline.at = Deadline.after(_SEARCH_SECONDS).at
        search = Search(cutter, None)
        with suppress(OutOfTimeError):
            search.narrow([], skip=self._settled)
        if not search.best:
            self._session.deadline.seconds_left()
        return search.best

    def _settle_operators(self, cutter: GraphCutter, failing: FailingCut) -> None:
        """A release that is wrong in one convolution is wrong in fifty, which need not all be asked about."""
        index = cutter.index
        kinds = {step: {node.op_type for node in inner_nodes(index.nodes[step])} for step in index.steps}
        wrong = [kinds[step] for step in failing.steps]
        self._settled.update(step for step in index.steps if kinds[step] in wrong)

    def _side_of(self, witness: str, failing: FailingCut) -> Side:
        """None where the witness cannot be had, cannot run the cut, or agrees with neither."""
        cut, outcome = failing.cut, failing.outcome
        assert outcome.evidence
        references = self._session.references(cut.folder)
        try:
            references.runtimes[witness].start()
            self._session.deadline.at = Deadline.after(_WITNESS_SECONDS).at
            opinion = tensors.mapped(references.exact(cut.graph, witness).outputs(cut.batch.inputs))
        except (NoReferenceError, UnavailableError, OutOfTimeError) as error:
            log.info("%s gave no opinion: %r", witness, error)
            return None
        if not faults(opinion, outcome.evidence):
            return "reference"
        return None if faults(outcome.got, replace(outcome.evidence, truth=opinion)) else "cell"


def _disputed_batches(cell: CheckedCell) -> list[Batch]:
    """The one that failed it, each output's worst, and then the others: a defect may need certain values."""
    batches, accuracy = cell.ready.dataset.batches, cell.figures.accuracy
    failing = batches[cell.figures.failing_batch or 0]
    worst = {output.worst_sample for output in accuracy.outputs} if accuracy else set()
    return sorted(batches, key=lambda batch: (batch != failing, batch.name not in worst))[:_MOST_BATCHES]
