"""Narrows a fault down to the fewest nodes that still show it."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import onnx
import onnx_ir as ir

from trtmatrix.checks.accuracy.expectation import expectation_of
from trtmatrix.checks.cuts.cutter import Cut, GraphCutter
from trtmatrix.checks.cuts.shrink import halve, thin_out
from trtmatrix.checks.cuts.trial import Outcome, execute, judged, mentioned, same_error
from trtmatrix.core import words
from trtmatrix.core.arrays import Array
from trtmatrix.core.results import Failure
from trtmatrix.graph.assembly import alias
from trtmatrix.graph.index import Piece, Steps, inner_nodes
from trtmatrix.judge.difference import difference
from trtmatrix.runtime.evaluator import NoReferenceError
from trtmatrix.runtime.ready import ReadyCell

_MOST_SLICES = 32
_FEWEST_SLICED = 4


@dataclass(frozen=True)
class FailingCut:
    """A cut that shows the fault."""

    steps: Steps
    size: int
    """Its nodes, with those that only serve the steps."""
    cut: Cut
    outcome: Outcome


class Search:
    """`failure` is the cell's own, or None for a wrong result. `best` holds whenever the time runs out."""

    def __init__(self, cutter: GraphCutter, failure: Failure | None) -> None:
        self.cutter, self._failure = cutter, failure
        self.best: FailingCut | None = None
        self._session, self._cell, self._index = cutter.session, cutter.cell, cutter.index
        self._node_names = {inner.name for node in self._index.nodes for inner in inner_nodes(node)}
        self._names = self._node_names | self._index.types.keys()
        self._asked: dict[tuple[Piece, bool], bool] = {}
        self._innocent: ReadyCell | None = None

    def narrow(
        self, suspects: Sequence[Sequence[str]], innocent: ReadyCell | None = None, skip: Collection[int] = ()
    ) -> None:
        """`suspects` are nodes to try first. With `innocent`, only cuts that pass there count."""
        self.best, self._asked, self._innocent, self.cutter.folded = None, {}, innocent, False
        named = self._index.named(mentioned(self._failure.text if self._failure else "", self._node_names))
        hints = [self._steps(self._index.named(names)) for names in suspects]
        hints += [self._steps(named), self._index.around(named)]
        whole = tuple(step for step in self._index.steps if step not in skip)
        if not (any(map(self._shows, hints)) or self._slice(whole) or self._shows(whole)):
            self.cutter.dynamic = True
            if not self._shows(whole):
                return
        while self.best and self._slice(self.best.steps):
            pass
        if self.best:
            steps = thin_out(halve(self.best.steps, self._shows), self._shows)
            self.cutter.folded = True
            self.cutter.folded = self._shows(steps)

    def attempt(self, cell: ReadyCell, cut: Cut) -> Outcome:
        return judged(self._session, cell, cut, execute(self._session, cell, cut))

    def needs_no_node(self, failing: FailingCut) -> bool:
        """Whether a model that has nothing to do with this one fails alike."""
        op = "Abs" if any(self._index.nodes[step].op_type == "Neg" for step in failing.steps) else "Neg"
        header = '<ir_version: 7, opset_import: ["": 13]>'
        model = onnx.parser.parse_model(f"{header} g (float[4,4] x) => (float[4,4] y) {{ y = {op}(x) }}")
        model.graph.node[0].name = "control"
        cut = self.cutter.keep(
            ir.from_proto(model), {"x": np.arange(-8, 8, dtype=np.float32).reshape(4, 4)}, {}
        )
        return self._fault_in(cut) is not None

    def curing_tensor(self, failing: FailingCut) -> str | None:
        """One that, as an extra output, keeps the whole model from failing: it breaks a fusion."""
        for name in self.cutter.inner_tensors(failing.steps):
            if self._passes(failing.steps, name) and self._passes(self._index.steps, name):
                return name
        return None

    def _passes(self, steps: Steps, exposed: str) -> bool:
        cut = self.cutter.cut(self.cutter.piece(steps, [exposed]))
        return self.attempt(self._cell, cut).passed

    def _steps(self, nodes: Sequence[int]) -> Steps:
        return tuple(step for step in self._index.steps if step in nodes)

    def _shows(self, steps: Steps) -> bool:
        """A cut that cannot be made, fails in another way or cannot be judged is not guilty."""
        key = self.cutter.piece(steps), self.cutter.dynamic
        if steps and key not in self._asked:
            self._asked[key] = False
            self._session.context.progress(
                f"{self._cell.id}: explaining, with {words.count(len(steps), 'node')}"
            )
            with suppress(NoReferenceError):
                cut = self.cutter.cut(key[0])
                outcome = self._fault_in(cut)
                if outcome and (not self._innocent or self.attempt(self._innocent, cut).passed):
                    self._asked[key] = True
                    self._adopt(FailingCut(steps, len(key[0].nodes), cut, outcome))
                else:
                    cut.discard()
        return self._asked.get(key, False)

    def _adopt(self, failing: FailingCut) -> None:
        if self.best:
            self.best.cut.discard()
        self.best = failing

    def _fault_in(self, cut: Cut) -> Outcome | None:
        if self._failure is None:
            outcome = self.attempt(self._cell, cut)
            return outcome if outcome.faults else None
        outcome = execute(self._session, self._cell, cut, only_build=self._failure.stage == "build")
        return (
            outcome if outcome.error and same_error(outcome.error, self._failure.text, self._names) else None
        )

    def _slice(self, steps: Steps) -> bool:
        """Many cuts in one build. Later tries move the borders, which may have split a fusion."""
        if self._failure or len(steps) < _FEWEST_SLICED:
            return False
        size = math.ceil(len(steps) / _MOST_SLICES)
        for width, shift in ((size, 0), (size + 1, 0), (size + 1, (size + 1) // 2)):
            slices = [steps[max(start, 0) : start + width] for start in range(-shift, len(steps), width)]
            with suppress(NoReferenceError):
                if self._shows(self._furthest_off(slices)):
                    return True
        return False

    def _furthest_off(self, slices: Sequence[Steps]) -> Steps:
        """Each slice is fed reference values, so its error is its own. This is a hint and no verdict."""
        pieces = [self.cutter.piece(steps) for steps in slices]
        truth = self.cutter.values(name for piece in pieces for name in (*piece.inputs, *piece.outputs))
        cut = self.cutter.cut(*pieces)
        got = execute(self._session, self._cell, cut).got
        errors = [
            max((_error(got.get(alias(name, number)), truth[name]) for name in piece.outputs), default=0)
            for number, piece in enumerate(pieces)
        ]
        cut.discard()
        # Below its precision's floor, no error is a fault.
        worst = max(errors)
        return (
            slices[errors.index(worst)]
            if worst > expectation_of(self._session.context, self._cell).checker.level.floor
            else ()
        )


def _error(got: Array | None, truth: Array) -> float:
    if got is None:
        return 0
    if got.shape != truth.shape:
        return math.inf
    error = difference(got, truth)
    if error.non_finite:
        return math.inf
    return max(error.rel_l2, error.mismatches / max(error.elements, 1))
