"""Stores a cell's layers with their times, and audits the types that they compute in."""

from trtmatrix.checks.checked import CheckedCell
from trtmatrix.core import words
from trtmatrix.core.check_result import CheckResult, Figures, made, not_applicable
from trtmatrix.core.errors import FailureError
from trtmatrix.core.results import LAYERS, Audit, Finding, Layer
from trtmatrix.graph.staged import model_bytes
from trtmatrix.judge.audit import audit, is_applied, not_applied, signs_of
from trtmatrix.runtime.context import RunContext
from trtmatrix.runtime.jobs import nodes_added_to
from trtmatrix.runtime.runner import ModelRunner
from trtmatrix.store.runs import LAYERS_FILE


def check_precision(context: RunContext, cell: CheckedCell, runner: ModelRunner) -> CheckResult:
    """Call it while nothing else runs on the device."""
    ready = cell.ready
    try:
        layers = runner.layers(ready.sample)
    except FailureError as error:  # An engine that cannot be inspected is still a working engine.
        return not_applicable("precision", f"its layers cannot be inspected: {error}")
    added = nodes_added_to(context, ready)
    layers = [layer.replace(nodes=[node for node in layer.nodes if node not in added]) for layer in layers]
    (ready.scratch / LAYERS_FILE).write_bytes(LAYERS.dump_json(layers, exclude_defaults=True))
    if not (shares := audit(layers)):
        return _by_other_evidence(cell, layers)
    types, on_gpu = cell.expected.original.traits.types, ready.plan.environment.on_gpu
    finding = not_applied(shares, cell.id.precision, types, on_gpu)
    return CheckResult(
        check=made("precision", len(layers)),
        figures=Figures(audit=shares),
        findings=[finding] if finding else [],
    )


def _by_other_evidence(cell: CheckedCell, layers: list[Layer]) -> CheckResult:
    precision, graph, traits = cell.id.precision, cell.ready.model.graph, cell.expected.original.traits
    build, accuracy = cell.figures.build, cell.figures.accuracy
    engine_bytes = (build and build.engine_bytes) or 0
    fp32_bytes = model_bytes(graph.path) if graph and not (traits.narrow or traits.types) else 0
    rounding = [
        output.rel_l2 / limits.noise_rel_l2
        for output in (accuracy.outputs if accuracy else ())
        if output.passed and output.rel_l2 is not None
        if (limits := cell.limits.get(output.name)) and limits.noise_rel_l2
    ]
    signs = signs_of(precision, layers, engine_bytes, fp32_bytes, max(rounding, default=None))
    seen = words.some(list(signs))
    if not layers or (applied := is_applied(precision, signs)) is None:
        hidden = "the runtime does not show the types that its layers compute in"
        return not_applicable("precision", hidden + f", and it proves nothing that {seen}" * bool(seen))
    message = f"{precision} was not applied. A fused layer hides its types, but {seen}."
    return CheckResult(
        check=made("precision", len(layers)),
        figures=Figures(audit=Audit(layers=len(layers), layer_share={}, evidence=list(signs))),
        findings=[]
        if applied
        else [Finding(kind="precision-not-applied", severity="warning", message=message)],
    )
