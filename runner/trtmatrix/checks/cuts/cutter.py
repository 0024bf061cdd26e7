"""A graph with one sample's reference values, from which any part can be cut out and run."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import onnx_ir as ir

from trtmatrix.checks.cuts.session import TrialSession
from trtmatrix.core.arrays import Array
from trtmatrix.graph.assembly import Axes, Feed, alias, assemble
from trtmatrix.graph.editor import Chain, in_series, summarise, summary_name
from trtmatrix.graph.index import GraphIndex, Piece, Steps
from trtmatrix.graph.staged import Batch, Graph
from trtmatrix.graph.staging import save_derived
from trtmatrix.runtime.evaluator import NoReferenceError
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.worker import tensors
from trtmatrix.worker.backend import Job
from trtmatrix.worker.tensors import Tensors

Profile = dict[str, list[list[int]]]


@dataclass(frozen=True)
class Cut:
    """A model and its inputs, in a folder of their own."""

    folder: Path
    profile: Profile

    @property
    def graph(self) -> Graph:
        return Graph(self.folder / "model.onnx", self.folder.name, (), ())

    @property
    def batch(self) -> Batch:
        return Batch("the cut-out's inputs", self.folder / "inputs")

    def job(self, cell: ReadyCell) -> Job:
        sample = str(self.batch.inputs)
        calibration = [sample] if cell.job.calibration else []
        model = str(self.graph.path)
        options = {name: value for name, value in cell.job.options.items() if name != "extra_outputs"}
        return replace(
            cell.job,
            model=model,
            profile=self.profile,
            profiles=[],
            sample=sample,
            calibration=calibration,
            options=options,
        )

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


class GraphCutter:
    """Whatever needs reference values raises NoReferenceError."""

    def __init__(self, session: TrialSession, cell: ReadyCell, graph: Graph, batch: Batch) -> None:
        self.session, self.cell, self.batch = session, cell, batch
        self.index = GraphIndex(graph.path)
        self.dynamic = False
        """Whether cuts keep dynamic axes and their shape arithmetic. Otherwise both are fixed."""
        self.folded = False
        """Whether cuts hold constants in place of the nodes that compute them."""
        self._inputs = tensors.mapped(batch.inputs)
        self._known = dict(self._inputs)

    def given(self, batch: Batch, known: Tensors | None = None) -> Self:
        """For another sample. `known` stands in for what the reference would compute."""
        other = copy(self)
        other.batch, other._inputs = batch, tensors.mapped(batch.inputs)
        other._known = other._inputs | (known or {})
        return other

    def piece(self, steps: Steps, expose: Sequence[str] = ()) -> Piece:
        wanted = (*self.cell.plan.environment.build.extra_outputs, *expose)
        exposed = [name for name in wanted if self.index.producer.get(name) in steps]
        return self.index.piece(steps, with_sizes=self.dynamic, folded=self.folded, expose=exposed)

    def inner_tensors(self, steps: Steps) -> list[str]:
        """Those that only the steps themselves read, and that a fusion could do away with."""
        outputs, index = self.piece(steps).outputs, self.index
        made = (name for step in steps for name in index.results(step) if index.readers(name))
        return [name for name in made if name not in outputs and index.can_be_output(name)]

    def values(self, names: Iterable[str]) -> Tensors:
        """Computed on demand, from the nearest that are known: all of a model's tensors may not fit."""
        wanted = list(dict.fromkeys(names))
        if missing := [name for name in wanted if name not in self._known]:
            found = self._evaluate(self.index.upstream(missing, self._known), self._known)
            self._known |= {name: found[alias(name)] for name in missing}
        return {name: self._known[name] for name in wanted}

    def summaries(self, names: Sequence[str], summary: Chain, inputs: Tensors) -> Tensors:
        """A small figure for each of many tensors, from one run."""
        piece = self.index.upstream([name for name in names if name in self.index.producer])
        piece = replace(piece, inputs=tuple(dict.fromkeys([*piece.inputs, *inputs])))
        found = self._evaluate(piece, inputs, lambda model: summarise(model, map(alias, names), [summary]))
        return {name: found[summary_name(number)] for number, name in enumerate(names)}

    def cut(self, *pieces: Piece) -> Cut:
        known = self.values(name for piece in pieces for name in piece.inputs)
        values = {name: self._typed(name, array) for name, array in known.items()}
        ranges = {name: self._range(name, array) for name, array in values.items()}
        axes = {name: self._axes(name, ranges[name]) for name in values}
        frozen = frozenset(self.index.sizes | self.index.constants)
        model, inputs = assemble(self.index, pieces, Feed(values, frozen, axes))
        profile = {alias(n, number): ranges[n] for number, piece in enumerate(pieces) for n in piece.inputs}
        return self.keep(model, inputs, {name: profile[name] for name in inputs})

    def keep(self, model: ir.Model, inputs: Tensors, profile: Profile) -> Cut:
        self.session.deadline.seconds_left()
        cut = Cut(self.session.folder(), profile)
        save_derived(model, self.index.path, cut.graph.path)
        tensors.save(cut.batch.inputs, inputs)
        return cut

    def _evaluate(
        self, piece: Piece, values: Tensors, edit: Callable[[ir.Model], None] = lambda model: None
    ) -> Tensors:
        model, inputs = assemble(self.index, [piece], Feed(values))
        edit(model)
        cut, kept = self.keep(model, inputs, {}), self.session.folder()
        try:
            outputs = self.session.references(cut.folder).exact(cut.graph).outputs(cut.batch.inputs)
            return tensors.mapped(outputs.replace(kept))
        finally:
            cut.discard()

    def _typed(self, name: str, array: Array) -> Array:
        """The reference computes all in FP32."""
        with np.errstate(over="ignore"):
            return array.astype(np.float16) if self.index.types.get(name) == ir.DataType.FLOAT16 else array

    def _range(self, name: str, array: Array) -> list[list[int]]:
        if self.dynamic and name in self._inputs:
            return self.cell.job.profile[name]
        others = (extent[name].tolist() for extent in self._extents if name in extent) if self.dynamic else ()
        sizes = list(zip(array.shape, *(shape for shape in others if len(shape) == array.ndim), strict=True))
        return [[min(axis) for axis in sizes], list(array.shape), [max(axis) for axis in sizes]]

    def _axes(self, name: str, extent: list[list[int]]) -> Axes:
        declared = {spec.name: spec.shape for spec in self.cell.graph.inputs} if self.cell.graph else {}
        if self.dynamic and (shape := declared.get(name)):
            return shape
        return [low if low == high else None for low, high in zip(extent[0], extent[2], strict=True)]

    @cached_property
    def _extents(self) -> list[Tensors]:
        """The shape of every tensor that can enter a cut, at both ends of the optimisation profile."""
        index, extents = self.index, []
        names = {name for step in index.steps for name in self.piece((step,)).inputs} - self._inputs.keys()
        for end in (0, 2):
            inputs = {n: np.resize(a, self.cell.job.profile[n][end]) for n, a in self._inputs.items()}
            with suppress(NoReferenceError):
                extents.append(self.summaries(sorted(names), in_series("Shape"), inputs))
        return extents
