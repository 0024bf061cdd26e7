"""Guesses the sizes of dynamic axes, for synthetic inputs and for a first matrix.yaml alike."""

import re
from collections.abc import Mapping, Sequence

from trtmatrix.graph.staged import TensorSpec

Shape = tuple[int, ...]
Pattern = tuple[int | str | None, ...]

_SIDE, _SEQUENCE, _AUDIO_SAMPLES = 224, 32, 16_000


def guess_shapes(specs: Sequence[TensorSpec], given: Mapping[str, Shape], rows: int) -> dict[str, Shape]:
    """Axes of one name get one size, so a shape for one input settles its companions.

    `rows` is the batch size where nothing else decides it. An input of unknown rank is left out.
    """
    declared = {spec.name: spec.shape for spec in specs if spec.shape is not None}
    sizes = {
        symbol: size
        for name, shape in given.items()
        for symbol, size in zip(declared.get(name, ()), shape, strict=False)
        if isinstance(symbol, str)
    }
    chosen = [shape for name, shape in given.items() if shape != declared.get(name)]
    leading = (*(shape[0] for shape in chosen), *(axes[0] for axes in declared.values() if len(axes) > 1))
    rows = next((size for size in leading if isinstance(size, int)), rows)

    def size_of(pattern: Pattern, axis: int) -> int:
        size = pattern[axis]
        if isinstance(size, int):
            return size
        if size in sizes:
            return sizes[size]
        if size and "+" in size:  # As in "past_sequence_length + 1".
            terms = [term.strip() for term in size.split("+")]
            return sum(int(term) if term.isdigit() else sizes.setdefault(term, _SEQUENCE) for term in terms)
        # Some exporters name every axis apart, so a companion of the same rank is the best guide.
        guess = next((shape[axis] for shape in chosen if len(shape) == len(pattern)), None)
        guess = guess or _usual_size(pattern, axis, rows)
        return sizes.setdefault(size, guess) if size else guess

    patterns = {**declared, **given}
    return {name: tuple(size_of(axes, axis) for axis in range(len(axes))) for name, axes in patterns.items()}


def _usual_size(pattern: Pattern, axis: int, rows: int) -> int:
    symbol = str(pattern[axis]).lower()
    if "batch" in symbol or (axis == 0 and not re.search("seq|time|len", symbol)):
        return rows
    if "channel" in symbol or (len(pattern) == 4 and axis == 1 and not isinstance(pattern[3], int)):
        return 3
    if "sample" in symbol:
        return _AUDIO_SAMPLES
    return _SIDE if len(pattern) == 4 and not re.search("seq|past|len", symbol) else _SEQUENCE
