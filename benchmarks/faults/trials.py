"""Has the product's own checks, and Polygraphy's default comparison, judge a cell's outputs."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from polygraphy.comparator import CompareFunc, IterationResult
from polygraphy.logger import G_LOGGER

from benchmarks.faults import healthy
from benchmarks.faults.planted import plant
from trtmatrix.checks.accuracy.baseline import check_against_baseline
from trtmatrix.checks.accuracy.check import check_accuracy
from trtmatrix.checks.accuracy.expectation import expectation_of
from trtmatrix.checks.checked import CheckedCell
from trtmatrix.config.plan import plan_cells
from trtmatrix.core.cells import CellId
from trtmatrix.runtime.context import RunContext
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.worker import tensors
from trtmatrix.worker.tensors import Tensors

ENVIRONMENTS = {
    f"{device}-{side}": {"backend": backend}
    for device, backend in (("cpu", "onnxruntime"), ("gpu", "tensorrt"))
    for side in ("old", "new")
}
"""They are never started: their outputs are put where their workers would leave them."""


class Trial(NamedTuple):
    model: str
    cell: str
    fault: str | None
    size: int | None
    what: str
    verdict: str
    message: str
    polygraphy_fails: bool


def trials(context: RunContext, model: str, cell: str) -> Iterator[Trial]:
    kind = healthy.KINDS[cell]
    if not (runs := healthy.runs(context.materials, model, cell)):
        return
    old, new = (_ready(context, model, kind, side) for side in ("old", "new"))
    expected, batches = expectation_of(context, new), new.dataset.batches
    reference = [expected.original.truth(batch) for batch in batches]

    def checked(ready: ReadyCell, results: list[Tensors]) -> CheckedCell:
        for index, outputs in enumerate(results):
            tensors.save(ready.outputs(index), outputs)
        result, limits = check_accuracy(ready, expected)
        return CheckedCell(ready, expected, None, limits, (result,))

    def judged(results: list[Tensors], baseline: CheckedCell) -> tuple[str, str, bool]:
        candidate = checked(new, results)
        verdict = _verdict(candidate.adding(check_against_baseline(candidate, baseline)))
        return *verdict, not all(map(_polygraphy_passes, results, reference, strict=True))

    for before, after in product(runs, repeat=2):
        yield Trial(
            model, cell, None, None, f"{before} to {after}", *judged(runs[after], checked(old, runs[before]))
        )
    usual = next(iter(runs.values()))
    alike = (name for name, other in healthy.KINDS.items() if replace(other, device=kind.device) == kind)
    peers = [run for name in alike for run in healthy.runs(context.materials, model, name).values()]
    truths, traits = [expected.checker.truth(batch) for batch in batches], expected.original.traits.outputs
    baseline = checked(old, usual)
    for fault in plant(usual, peers, truths, traits, kind.precision):
        yield Trial(model, cell, fault.kind, fault.size, fault.output, *judged(fault.results, baseline))


def _ready(context: RunContext, model: str, kind: healthy.Kind, side: str) -> ReadyCell:
    cell, materials = CellId(model, f"{kind.device}-{side}", kind.precision, "default"), context.materials
    (plan,) = plan_cells(context.settings, [cell])
    graph = materials.variant(model, kind.precision if kind.method == "graph" else "fp32", "default")
    job, dataset = SimpleNamespace(method=kind.method), materials.dataset(model, "default")
    return ReadyCell(plan, None, materials.model(model), graph, dataset, job, context.scratch_of(cell))


def _verdict(cell: CheckedCell) -> tuple[str, str]:
    for finding in (finding for result in cell.results for finding in result.findings):
        if finding.severity == "fail":
            return "fail", finding.message
    missed = [result.check.reason for result in cell.results if result.check.state == "missed"]
    return ("undecided", missed[0]) if missed else ("pass", "")


def _polygraphy_passes(got: Tensors, reference: Tensors) -> bool:
    with G_LOGGER.verbosity(G_LOGGER.CRITICAL), np.errstate(all="ignore"):
        return all(CompareFunc.simple()(IterationResult(got), IterationResult(reference)).values())
