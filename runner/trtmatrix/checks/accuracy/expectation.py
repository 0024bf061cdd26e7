"""What one cell should give, and who says so."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from trtmatrix.checks.accuracy.checker import OutputChecker
from trtmatrix.graph.convert import ConversionError
from trtmatrix.graph.staged import Graph
from trtmatrix.judge.levels import Level, level_of
from trtmatrix.judge.metrics import outputs_read_as_sets
from trtmatrix.runtime.context import RunContext
from trtmatrix.runtime.evaluator import Source
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.runtime.references import ONNX_RUNTIME, TENSORFLOW


@dataclass(frozen=True)
class Expectation:
    original: OutputChecker
    """Judges against the model as the user gave it."""
    against: str
    """What that takes as the truth, in words."""
    checker: OutputChecker
    """Judges what the runtime answers for. Quantizing is meant to lose something, so that is left out."""
    ideal: Source | None
    """Computes the cell's own graph exactly as it is typed, where that is not the model as given."""
    corrected_at: Sequence[str] = ()

    @property
    def quantized(self) -> bool:
        return self.checker.source is not self.original.source

    def overruled(
        self,
        truth: Mapping[Path, Path],
        unquantized: Mapping[Path, Path] | None,
        against: str,
        nodes: Sequence[str],
    ) -> Expectation:
        """With other outputs as the truth that the runtime answers to, and as the model's own."""
        checker = replace(self.checker, source=_Given(truth))
        if self.quantized:
            original = replace(self.original, source=_Given(unquantized)) if unquantized else self.original
            return Expectation(original, against, checker, checker.source, nodes)
        return Expectation(checker, against, checker, None, nodes)


@dataclass(frozen=True)
class _Given:
    folders: Mapping[Path, Path]

    def outputs(self, inputs: Path) -> Path:
        return self.folders[inputs]


def expectation_of(context: RunContext, cell: ReadyCell) -> Expectation:
    references, model, graph = context.references, cell.model, cell.graph
    if cell.dataset.batches[0].expected:
        source, against = None, "the expected outputs"
    elif model.saved_model:
        source, against = references.tensorflow(model.saved_model), TENSORFLOW
    else:
        assert model.graph
        source, against = references.exact(model.graph), ONNX_RUNTIME

    def level(of: Graph | None) -> Level:
        types = references.traits(of).types if of else set()
        return level_of(cell.id.precision, types, cell.plan.environment.on_gpu)

    sets = (outputs_read_as_sets(metric, model.outputs[0].name) for metric in cell.plan.model.metrics)
    original = checker = OutputChecker(
        references,
        level(model.graph),
        model.graph,
        source,
        cell.plan.model.tolerances,
        detections=frozenset().union(*sets),
        batches=cell.dataset.batches,
    )
    ideal = references.as_typed(graph) if graph and graph != model.graph else None
    if cell.id.precision in ("int8", "fp8"):
        if graph and ideal:
            ideal = references.exact(graph)
            checker = replace(original, level=level(graph), graph=graph, source=ideal)
        elif cell.job.method == "flags":
            with suppress(ConversionError):
                quantized = context.materials.variant(cell.id.model, "int8", cell.id.shape)
                data = context.materials.calibration(cell.id.model, cell.id.shape)
                converted = quantized != model.graph and not cell.plan.file
                checker = replace(original, quantized=quantized, calibration=data if converted else None)
    return Expectation(original, against, checker, ideal)
