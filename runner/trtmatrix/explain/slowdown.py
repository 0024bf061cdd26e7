"""Cuts out the nodes that a slowdown was traced to, and times them in both environments."""

from collections.abc import Sequence
from pathlib import Path

from trtmatrix.checks.cuts.cutter import GraphCutter
from trtmatrix.checks.cuts.trial import Outcome, execute, judged
from trtmatrix.checks.timing.turns import quick_medians
from trtmatrix.core.results import Explanation
from trtmatrix.explain.bundle import write_bundle
from trtmatrix.explain.leads import Leads, SlowCut
from trtmatrix.runtime.ready import ReadyCell

# One quick timing in one process cannot vouch for less.
_CLEAR_RATIO = 1.3


def isolate_slowdown(
    cutter: GraphCutter, nodes: Sequence[str], baseline: ReadyCell, run_folder: Path, leads: Leads
) -> None:
    session, cell, index = cutter.session, cutter.cell, cutter.index
    named = index.named(nodes)
    found = None
    # Their neighbours can decide which types and fusions they get.
    for steps in filter(None, (tuple(s for s in index.steps if s in named), index.around(named))):
        cut = cutter.cut(cutter.piece(steps))
        outcome = execute(session, cell, cut)
        if outcome.passed and execute(session, baseline, cut).passed:
            slow, fast = quick_medians(
                [session.runner(cell), session.runner(baseline)], cell.plan.environment, cut.batch.inputs
            )
            found = cut, outcome, slow, fast
            if slow > _CLEAR_RATIO * fast:
                leads.slow = SlowCut(cutter, steps, cut, baseline, slow / fast)
                break
    if found is None:
        return
    cut, outcome, slow, fast = found
    text = (
        f"Cut out and fed reference values from {cutter.batch.name}, they take {slow:.3g} ms in "
        f"{cell.id.environment} and {fast:.3g} ms in {baseline.id.environment}, in one quick timing."
    )
    limit = (slow * fast) ** 0.5 if slow > _CLEAR_RATIO * fast else None
    if limit is None:
        text += " That shows no clear slowdown, so it may take more of the model than these nodes."
    outcome = judged(session, cell, cut, outcome)
    bundle = write_bundle(run_folder, cell, cut, text, outcome, baseline, timed=True, limit_ms=limit)
    title = "The slow nodes, cut out"
    leads.explanations.append(Explanation(title=title, text=text, nodes=list(nodes), bundle=bundle))


def bundle_whole_model(cutter: GraphCutter, baseline: ReadyCell, text: str, run_folder: Path) -> str:
    """For a slowdown that no part of it shows."""
    cut = cutter.cut(cutter.piece(cutter.index.steps))
    return write_bundle(run_folder, cutter.cell, cut, text, Outcome(), baseline, timed=True)
