"""Which types an engine's layers really compute in."""

from collections import Counter
from collections.abc import Sequence

from trtmatrix.core.cells import Precision
from trtmatrix.core.results import Audit, Finding, Layer

# Below this share of the time, a precision has changed nothing that matters.
_APPLIED = 0.1
_REDUCED = ("tf32", "fp16", "bf16", "int8", "fp8")


def audit(layers: Sequence[Layer]) -> Audit | None:
    typed = [layer for layer in layers if layer.precision]
    # Shares of the few layers around one opaque, fused block would mislead.
    if not typed or 2 * sum(layer.ms or 0 for layer in typed) < sum(layer.ms or 0 for layer in layers):
        return None
    counts = Counter(layer.precision for layer in typed)
    times = {name: sum(layer.ms or 0 for layer in typed if layer.precision == name) for name in counts}
    whole = sum(times.values())
    return Audit(
        layers=len(layers),
        layer_share={name: count / len(typed) for name, count in counts.most_common()},
        time_share={name: ms / whole for name, ms in times.items()} if whole else {},
    )


def not_applied(
    result: Audit, precision: Precision, types_in_graph: set[str], on_gpu: bool
) -> Finding | None:
    shares, of = (result.time_share, "time") if result.time_share else (result.layer_share, "layers")
    ran = ", ".join(
        f"{share:.0%} in {name}" for name, share in Counter(shares).most_common() if share >= 0.005
    )
    if precision == "fp32":
        if not any(shares.get(name) for name in _REDUCED if name not in types_in_graph):
            return None
        message = f"fp32 was asked for, yet reduced precision ran. Of the {of}: {ran}."
    elif precision == "tf32" or shares.get(precision, 0) >= _APPLIED:
        return None  # TF32 is only a permission, and inspectors seldom show it.
    else:
        message = (
            f"{precision} was {'hardly' if shares.get(precision) else 'not'} applied. Of the {of}: {ran}."
        )
    return Finding(kind="precision-not-applied", severity="warning" if on_gpu else "note", message=message)
