"""Lists the tensors that leave FP16's range, and finds few nodes whose staying in FP32 cures the cell."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np
import onnx_ir as ir
import yaml

from trtmatrix.checks.accuracy.expectation import expectation_of
from trtmatrix.checks.cuts.cutter import GraphCutter
from trtmatrix.checks.cuts.shrink import thin_out
from trtmatrix.checks.timing.turns import quick_medians
from trtmatrix.core.errors import FailureError
from trtmatrix.core.results import Explanation
from trtmatrix.core.words import count
from trtmatrix.explain.culprit import MORE_TIME
from trtmatrix.graph.convert import ConversionError
from trtmatrix.graph.editor import PEAK
from trtmatrix.graph.staged import Batch
from trtmatrix.judge.difference import differences
from trtmatrix.prepare.variants import variant_of
from trtmatrix.runtime.deadline import OutOfTimeError
from trtmatrix.runtime.evaluator import NoReferenceError
from trtmatrix.store.cache import Cache
from trtmatrix.store.files import remove
from trtmatrix.worker import tensors
from trtmatrix.worker.backend import Job
from trtmatrix.worker.tensors import Tensors

RANGE, KEEP = "Tensors beyond FP16's range", "Nodes to keep in FP32"
_LARGEST = float(np.finfo(np.float16).max)
_MOST_LISTED, _MOST_UNSETTLED = 12, 100
Nodes = tuple[str, ...]


def explain_fp16(cutter: GraphCutter, suspects: Sequence[str]) -> list[Explanation]:
    """`cutter` is of the model as the user gave it. `suspects` are nodes that fail on their own."""
    remedy, explanations = _Remedy(cutter), []
    with suppress(OutOfTimeError, NoReferenceError):
        peaks = _beyond_range(cutter, cutter.batch)
        if peaks:
            listed = ", ".join(f"{name} ({peak:.3g})" for name, peak in list(peaks.items())[:_MOST_LISTED])
            more = f" and {len(peaks) - _MOST_LISTED} more" if len(peaks) > _MOST_LISTED else ""
            text = f"FP16 ends at {_LARGEST:g}. On {cutter.batch.name}, these go beyond: {listed}{more}."
            explanations.append(Explanation(title=RANGE, text=text))
        if remedy.applies:
            remedy.find(peaks, suspects)
    return explanations + ([remedy.explanation()] if remedy.is_worth_telling else [])


def _beyond_range(cutter: GraphCutter, batch: Batch) -> dict[str, float]:
    """Each such tensor's largest finite magnitude, in the graph's order."""
    index, inputs = cutter.index, tensors.mapped(batch.inputs)
    names = [*inputs, *(name for step in index.steps for name in index.results(step))]
    floats = [name for name in names if index.types.get(name) in (ir.DataType.FLOAT, ir.DataType.FLOAT16)]
    peaks = cutter.summaries(floats, PEAK, inputs)
    return {name: float(peak) for name, peak in peaks.items() if _LARGEST < peak < np.inf}


class _Remedy:
    def __init__(self, cutter: GraphCutter) -> None:
        self._cutter, self._session, self._cell = cutter, cutter.session, cutter.cell
        self._model = self._cell.plan.model
        self._checker = expectation_of(self._session.context, self._cell).checker
        self._variants, self._outputs = self._session.folder(), self._session.folder()
        self._job = lru_cache(maxsize=1)(self._job_keeping)
        self._batches = [cutter.batch]
        self.best: Nodes = ()
        self._settled = False
        self._times: list[float] = []

    @property
    def applies(self) -> bool:
        """`keep_fp32` does nothing to a graph that the user has typed."""
        cell = self._cell
        converted = cell.graph != cell.model.graph and not cell.plan.file
        return cell.job.method == "flags" or converted

    @property
    def is_worth_telling(self) -> bool:
        """A search that was stopped early may still hold most of the model."""
        return bool(self.best) and (self._settled or len(self.best) <= _MOST_UNSETTLED)

    def find(self, peaks: dict[str, float], suspects: Sequence[str]) -> None:
        index = self._cutter.index
        near = {index.nodes[node].name for node in index.around(index.named(suspects))}
        everything = {index.nodes[step].name for step in index.steps}
        while True:
            # A tensor stays wide only if the nodes on both sides of it do.
            sides = {i for name in peaks for i in (index.producer.get(name), *index.readers(name))}
            wide = {index.nodes[node].name for node in sides if node is not None}
            guesses = (wide, wide | set(suspects), wide | near, everything)
            ordered = (tuple(node.name for node in index.nodes if node.name in guess) for guess in guesses)
            cures = cache(self._cures)
            if not any(map(cures, filter(None, ordered))):
                return
            thin_out(self.best, cures)
            if (batch := self._other_failing_batch()) is None:
                break
            self._batches.append(batch)
            self.best, peaks = (), peaks | _beyond_range(self._cutter, batch)
        self._settled = True
        with suppress(FailureError):
            self._time()

    def explanation(self) -> Explanation:
        cell = self._cell
        verified = "every batch" if self._settled else self._cutter.batch.name
        text = (
            f"With {count(len(self.best), 'node')} in FP32, the model was built and run in "
            f"{cell.id.environment}, and is right on {verified}."
        )
        if self._times:
            kept, plain = self._times
            cost = f"{kept:.3g} ms instead of {plain:.3g} ms ({kept / plain - 1:+.0%})"
            text += f" It takes {cost}, in one quick timing."
        elif not self._settled:
            text += f" The time ran out before the list was made smallest and timed. {MORE_TIME}"
        lines = {"models": {cell.id.model: {"keep_fp32": [*self._model.keep_fp32, *self.best]}}}
        snippet = yaml.safe_dump(lines, default_flow_style=None, allow_unicode=True)
        return Explanation(title=KEEP, text=text, nodes=list(self.best), snippet=snippet)

    def _cures(self, nodes: Nodes) -> bool:
        cell = self._cell
        self._session.context.progress(f"{cell.id}: explaining, with {count(len(nodes), 'node')} in FP32")
        try:
            if any(self._checker.judge(batch, self._run(nodes, batch))[0] for batch in self._batches):
                return False
        except (FailureError, ConversionError):
            return False
        self.best = nodes
        return True

    def _other_failing_batch(self) -> Batch | None:
        """As in a run, only a batch beyond the limits already measured gets a closer look."""
        checker = self._checker
        evidence = checker.evidence(self._cutter.batch)
        for batch in (batch for batch in self._cell.dataset.batches if batch not in self._batches):
            got = self._run(self.best, batch)
            suspect = any(
                not error
                or error.non_finite
                or error.mismatches
                or evidence.limits(name, error.largest_truth).exceeded_by(error)
                for name, error in differences(got, checker.truth(batch)).items()
            )
            if suspect and checker.judge(batch, got)[0]:
                return batch
        return None

    def _run(self, nodes: Nodes, batch: Batch) -> Tensors:
        self._session.run(self._cell, self._job(nodes), batch.inputs, self._outputs)
        return tensors.load(self._outputs)

    def _job_keeping(self, nodes: Nodes) -> Job:
        """Exactly as a run would make it with these lines in its matrix."""
        cell, keep = self._cell, (*self._model.keep_fp32, *nodes)
        self._session.deadline.seconds_left()
        if cell.job.method == "flags":
            return replace(cell.job, keep_fp32=[*cell.job.keep_fp32, *nodes])
        remove(self._variants)
        model, scratch = self._model.model_copy(update={"keep_fp32": keep}), Cache(self._variants)
        graph = variant_of(
            cell.id.model, model, cell.model, "fp16", lambda: cell.dataset, scratch, lambda _: None
        )
        return replace(cell.job, model=str(graph.path))

    def _time(self) -> None:
        session, cell = self._session, self._cell
        self._run(self.best, cell.dataset.batches[0])
        plain = session.runner(cell, number=1)
        plain.load(cell.job, session.context.builds.build(cell, 0).folder)
        self._times = quick_medians([session.runner(cell), plain], cell.plan.environment, cell.sample)
