"""Says what a model should give at one precision, and judges outputs against that."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import numpy as np

from trtmatrix.config.settings import Tolerance
from trtmatrix.core.arrays import Array
from trtmatrix.core.threads import once
from trtmatrix.core.traits import OutputTraits, Traits
from trtmatrix.graph.rounding import CONTROLS, UNROUNDED, controls
from trtmatrix.graph.staged import Batch, Dataset, Graph
from trtmatrix.judge.difference import is_float
from trtmatrix.judge.evidence import Evidence, RoundedRun
from trtmatrix.judge.fault import Fault
from trtmatrix.judge.levels import Level
from trtmatrix.judge.outputs import Assessment, assess
from trtmatrix.runtime.evaluator import NoReferenceError, Source
from trtmatrix.runtime.references import References
from trtmatrix.worker import tensors
from trtmatrix.worker.tensors import Tensors

# Each width rounds differently, which gives independent looks at the noise. Two are enough to pass an
# output; all are asked before one is failed. The coarse ones reveal ties and thresholds nearby.
_FIRST_WIDTHS = (0, 1)
_ALL_WIDTHS = (*_FIRST_WIDTHS, 2, -1, -2, -3)
# Those may all move a near tie apart, or only as far as a round threshold. So behind a comparison or a
# choice, the errors are also applied in both directions, and a little further.
_TIE_WIDTHS, _TIE_GAINS = (-2, -3, -4), (1.25, -1.25)
# Flipped steps move a quantized network as far as those do. Only these show which rows it may still lose.
_QUANTIZED_TIE_WIDTHS = (-5, -6, -7)
# There each gain flips other steps, so a probe and its opposite may both miss a tie.
_QUANTIZED_TIE_GAINS = (0.8, -0.8)
# Quantizing may spare a small output by luck. These make values take other steps, as a runtime's do.
_OTHER_STEPS_WIDTHS = (0, -1, -2, -3)
_AS_SET = {"selected": True, "stepwise": True, "in_order": False, "scores": None, "ranks": None}


@dataclass(frozen=True)
class OutputChecker:
    references: References
    level: Level
    graph: Graph | None
    """The graph whose sensitivity to rounding sets the limits."""
    source: Source | None
    """Where the truth comes from. None: each batch's `expected`."""
    tolerances: Mapping[str, Tolerance] = field(default_factory=dict)
    quantized: Graph | None = None
    """For a runtime that quantizes by itself: a graph whose loss shows what quantizing may cost."""
    calibration: Dataset | None = None
    """That graph's data. Before such a runtime fails, the layers that the graph spares are quantized too."""
    detections: frozenset[str] = frozenset()
    """Outputs that the user says are sets of rows."""
    batches: tuple[Batch, ...] = ()
    """All that it will judge. They may switch a random operator off."""

    @property
    def traits(self) -> Traits:
        traits = self.references.traits(self.graph) if self.graph else Traits()
        picked = {
            name: traits.outputs.get(name, OutputTraits()).model_copy(update=_AS_SET)
            for name in self.detections
        }
        return traits.model_copy(update={"outputs": traits.outputs | picked})

    @property
    def ignored(self) -> list[str]:
        return [name for name, tolerance in self.tolerances.items() if tolerance.ignore] + self.random

    @property
    @once
    def random(self) -> list[str]:
        """The outputs that a random operator's values reach, given these inputs."""
        traits = self.traits.outputs
        random = [name for name in traits if traits[name].random]
        still, sampled = set(random), {name for name in random if traits[name].sampled}
        if not (self.graph and self.batches):
            return random
        try:
            for batch, odd_ones_up in product(self.batches, (True, False)):
                if not still:
                    break
                forms = (
                    self.references.exact(self.graph),
                    self.references.with_noise_pushed(self.graph, odd_ones_up),
                )
                usual, far = (tensors.mapped(form.outputs(batch.inputs)) for form in forms)
                still = {name for name in still if np.array_equal(usual[name], far[name], equal_nan=True)}
        except NoReferenceError:
            return random
        # Where one output shows that choices are drawn, another may have stayed as it is by chance.
        return [name for name in random if name not in (still if sampled <= still else still - sampled)]

    @property
    def on_any_inputs(self) -> Source | None:
        """The reference for inputs that have no expected outputs."""
        return self.references.exact(self.graph) if self.graph else self.source

    def reference(self, batch: Batch) -> Tensors:
        """Raises NoReferenceError."""
        folder = self.source.outputs(batch.inputs) if self.source else batch.expected
        assert folder
        return tensors.mapped(folder)

    def truth(self, batch: Batch) -> Tensors:
        """The reference's outputs that are compared."""
        ignored = self.ignored
        return {name: array for name, array in self.reference(batch).items() if name not in ignored}

    def evidence(self, batch: Batch, thorough: bool = False) -> Evidence:
        truth = self.truth(batch)
        unrounded: Tensors = {}
        runs: list[RoundedRun] = []
        # `expected` can judge a model that the reference runtime cannot run, with assumed limits.
        with suppress(NoReferenceError):
            if self.graph:
                runs = self._rounded_runs(
                    self.graph, batch.inputs, _ALL_WIDTHS if thorough else _FIRST_WIDTHS
                )
                for widths, gain in self._tie_probes if thorough else ():
                    runs += self._rounded_runs(self.graph, batch.inputs, widths, gain)
                unrounded = self._unrounded(self.graph, batch.inputs)
            if self.quantized:
                runs.append(RoundedRun(unrounded | self._unrounded(self.quantized, batch.inputs)))
            if thorough and self.graph and self.calibration:
                whole = self.references.int8(self.graph, self.calibration, every_layer=True)
                runs.append(RoundedRun(unrounded | self._unrounded(whole, batch.inputs)))
                for gain in _QUANTIZED_TIE_GAINS:
                    others = self._rounded_runs(whole, batch.inputs, _OTHER_STEPS_WIDTHS, gain)
                    runs += [RoundedRun(unrounded | run.outputs) for run in others]
        if runs and unrounded and self.source is None and (stored := _stored_in_fp16(truth, unrounded)):
            runs.append(RoundedRun(unrounded | stored, 2 / self.level.margin))
        rounded, tolerances = tuple(runs) if unrounded else (), dict(self.tolerances)
        return Evidence(
            self.level,
            truth,
            unrounded,
            rounded,
            self.traits.outputs,
            tolerances,
            batch.size,
            rolled=self._rolled(batch.inputs) if unrounded else {},
            has_quantizers="int8" in self.traits.types,
        )

    def judge(self, batch: Batch, got: Tensors) -> tuple[dict[str, Fault], Evidence]:
        """The wrong outputs, and the evidence that they were judged on."""
        found, evidence = self.assess(batch, got)
        return found.faults, evidence

    def assess(self, batch: Batch, got: Tensors) -> tuple[Assessment, Evidence]:
        evidence = self.evidence(batch)
        if (found := assess(got, evidence)).faults:
            evidence = self.evidence(batch, thorough=True)
            found = assess(got, evidence)
        return found, evidence

    @property
    def _tie_probes(self) -> list[tuple[tuple[int, ...], float]]:
        """Widths, and their gain."""
        outputs = self.traits.outputs.values()
        if self.level.quantized and any(output.selected for output in outputs):
            # A runtime that calibrates by itself has other steps, which more probes do not find.
            gains = _TIE_GAINS if self.quantized else _TIE_GAINS + _QUANTIZED_TIE_GAINS
            return [(_TIE_WIDTHS + _QUANTIZED_TIE_WIDTHS, gain) for gain in gains]
        return [(_TIE_WIDTHS, gain) for gain in _TIE_GAINS if any(output.stepwise for output in outputs)]

    def _rounded_runs(
        self, graph: Graph, inputs: Path, widths: tuple[int, ...], gain: float = 1
    ) -> list[RoundedRun]:
        runs = []
        for extra in widths:
            with suppress(NoReferenceError):  # Coarse rounding can push an index out of range.
                folder = self.references.rounded(graph, gain != 1).outputs(
                    inputs, {CONTROLS: controls(self.level.bits, extra, gain)}
                )
                runs.append(RoundedRun(tensors.mapped(folder), 2.0**extra / abs(gain)))
        return runs

    def _unrounded(self, graph: Graph, inputs: Path) -> Tensors:
        exact = self.references.exact(graph)
        at_hand = self.source is exact or graph is not self.graph
        if at_hand and not any(output.deciders for output in self.traits.outputs.values()):
            return tensors.mapped(exact.outputs(inputs))
        return tensors.mapped(self.references.rounded(graph, False).outputs(inputs, {CONTROLS: UNROUNDED}))

    def _rolled(self, inputs: Path) -> Tensors:
        if self.graph and any(
            output.selected and not output.scores for output in self.traits.outputs.values()
        ):
            with suppress(NoReferenceError):
                return tensors.mapped(self.references.rolled(self.graph).outputs(inputs))
        return {}


def _stored_in_fp16(expected: Tensors, exact: Tensors) -> Tensors:
    """For expected outputs that were saved as FP16: what that does to the exact ones."""

    def in_fp16(array: Array) -> Array:
        with np.errstate(over="ignore"):
            return array.astype(np.float16).astype(array.dtype)

    samples = {
        name: array.reshape(-1)[:4096]
        for name, array in expected.items()
        if is_float(array) and name in exact
    }
    return {
        name: in_fp16(exact[name])
        for name, sample in samples.items()
        if np.array_equal(sample, in_fp16(sample))
    }
