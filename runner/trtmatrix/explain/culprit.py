"""Explains a wrong result, a crash or a failed build by the nodes that it takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from trtmatrix.checks.cuts.cutter import GraphCutter
from trtmatrix.checks.cuts.search import FailingCut, Search
from trtmatrix.checks.cuts.trial import Outcome
from trtmatrix.core.results import Explanation, Failure
from trtmatrix.core.words import count
from trtmatrix.explain.bundle import write_bundle
from trtmatrix.graph.origins import users_nodes
from trtmatrix.runtime.deadline import OutOfTimeError
from trtmatrix.runtime.jobs import nodes_added_to
from trtmatrix.runtime.ready import ReadyCell

NOT_FOUND = "Not narrowed down"
MORE_TIME = "`trtmatrix explain RUN` has more time."
OUT_OF_TIME = Explanation(title=NOT_FOUND, text=f"The time ran out first. {MORE_TIME}")
# More than this many names say nothing that the bundle does not.
_MOST_NODES = 20


class Baseline(NamedTuple):
    cell: ReadyCell
    is_right: bool


class Culprit(NamedTuple):
    explanations: list[Explanation]
    nodes: Sequence[str] = ()
    any_model: bool = False
    """An unrelated model fails in the same way."""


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
) -> Culprit:
    """`failure` is None for a wrong result."""
    search, known, cell = Search(cutter, failure), _Known(), cutter.cell
    try:
        _investigate(search, known, baseline, suspects)
    except OutOfTimeError:
        if search.best is None:
            return Culprit([OUT_OF_TIME])
    if (best := search.best) is None:
        return Culprit([Explanation(title=NOT_FOUND, text=_not_reproduced(cutter, failure))])
    if known.any_model:
        text = f"In {cell.id.environment}, an unrelated model of one node fails in the same way."
        return Culprit([Explanation(title="No node is to blame", text=text)], any_model=True)
    nodes = users_nodes(cutter.index, best.steps, nodes_added_to(cutter.session.context, cell))
    text = _account(cutter, best, len(nodes), known, baseline)
    found = Explanation(
        title="Faulty nodes" if known.narrowed else "Narrowed so far",
        text=text,
        nodes=nodes if known.narrowed or len(nodes) <= _MOST_NODES else [],
        bundle=write_bundle(
            run_folder, cell, best.cut, text, best.outcome, baseline.cell if baseline else None
        ),
    )
    if not known.curing_tensor:
        return Culprit([found], found.nodes)
    text = (
        f"With the tensor {known.curing_tensor} as one more output, the whole model passes on this sample. "
        "An output keeps the nodes on either side of it from being fused."
    )
    return Culprit([found, Explanation(title="Workaround", text=text)], found.nodes)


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


def _not_reproduced(cutter: GraphCutter, failure: Failure | None) -> str:
    start = f"Built again and run once on {cutter.batch.name}, the model"
    if failure:
        return f"{start} does not fail in the same way. The fault may need many calls, threads or chance."
    return (
        f"{start} shows no fault against its own graph computed exactly, or the reference cannot run it. "
        "The cause may lie in a conversion or the expected outputs, or need many calls or chance."
    )
