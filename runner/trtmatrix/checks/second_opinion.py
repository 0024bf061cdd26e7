"""No witness vouches for itself: where the reference alone contradicts a release, others are asked.

The reference is ONNX Runtime, and so shares code, and defects, with every ONNX Runtime cell.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from trtmatrix.checks.accuracy.baseline import apart_from
from trtmatrix.checks.accuracy.check import check_accuracy
from trtmatrix.checks.checked import CheckedCell
from trtmatrix.checks.correction import corrected_reference
from trtmatrix.checks.cuts.cutter import GraphCutter
from trtmatrix.checks.cuts.search import FailingCut, Search
from trtmatrix.checks.cuts.session import TrialSession
from trtmatrix.core.check_result import made
from trtmatrix.core.errors import UnavailableError
from trtmatrix.core.log import log
from trtmatrix.core.results import WRONG, Finding
from trtmatrix.core.words import some
from trtmatrix.graph.origins import users_nodes
from trtmatrix.judge.outputs import faults
from trtmatrix.runtime.context import RunContext
from trtmatrix.runtime.deadline import Deadline, OutOfTimeError
from trtmatrix.runtime.evaluator import NoReferenceError
from trtmatrix.runtime.jobs import nodes_added_to
from trtmatrix.runtime.references import ONNX_REFERENCE, ONNX_RUNTIME, TVM
from trtmatrix.worker import tensors

Side = Literal["reference", "cell"] | None
_SEARCH_SECONDS, _WITNESS_SECONDS = 60, 120


def settle_disputes(
    context: RunContext, cells: Sequence[CheckedCell], group: Sequence[CheckedCell]
) -> list[CheckedCell]:
    """`cells` are those of one precision in `group`. They come back judged by the truth that stands."""
    wrong = sorted(
        (cell for cell in cells if cell.is_wrong),
        key=lambda cell: (cell.ready.job.prebuilt, cell.baseline is not None),
    )
    if not wrong or any(_vouches(other, wrong[0]) for other in group):
        return list(cells)
    accused, unanimous = wrong[0], len(wrong) == len(cells) > 1 and _agree(cells)
    if accused.expected.against != ONNX_RUNTIME:
        return (
            [_suspecting(cell, len(cells)) for cell in cells]
            if unanimous and not (accused.ready.plan.file or _conversion_is_wrong(accused))
            else list(cells)
        )
    # Cutting takes a build for each step, which for one slow builder's word alone is too dear.
    if accused.ready.job.prebuilt or (
        not unanimous and accused.ready.environment.description.builds == "timed"
    ):
        return list(cells)
    # Without doubt about the reference, these two would read "fixed" and "every release is wrong".
    grave = unanimous or (accused.ready.plan.is_only_baseline and len(wrong) < len(cells))
    with TrialSession(context, Deadline.after(_SEARCH_SECONDS)) as session:
        if not (found := _where_they_part(session, accused)):
            return list(cells)
        cutter, failing = found
        nodes = users_nodes(cutter.index, failing.steps, nodes_added_to(context, accused.ready))
        context.progress(f"{accused.id}: asking other runtimes about {some(nodes)}")
        first = _side_of(session, ONNX_REFERENCE, failing)
        second = "reference" if first == "reference" and not grave else _side_of(session, TVM, failing)
        if "reference" in (first, second) and second != "cell":
            return list(cells)
        if second == "cell" and first != "reference":
            with suppress(NoReferenceError, OutOfTimeError):
                return _overruled(session, cells, accused, cutter, failing, nodes)
    sided = "cell" in (first, second) and len(wrong) == len(cells)
    return [_unsettled(cell, nodes, accused) for cell in cells] if grave or sided else list(cells)


def _vouches(other: CheckedCell, accused: CheckedCell) -> bool:
    """A runtime of other makers that gets the same graph right has confirmed the reference already."""
    same_truth = other.expected.checker.source is accused.expected.checker.source
    independent = other.ready.plan.environment.backend != "onnxruntime"
    return same_truth and independent and other.figures.accuracy is not None and not other.is_wrong


def _conversion_is_wrong(cell: CheckedCell) -> bool:
    """The model as given meets the truth, and its converted graph does not, whoever computes it."""
    batch, ideal = cell.ready.dataset.batches[cell.figures.failing_batch or 0], cell.expected.ideal
    with suppress(NoReferenceError):
        evidence = cell.expected.original.evidence(batch, thorough=True)
        if ideal and evidence.unrounded and not faults(evidence.unrounded, evidence):
            return bool(faults(tensors.mapped(ideal.outputs(batch.inputs)), evidence))
    return False


def _agree(cells: Sequence[CheckedCell]) -> bool:
    first, *others = cells
    return not any(
        not distance
        or distance.non_finite
        or distance.mismatches
        or (name in first.limits and first.limits[name].exceeded_by(distance))
        for other in others
        for name, distance in apart_from(other, first).items()
    )


def _where_they_part(session: TrialSession, cell: CheckedCell) -> tuple[GraphCutter, FailingCut] | None:
    """None where the cell, run again, agrees with the reference about its own graph."""
    ready = cell.ready
    assert ready.graph
    cutter = GraphCutter(session, ready, ready.graph, ready.dataset.batches[cell.figures.failing_batch or 0])
    search = Search(cutter, None)
    with suppress(OutOfTimeError):
        search.narrow([])
    return (cutter, search.best) if search.best else None


def _side_of(session: TrialSession, witness: str, failing: FailingCut) -> Side:
    """None where the witness cannot be had, cannot run the cut, or agrees with neither."""
    cut, outcome = failing.cut, failing.outcome
    assert outcome.evidence
    references = session.references(cut.folder)
    try:
        references.runtimes[witness].start()
        session.deadline.at = Deadline.after(_WITNESS_SECONDS).at
        opinion = tensors.mapped(references.exact(cut.graph, witness).outputs(cut.batch.inputs))
    except (NoReferenceError, UnavailableError, OutOfTimeError) as error:
        log.info("%s gave no opinion: %r", witness, error)
        return None
    if not faults(opinion, outcome.evidence):
        return "reference"
    return None if faults(outcome.got, replace(outcome.evidence, truth=opinion)) else "cell"


def _overruled(
    session: TrialSession,
    cells: Sequence[CheckedCell],
    vindicated: CheckedCell,
    cutter: GraphCutter,
    failing: FailingCut,
    nodes: list[str],
) -> list[CheckedCell]:
    session.deadline.at = Deadline.after(session.context.settings.budgets.step).at
    truth = corrected_reference(cutter, failing.steps)
    against = f"{TVM} at {some(nodes)}, where it overrules ONNX Runtime, and {ONNX_RUNTIME}, elsewhere"

    def judged_again(cell: CheckedCell) -> CheckedCell:
        if cell.expected.checker.source is not vindicated.expected.checker.source:
            return cell
        expected = cell.expected.overruled(truth, against, nodes)
        accuracy, limits = check_accuracy(cell.ready, expected)
        findings = [each.replace(nodes=nodes) if each.kind in WRONG else each for each in accuracy.findings]
        return replace(cell, expected=expected, limits=limits).judged(accuracy.replace(findings=findings))

    return list(map(judged_again, cells))


def _unsettled(cell: CheckedCell, nodes: list[str], accused: CheckedCell) -> CheckedCell:
    """Nobody is blamed and nobody cleared."""
    reason = (
        f"{accused.id.environment} and the reference part at {some(nodes)}, and no independent runtime "
        "settles which is right. Give `expected:` outputs."
    )
    accuracy = cell.accuracy
    findings = [finding for finding in accuracy.findings if finding.kind not in WRONG]
    return cell.judged(
        accuracy.replace(check=made("accuracy", accuracy.check.count, reason), findings=findings)
    )


def _suspecting(cell: CheckedCell, environments: int) -> CheckedCell:
    message = (
        f"All {environments} environments agree with each other and not with {cell.expected.against}. "
        "The reference is suspect, unless they share one defect."
    )
    doubt = Finding(kind="reference-suspect", severity="warning", message=message)
    return cell.judged(cell.accuracy.replace(findings=[*cell.accuracy.findings, doubt]))
