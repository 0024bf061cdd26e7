"""Stores a cell's layers with their times, and audits the types that they compute in."""

from trtmatrix.checks.checked import CheckedCell
from trtmatrix.core.check_result import CheckResult, Figures, made, not_applicable
from trtmatrix.core.errors import FailureError
from trtmatrix.core.results import LAYERS
from trtmatrix.judge.audit import audit, not_applied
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
        return not_applicable("precision", "the runtime does not show the types that its layers compute in")
    types, on_gpu = cell.expected.original.traits.types, ready.plan.environment.on_gpu
    finding = not_applied(shares, cell.id.precision, types, on_gpu)
    return CheckResult(
        check=made("precision", len(layers)),
        figures=Figures(audit=shares),
        findings=[finding] if finding else [],
    )
