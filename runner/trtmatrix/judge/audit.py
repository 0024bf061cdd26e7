"""Which types an engine's layers really compute in."""

from collections import Counter
from collections.abc import Sequence

from trtmatrix.core import words
from trtmatrix.core.cells import Precision
from trtmatrix.core.results import Audit, Finding, Layer

# Below this share of the time, a precision has changed nothing that matters.
_APPLIED = 0.1
_REDUCED = ("tf32", "fp16", "bf16", "int8", "fp8")
_BYTES = {"fp16": 2, "bf16": 2, "int8": 1, "fp8": 1}
# In a smaller model, an engine's code weighs too much beside its weights.
_WEIGHTY = 8 << 20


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


def signs_of(
    precision: Precision, layers: Sequence[Layer], engine_bytes: int, fp32_bytes: int, rounding: float | None
) -> dict[str, bool]:
    """For an engine whose main layers hide their types: each sign, and whether it speaks for the precision.

    `fp32_bytes` is the model's size if its weights are FP32, else 0. `rounding` is the outputs' error over
    the error that this precision's rounding is expected to cause.
    """
    ends = {t.dtype for layer in layers if not layer.precision for t in (*layer.inputs, *layer.outputs)}
    ends &= {"fp32", *_REDUCED}
    signs, width = {}, _BYTES.get(precision)
    if ends:
        typed = precision in ends if width else ends == {"fp32"}
        signs[f"it reads and writes {words.some(sorted(ends))}"] = typed
    if engine_bytes and fp32_bytes >= _WEIGHTY:
        each = 4 * engine_bytes / fp32_bytes
        signs[f"the engine has {each:.1f} bytes for each weight"] = each < 1.5 * width if width else each > 3
    if rounding is not None and width != 1:
        # Narrow ends around wide arithmetic lose far less than rounding every tensor does.
        sign = f"its error is {rounding:.1f}× what {precision} rounding predicts"
        signs[sign] = rounding > 0.5 if width else rounding < 8
    return signs


def is_applied(precision: Precision, signs: dict[str, bool]) -> bool | None:
    """None where the signs settle nothing. Any one of them could be chance, except 8 bits."""
    if sum(signs.values()) >= (1 if _BYTES.get(precision) == 1 else 2):
        return True
    return False if len(signs) >= 2 and not any(signs.values()) else None
