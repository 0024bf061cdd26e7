"""Explains a wrong result, a crash or a failed build by the nodes that it takes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from trtmatrix.checks.accuracy.expectation import expectation_of
from trtmatrix.checks.cuts.cutter import GraphCutter
from trtmatrix.checks.cuts.search import FailingCut, Search
from trtmatrix.checks.cuts.trial import Outcome
from trtmatrix.core.results import Explanation, Failure
from trtmatrix.core.words import count
from trtmatrix.explain.bundle import write_bundle
from trtmatrix.explain.leads import Isolated, Leads
from trtmatrix.graph.origins import users_nodes
from trtmatrix.judge.outputs import faults
from trtmatrix.runtime.deadline import OutOfTimeError
from trtmatrix.runtime.evaluator import NoReferenceError
from trtmatrix.runtime.jobs import nodes_added_to
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.worker import tensors

NOT_FOUND = "Not narrowed down"
MORE_TIME = "`trtmatrix explain RUN` has more time."
OUT_OF_TIME = Explanation(title=NOT_FOUND, text=f"The time ran out first. {MORE_TIME}")
# More than this many names say nothing that the bundle does not.
_MOST_NODES = 20


class Baseline(NamedTuple):
    cell: ReadyCell
    is_right: bool


@dataclass
class _Known:
    """Filled in step by step, so that it can be told whenever the time runs out."""

    narrowed: bool = False
    on_baseline: Outcome | None = None
    any_model: bool = False
    curing_tensor: str | None = None


def find_culprit(
    cutter: GraphCutter,
    failure: Failure | None,
    baseline: Baseline | None,
    suspects: Sequence[Sequence[str]],
    run_folder: Path,
    leads: Leads,
) -> None:
    """Adds what it finds to `leads`. `failure` is None for a wrong result."""
    search, known, cell = Search(cutter, failure), _Known(), cutter.cell
    try:
        _investigate(search, known, baseline, suspects)
    except OutOfTimeError:
        if search.best is None:
            leads.explanations.append(OUT_OF_TIME)
            return
    if (best := search.best) is None:
        leads.beyond_settings = None if failure else _fault_of_the_model(cutter)
        text = leads.beyond_settings or _not_reproduced(cutter, failure)
        leads.explanations.append(Explanation(title=NOT_FOUND, text=text))
        return
    leads.failing, leads.any_model = Isolated(cutter, best.steps, best.cut), known.any_model
    if known.any_model:
        text = f"In {cell.id.environment}, an unrelated model of one node fails in the same way."
        leads.explanations.append(Explanation(title="No node is to blame", text=text))
        return
    nodes = users_nodes(cutter.index, best.steps, nodes_added_to(cutter.session.context, cell))
    text = _account(cutter, best, len(nodes), known, baseline)
    leads.nodes = nodes if known.narrowed or len(nodes) <= _MOST_NODES else []
    bundle = write_bundle(run_folder, cell, best.cut, text, best.outcome, baseline.cell if baseline else None)
    title = "Faulty nodes" if known.narrowed else "Narrowed so far"
    leads.explanations.append(Explanation(title=title, text=text, nodes=leads.nodes, bundle=bundle))
    if known.curing_tensor:
        leads.tensor = known.curing_tensor
        text = (
            f"With the tensor {leads.tensor} as one more output, the whole model passes on this sample. "
            "An output keeps the nodes on either side of it from being fused."
        )
        leads.explanations.append(Explanation(title="Workaround", text=text))


def _investigate(
    search: Search, known: _Known, baseline: Baseline | None, suspects: Sequence[Sequence[str]]
) -> None:
    search.narrow(suspects)
    if search.best and baseline:
        outcome = search.attempt(baseline.cell, search.best.cut)
        if baseline.is_right and not outcome.passed:
            # Cutting has brought out something else than what tells the two apart.
            search.narrow([], innocent=baseline.cell)
            outcome = Outcome()
        known.on_baseline = outcome
    known.narrowed = True
    if search.best:
        known.any_model = len(search.best.steps) == 1 and search.needs_no_node(search.best)
        known.curing_tensor = search.curing_tensor(search.best)


def _account(
    cutter: GraphCutter, best: FailingCut, nodes: int, known: _Known, baseline: Baseline | None
) -> str:
    cell = cutter.cell
    serving = f" and {best.size - nodes:,} that cast, quantize or compute constants" * (best.size > nodes)
    sentences = [
        f"A cut-out of {count(nodes, 'node')}{serving}, fed reference values from {cutter.batch.name}, "
        f"fails in {cell.id.environment}: {str(best.outcome).rstrip('.')}."
    ]
    if cutter.dynamic:
        sentences.append("It takes dynamic axes: with fixed shapes the model does not fail so.")
    if baseline and known.on_baseline:
        name = baseline.cell.id.environment
        sentences.append(f"It passes in {name}." if known.on_baseline.passed else f"It fails in {name} too.")
    sentences.append(f"This took {count(cutter.session.builds[cell.id], 'build')}.")
    if not known.narrowed:
        sentences.append(f"The time ran out before it was made smallest and confirmed. {MORE_TIME}")
    return " ".join(sentences)


def _fault_of_the_model(cutter: GraphCutter) -> str | None:
    """For a runtime that computes its graph rightly: what is wrong with that graph, or with the truth."""
    cell, batch = cutter.cell, cutter.batch
    expected, precision = expectation_of(cutter.session.context, cell), cell.id.precision
    with suppress(NoReferenceError):
        evidence = expected.original.evidence(batch, thorough=True)
        if evidence.unrounded and faults(evidence.unrounded, evidence):
            return f"Computed exactly, the model as given differs from {expected.against} too."
        if expected.quantized:
            source = f"the given {precision} file" if cell.plan.file else "the calibration data"
            return f"The runtime computes the quantized graph rightly, so look at {source}."
        ideal = cell.plan.file and expected.ideal
        if ideal and faults(tensors.mapped(ideal.outputs(batch.inputs)), evidence):
            return f"The given {precision} file differs from the model, even if computed exactly."
    return None


def _not_reproduced(cutter: GraphCutter, failure: Failure | None) -> str:
    start = f"Built again and run once on {cutter.batch.name}, the model"
    if failure:
        return f"{start} does not fail in the same way. The fault may need many calls, threads or chance."
    return (
        f"{start} shows no fault against its own graph computed exactly, or the reference cannot run it. "
        "The cause may lie in a conversion, or need many calls or chance."
    )
