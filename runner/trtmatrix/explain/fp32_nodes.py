"""Finds few nodes whose staying in FP32 makes an FP16 or BF16 cell right."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from typing import cast

import yaml

from trtmatrix.checks.accuracy.expectation import expectation_of
from trtmatrix.checks.cuts.cutter import GraphCutter
from trtmatrix.checks.cuts.shrink import thin_out
from trtmatrix.checks.timing.turns import quick_medians
from trtmatrix.core.cells import Method
from trtmatrix.core.errors import FailureError
from trtmatrix.core.results import Explanation
from trtmatrix.core.words import count
from trtmatrix.explain.culprit import MORE_TIME
from trtmatrix.explain.overflow import beyond_range, nodes_beside
from trtmatrix.graph.convert import ConversionError
from trtmatrix.graph.staged import Batch, Graph
from trtmatrix.judge.difference import differences
from trtmatrix.prepare.variants import variant_of
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.store.cache import Cache
from trtmatrix.store.files import remove
from trtmatrix.worker import tensors
from trtmatrix.worker.backend import Job
from trtmatrix.worker.tensors import Tensors

_MOST_UNSETTLED = 100
Nodes = tuple[str, ...]


def takes_keep_fp32(cell: ReadyCell) -> bool:
    """It does nothing to a graph that the user has typed."""
    converted = cell.graph != cell.model.graph and not cell.plan.file
    return (
        cell.id.precision in ("fp16", "bf16")
        and bool(cell.graph)
        and (cell.job.method == "flags" or converted)
    )


class _Search(ABC):
    """`cutter` is of the model as the user gave it. `best` holds whenever the time runs out."""

    def __init__(self, cutter: GraphCutter) -> None:
        self._cutter, self._session, self._cell = cutter, cutter.session, cutter.cell
        self._checker = expectation_of(self._session.context, self._cell).checker
        self._variants = self._session.folder()
        self._batches = [cutter.batch]
        self.best: Nodes = ()
        self.settled = False

    @abstractmethod
    def _run(self, nodes: Nodes, batch: Batch) -> Tensors: ...

    def _find(self, peaks: dict[str, float], further: Sequence[set[str]], seconds: float) -> None:
        """Tries the nodes beside `peaks`, then with each of `further`. Thinning stops after `seconds`."""
        index, end, cures = self._cutter.index, time.monotonic() + seconds, cache(self._cures)
        while True:
            cures.cache_clear()
            wide = nodes_beside(index, peaks)
            guesses = (wide | more for more in (set(), *further))
            ordered = (tuple(node.name for node in index.nodes if node.name in guess) for guess in guesses)
            if not any(map(cures, filter(None, ordered))):
                return
            thin_out(self.best, lambda nodes: time.monotonic() < end and cures(nodes))
            if (batch := self._other_failing_batch()) is None:
                break
            self._batches.append(batch)
            self.best, peaks = (), peaks | beyond_range(self._cutter, batch)
        self.settled = True

    def _cures(self, nodes: Nodes) -> bool:
        self._session.context.progress(
            f"{self._cell.id}: explaining, with {count(len(nodes), 'node')} in FP32"
        )
        try:
            if any(self._checker.judge(batch, self._run(nodes, batch))[0] for batch in self._batches):
                return False
        except FailureError, ConversionError:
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

    def _graph_keeping(self, nodes: Nodes) -> Graph:
        """Exactly as a run would convert it."""
        cell, model = self._cell, self._cell.plan.model
        self._session.deadline.seconds_left()
        remove(self._variants)
        model = model.model_copy(update={"keep_fp32": (*model.keep_fp32, *nodes)})
        scratch = Cache(self._variants)
        return variant_of(
            cell.id.model, model, cell.model, cell.id.precision, lambda: cell.dataset, scratch, lambda _: None
        )


class OnReference(_Search):
    """Takes no build: the reference rounds each tensor to its type, as a GPU does."""

    def __init__(self, cutter: GraphCutter) -> None:
        super().__init__(cutter)
        self._source = lru_cache(maxsize=1)(
            lambda nodes: self._session.references(self._variants).as_typed(self._graph_keeping(nodes))
        )

    def guess(self, peaks: dict[str, float], *, any_nodes: bool) -> Nodes:
        """Empty where the types alone explain nothing. Without `any_nodes`, only an overflow is mended."""
        if (peaks or any_nodes) and not self._cures(()):
            further = [{node.name for node in self._cutter.index.nodes}] * any_nodes
            self._find(peaks, further, self._session.deadline.seconds_left() / 3)
        return self.best

    def _run(self, nodes: Nodes, batch: Batch) -> Tensors:
        return tensors.load(self._source(nodes).outputs(batch.inputs))


class OnRuntime(_Search):
    """Takes a build of the whole model for each list."""

    def __init__(self, cutter: GraphCutter) -> None:
        super().__init__(cutter)
        self._outputs, self._job = self._session.folder(), lru_cache(maxsize=1)(self._job_keeping)
        self._times: list[float] = []
        self.method = cast(Method, self._cell.job.method)

    def confirms(self, nodes: Nodes) -> Method | None:
        self.settled = self._cures(nodes) and self._other_failing_batch() is None
        self.best = nodes if self.settled else ()
        return self.method if self.settled else None

    def find(self, peaks: dict[str, float], suspects: Sequence[str]) -> None:
        """`suspects` are nodes that fail on their own."""
        index = self._cutter.index
        near, everything = (
            {index.nodes[i].name for i in s} for s in (index.around(index.named(suspects)), index.steps)
        )
        self._find(peaks, [set(suspects), near, everything], math.inf)

    def time(self) -> None:
        session, cell = self._session, self._cell
        with suppress(FailureError):
            self._run(self.best, cell.dataset.batches[0])
            runners = [session.runner(cell), session.loaded(cell, number=1)]
            self._times = quick_medians(runners, cell.plan.environment, cell.sample)

    def explanations(self) -> list[Explanation]:
        """A search that was stopped early may still hold most of the model, and is then not told."""
        if not self.best or (len(self.best) > _MOST_UNSETTLED and not self.settled):
            return []
        cell = self._cell
        verified = "every batch" if self.settled else self._cutter.batch.name
        text = (
            f"With {count(len(self.best), 'node')} in FP32, the model was built and run in "
            f"{cell.id.environment}, and is right on {verified}."
        )
        if self._times:
            kept, plain = self._times
            cost = f"{kept:.3g} ms instead of {plain:.3g} ms ({kept / plain - 1:+.0%})"
            text += f" It takes {cost}, in one quick timing."
        elif not self.settled:
            text += f" The time ran out before the list was made smallest and timed. {MORE_TIME}"
        kept_nodes = [*cell.plan.model.keep_fp32, *self.best]
        lines: dict[str, object] = {"models": {cell.id.model: {"keep_fp32": kept_nodes}}}
        if self.method != cell.job.method:
            text += f" That took `method: {self.method}`: with them as constraints, it does not build."
            lines["environments"] = {cell.id.environment: {"method": self.method}}
        snippet = yaml.safe_dump(lines, default_flow_style=None, allow_unicode=True)
        return [Explanation(title="Nodes to keep in FP32", text=text, nodes=list(self.best), snippet=snippet)]

    def _run(self, nodes: Nodes, batch: Batch) -> Tensors:
        self._session.run(self._cell, self._job(nodes), batch.inputs, self._outputs)
        return tensors.load(self._outputs)

    def _job_keeping(self, nodes: Nodes) -> Job:
        job = self._cell.job
        if job.method == "flags":
            return replace(job, keep_fp32=[*job.keep_fp32, *nodes])
        return replace(job, model=str(self._graph_keeping(nodes).path))
