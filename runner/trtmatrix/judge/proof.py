"""Whether the reference's outputs could show a fault at all. Twice nothing is still nothing."""

import math
from collections.abc import Iterable, Mapping
from enum import Enum

import numpy as np

from trtmatrix.core.arrays import Array
from trtmatrix.core.traits import OutputTraits
from trtmatrix.judge.difference import are_equal, chunks, is_defined, is_float
from trtmatrix.judge.levels import FP32
from trtmatrix.worker.tensors import Tensors

_MOST_NAN = 0.9
# Fewer values may all be alike by chance.
_FEWEST_ALIKE = 16


class _Lack(Enum):
    """What keeps one batch's output from being evidence, the gravest first."""

    EMPTY = "is empty"
    NAN = "is nearly all NaN or infinite"
    MASKED = "is all masked"
    ZERO = "is all zeros"
    ALIKE = "has one value throughout"
    SAME_ROWS = "is the same for every row"
    SATURATED = "is saturated, with only 0, 1 or -1,"
    STRUCTURAL = "does not depend on the inputs' values"


# A label of 0 or a shape is a proper result beside an output that shows the model at work.
_EXCUSABLE = (_Lack.ALIKE, _Lack.SAME_ROWS, _Lack.SATURATED, _Lack.STRUCTURAL)


def unproven(
    truths: Iterable[Tensors], traits: Mapping[str, OutputTraits], synthetic: bool = False
) -> dict[str, str]:
    """The outputs that could show no fault in any batch, each with words that complete "Output X ...".

    The rows of `synthetic` inputs all differ. A user's may be copies of one sample.
    """
    lacks: dict[str, _Lack] = {}
    proven: set[str] = set()
    values: dict[str, object] = {}
    at_work = False
    for truth in truths:
        for name in (name for name in truth if name not in proven):
            own = traits.get(name) or OutputTraits()
            lack = _lack(truth[name], own, synthetic)
            if lack is _Lack.ALIKE and not own.saturating:
                value = np.nanmax(truth[name])
                lack = lack if values.setdefault(name, value) == value else None
            if lack:
                lacks[name] = max(lack, lacks.get(name, lack), key=list(_Lack).index)
            else:
                proven.add(name)
                # Noise often gets one label in every row. That is a result, but it vouches for no other.
                at_work |= not (synthetic and _has_same_rows(truth[name]))
                lacks.pop(name, None)
        if not lacks:
            break
    grave = {name: lack.value for name, lack in lacks.items() if lack not in _EXCUSABLE}
    if grave or at_work or (traits and all(output.structural for output in traits.values())):
        return grave
    return {name: lack.value for name, lack in lacks.items()}


def _lack(truth: Array, traits: OutputTraits, synthetic: bool) -> _Lack | None:
    if traits.structural:
        return _Lack.STRUCTURAL
    if not truth.size:
        return _Lack.EMPTY
    lost, low, high = 0, np.inf, -np.inf
    for _, (piece,) in chunks(truth):
        if is_float(truth):
            lost += int((~(piece < np.inf)).sum())
            piece = piece[is_defined(piece)]
        if piece.size:
            low, high = min(low, float(piece.min())), max(high, float(piece.max()))
    if lost >= _MOST_NAN * truth.size:
        return _Lack.NAN
    if low > high:
        return _Lack.MASKED
    measured = is_float(truth) and not traits.whole
    # Zero is also what a label or a comparison makes of NaN, so it could not show an overflow.
    if max(-low, high) <= (FP32.sigmoid if traits.saturating else 0):
        return _Lack.ZERO if measured else _Lack.ALIKE
    if synthetic and measured and _has_same_rows(truth):
        return _Lack.SAME_ROWS
    if synthetic and measured and traits.squashed and max(-low, high) <= 1 and _is_saturated(truth):
        return _Lack.SATURATED
    if low < high:
        return None
    if traits.selected or traits.saturating:
        return _Lack.ALIKE if truth.size >= _FEWEST_ALIKE else None
    return _Lack.ALIKE if measured and math.prod(truth.shape[1:]) >= _FEWEST_ALIKE else None


def _has_same_rows(truth: Array) -> bool:
    return truth.ndim > 0 and len(truth) > 1 and all(are_equal(truth[:1], row[None]) for row in truth[1:])


def _is_saturated(truth: Array) -> bool:
    return all((np.abs(piece - piece.round()) <= FP32.sigmoid).all() for _, (piece,) in chunks(truth))
