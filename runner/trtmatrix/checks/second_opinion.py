"""No witness vouches for itself: where the reference alone contradicts a release, others are asked.

The reference is ONNX Runtime, and so shares code, and defects, with every ONNX Runtime cell.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from trtmatrix.checks.accuracy.baseline import apart_from
from trtmatrix.checks.accuracy.check import check_accuracy
from trtmatrix.checks.checked import CheckedCell
from trtmatrix.checks.correction import corrected_reference
from trtmatrix.checks.cuts.cutter import GraphCutter
from trtmatrix.checks.cuts.session import TrialSession
from trtmatrix.checks.hearing import Hearing
from trtmatrix.core.check_result import made
from trtmatrix.core.results import WRONG, Finding
from trtmatrix.core.words import some
from trtmatrix.judge.outputs import faults
from trtmatrix.runtime.context import RunContext
from trtmatrix.runtime.deadline import Deadline, OutOfTimeError
from trtmatrix.runtime.evaluator import NoReferenceError
from trtmatrix.runtime.references import ONNX_RUNTIME, TVM
from trtmatrix.worker import tensors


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
    if accused.ready.job.prebuilt or not (unanimous or _is_quickly_cut(accused)):
        return list(cells)
    others = [cell for cell in wrong[1:] if cell.ready.graph == accused.ready.graph and _is_quickly_cut(cell)]
    with TrialSession(context, Deadline.after(context.settings.budgets.step)) as session:
        hearing = Hearing(session)
        for cell in [accused] if unanimous else [accused, *others]:
            # Without doubt about the reference, these two would read "fixed" and "every release is wrong".
            outdone = cell.ready.plan.is_only_baseline and not unanimous
            grave = unanimous or (outdone and len(wrong) < len(cells))
            doubt = hearing.hear(cell, grave=grave, in_full=outdone)
            if doubt and (grave or hearing.overruled or (doubt.has_witness and len(wrong) == len(cells))):
                return [_unsettled(each, doubt.nodes, cell) for each in cells]
        if not hearing.overruled:
            return list(cells)
        with suppress(NoReferenceError, OutOfTimeError):
            return _overruled(session, cells, accused, hearing)
    return [_unsettled(cell, hearing.nodes, accused) for cell in cells]


def _is_quickly_cut(cell: CheckedCell) -> bool:
    """Cutting takes a build for each step, which for one slow builder's word alone is too dear."""
    return not cell.ready.job.prebuilt and cell.ready.environment.description.builds != "timed"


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


def _overruled(
    session: TrialSession, cells: Sequence[CheckedCell], vindicated: CheckedCell, hearing: Hearing
) -> list[CheckedCell]:
    ready, nodes = vindicated.ready, hearing.nodes
    assert ready.graph
    session.deadline.at = Deadline.after(session.context.settings.budgets.step).at
    cutter = GraphCutter(session, ready, ready.graph, ready.dataset.batches[0])
    truth = corrected_reference(cutter, [ruling.piece for ruling in hearing.overruled])
    unquantized = None
    if vindicated.expected.quantized and ready.model.graph:  # Or the defect would count as quantizing's loss.
        cutter = GraphCutter(session, ready, ready.model.graph, cutter.batch)
        places = {steps for ruling in hearing.overruled for steps in ruling.places_in(cutter.index)}
        unquantized = corrected_reference(cutter, map(cutter.piece, places))
    against = f"{TVM} at {some(nodes)}, where it overrules ONNX Runtime, and {ONNX_RUNTIME}, elsewhere"

    def judged_again(cell: CheckedCell) -> CheckedCell:
        if cell.expected.checker.source is not vindicated.expected.checker.source:
            return cell
        expected = cell.expected.overruled(truth, unquantized, against, nodes)
        accuracy, limits = check_accuracy(cell.ready, expected)
        findings = [each.replace(nodes=nodes) if each.kind in WRONG else each for each in accuracy.findings]
        return replace(cell, expected=expected, limits=limits).judged(accuracy.replace(findings=findings))

    return list(map(judged_again, cells))


def _unsettled(cell: CheckedCell, nodes: list[str], accused: CheckedCell) -> CheckedCell:
    """Nobody is blamed and nobody cleared."""
    where = f"at {some(nodes)}" if nodes else "at nodes that were not found in time"
    reason = (
        f"{accused.id.environment} and the reference part {where}, and no independent runtime "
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
