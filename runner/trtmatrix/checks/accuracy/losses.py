"""Says which stage lost the accuracy: a conversion, the lower precision itself, or the runtime."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from trtmatrix.checks.accuracy.batches import Looks
from trtmatrix.checks.accuracy.expectation import Expectation
from trtmatrix.core.results import Finding, OutputAccuracy
from trtmatrix.graph.staged import Batch
from trtmatrix.judge.difference import Difference, differences, finite, total
from trtmatrix.judge.outputs import faults
from trtmatrix.judge.selections import match_rows
from trtmatrix.runtime.evaluator import NoReferenceError, Source
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.worker import tensors

# Relative L2 that quantizing may lose without a warning, and before the model is no longer the same model.
_NOTABLE_LOSS, _RUINOUS_LOSS = 0.1, 0.7
_FEWEST_VALUES = 8
_CLIPPED = "The entropy calibrator can clip values that matter: try `build: {calibrator: minmax}`."


class _Loss(NamedTuple):
    size: float
    """1 is everything."""
    text: str


def blame(cell: ReadyCell, expected: Expectation, index: int, name: str) -> str:
    """A sentence on where the fault in output `name` of batch `index` arose."""
    batch, precision, against = cell.dataset.batches[index], cell.id.precision, expected.against
    if expected.corrected_at:
        return f"Judged against {against}."
    if expected.quantized:
        return (
            f"Judged against the {precision} graph computed exactly: the runtime lost this, not quantizing."
        )
    evidence, from_tensorflow = expected.checker.evidence(batch, thorough=True), cell.model.saved_model
    if cell.graph and evidence.unrounded and name in faults(evidence.unrounded, evidence):
        onnx = replace(evidence, truth={name: evidence.unrounded[name]})
        agrees = "agrees with" if name not in faults(cell.got(index), onnx) else "also differs from"
        stage = (
            "the conversion to ONNX broke it"
            if from_tensorflow and not batch.expected
            else "they may be wrong"
        )
        return f"ONNX Runtime differs from {against} too, so {stage}. This cell {agrees} ONNX Runtime."
    with suppress(NoReferenceError):
        if expected.ideal and name in faults(tensors.mapped(expected.ideal.outputs(batch.inputs)), evidence):
            if cell.plan.file:
                return f"The given {precision} file differs from the model, even if computed exactly."
            return f"The {precision} graph is wrong even if computed exactly: the conversion lost this."
    if from_tensorflow and cell.graph and evidence.unrounded:
        return f"The ONNX graph matches {against}, so the stage that broke is {cell.id.environment}."
    build = cell.plan.environment.build
    by_entropy = build.calibrator != "minmax" and not build.calibration_cache
    if expected.checker.calibration and cell.plan.environment.backend == "tensorrt" and by_entropy:
        return f"Judged against {against}. {_CLIPPED}"
    return f"Judged against {against}."


def separate_losses(
    cell: ReadyCell, expected: Expectation, outputs: list[OutputAccuracy], looks: Looks
) -> tuple[list[OutputAccuracy], list[Finding]]:
    """The outputs with their conversion and runtime loss: over all batches if quantized, else over one."""
    ideal, quantized, batches = expected.ideal, expected.quantized, cell.dataset.batches
    if ideal is None:
        # A runtime that quantizes by itself cannot be told apart from quantizing.
        lossy = (
            o for o in outputs if expected.checker.quantized and o.passed and (o.rel_l2 or 0) > _NOTABLE_LOSS
        )
        texts = {
            o.name: f"Output '{o.name}' is off by {o.rel_l2:.2g} in relative L2 once quantized."
            for o in lossy
        }
        return outputs, [
            Finding(kind="conversion-loss", severity="warning", message=text, output=name)
            for name, text in texts.items()
            if not expected.original.traits.outputs[name].selected
        ]
    lost, added = [], []
    try:
        for each in range(len(batches)) if quantized else [looks.batch]:
            exact = tensors.mapped(ideal.outputs(batches[each].inputs))
            lost.append(differences(exact, expected.original.truth(batches[each])))
            added.append(differences(cell.got(each), exact))
    except NoReferenceError:
        return outputs, []
    results, findings = [], []
    for output in outputs:
        conversion, runtime = (
            total(filter(None, (batch[output.name] for batch in side))) for side in (lost, added)
        )
        if expected.original.traits.outputs[output.name].selected:
            loss = _unmatched(expected, batches[0], ideal, output.name) if quantized else None
        elif output.mismatches is not None:
            loss = _flipped(conversion) if quantized else None
        else:
            loss = _moved(conversion, _NOTABLE_LOSS if quantized else output.limit_rel_l2 or _NOTABLE_LOSS)
            output = _with_losses(output, conversion, runtime, quantized)
        if loss and output.passed:
            if output.name in looks.unsettled and math.isfinite(loss.size):  # Any rounding loses as much.
                loss = loss._replace(size=_NOTABLE_LOSS)
            findings.append(_finding(cell.id.precision, output.name, loss, quantized))
            output = output.replace(passed=findings[-1].severity != "fail")
        results.append(output)
    return results, findings


def _with_losses(
    output: OutputAccuracy, conversion: Difference, runtime: Difference, quantized: bool
) -> OutputAccuracy:
    if conversion.non_finite:
        return output
    output = output.replace(
        conversion_rel_l2=finite(conversion.rel_l2),
        runtime_rel_l2=None if runtime.non_finite else finite(runtime.rel_l2),
    )
    if quantized and output.limit_rel_l2 is not None and output.limit_max_abs is not None:
        return output.replace(
            limit_rel_l2=output.limit_rel_l2 + (output.conversion_rel_l2 or 0),
            limit_max_abs=output.limit_max_abs + conversion.max_abs,
        )
    return output


def _moved(conversion: Difference, notable: float) -> _Loss | None:
    if conversion.non_finite:
        return _Loss(math.inf, f"makes {conversion.non_finite} values NaN or infinite")
    size = conversion.rel_l2
    return _Loss(size, f"moves it by {size:.2g} in relative L2") if size > notable else None


def _flipped(conversion: Difference) -> _Loss | None:
    # A few values may all lie near ties.
    share = conversion.mismatches / max(conversion.elements, _FEWEST_VALUES)
    text = f"changes {conversion.mismatches} of its {conversion.elements} values"
    return _Loss(share, text) if share > _NOTABLE_LOSS else None


def _unmatched(expected: Expectation, batch: Batch, ideal: Source, name: str) -> _Loss | None:
    """Rows near a threshold come and go, so this is never more than a warning."""
    evidence = replace(expected.original.evidence(batch), rounded=())
    rows = match_rows(tensors.mapped(ideal.outputs(batch.inputs)), evidence).get(name)
    if not rows or name != rows.names[0] or rows.unmatched <= 2 * _NOTABLE_LOSS * rows.rows:
        return None
    return _Loss(_NOTABLE_LOSS, f"leaves {rows.unmatched} of both sides' {rows.rows} rows without a partner")


def _finding(precision: str, output: str, loss: _Loss, quantized: bool) -> Finding:
    message = f"For output '{output}', the conversion to {precision} itself {loss.text}."
    if quantized and loss.size > _RUINOUS_LOSS:
        message += " No runtime can mend that. Check the calibration data."
        return Finding(kind="inaccurate", severity="fail", message=message, output=output)
    if not quantized:
        message += " This runtime escapes that by computing more precisely than asked; another may not."
    return Finding(kind="conversion-loss", severity="warning", message=message, output=output)
