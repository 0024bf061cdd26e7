"""Guesses the sizes of dynamic axes, for synthetic inputs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, count

from trtmatrix.graph.staged import TensorSpec

Shape = tuple[int, ...]
Pattern = tuple[int | str | None, ...]

_SIDE, _SEQUENCE, _AUDIO_SAMPLES = 224, 32, 16_000
_RATIOS = (1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32, 2, 4, 8)
_COMMON_SIZES = (_SEQUENCE, 256, 1, 64, 128, 512)


def guess_shapes(
    declared: Sequence[TensorSpec], wanted: Sequence[TensorSpec], rows: int
) -> Iterator[dict[str, Shape]]:
    """The likeliest shapes, and then others for a model whose axes depend on each other unsaid.

    `wanted` are the `declared` inputs with the sizes that the user chose, and all have a known rank. Axes of
    one name get one size. `rows` is the batch size where nothing else decides it.
    """
    numbers = count()
    patterns = {
        spec.name: tuple(f"#{next(numbers)}" if size is None else size for size in spec.shape or ())
        for spec in wanted
    }
    chosen = [
        spec.shape for spec, original in zip(wanted, declared, strict=True) if spec.shape and spec != original
    ]
    fixed = {
        symbol: size
        for original in declared
        for symbol, size in zip(original.shape or (), patterns[original.name], strict=False)
        if isinstance(symbol, str) and isinstance(size, int)
    }
    leading = (axes[0] for axes in (*chosen, *(axes for axes in patterns.values() if len(axes) > 1)))
    rows = next((size for size in leading if isinstance(size, int)), rows)
    guesses: dict[str, int] = {}
    for axes in patterns.values():
        for axis, symbol in enumerate(axes):
            for term in _terms(symbol) if isinstance(symbol, str) and symbol not in fixed else ():
                # Some exporters name every axis apart, so a companion of the same rank is the best guide.
                guides = (other[axis] for other in chosen if len(other) == len(axes) and term == symbol)
                usual = _usual_size(axes, axis, rows) if term == symbol else _SEQUENCE
                if not (term.isdigit() or term in fixed):
                    guesses.setdefault(term, next((size for size in guides if isinstance(size, int)), usual))

    def size_of(axis: int | str, sizes: Mapping[str, int]) -> int:
        if isinstance(axis, int):
            return axis
        return sizes[axis] if axis in sizes else sum(int(sizes.get(term, term)) for term in _terms(axis))

    seen = []
    for changes in _alternatives(guesses, fixed, patterns, rows):
        sizes = guesses | changes | fixed
        shapes = {name: tuple(size_of(axis, sizes) for axis in axes) for name, axes in patterns.items()}
        # An empty cache is usual. With every input empty, no output could show a fault.
        if shapes not in seen and not (changes and all(0 in shape for shape in shapes.values())):
            seen.append(shapes)
            yield shapes


def _terms(symbol: str) -> list[str]:
    """As in "past_sequence_length + 1"."""
    return [term.strip() for term in symbol.split("+")]


def _alternatives(
    guesses: Mapping[str, int], fixed: Mapping[str, int], patterns: Mapping[str, Pattern], rows: int
) -> Iterator[dict[str, int]]:
    yield {}
    batch = {symbol: 1 for symbol, size in guesses.items() if size == rows}
    free = {symbol: size for symbol, size in guesses.items() if symbol not in batch}
    for symbol in free:  # A mask that covers the past and the present.
        others = [size for other, size in {**free, **fixed}.items() if other != symbol]
        sums = {first + second for first, second in combinations([*others, 1], 2)}
        yield from ({symbol: size} for size in sorted(sums, reverse=True))
    for ratio in _RATIOS:  # A second picture at another scale.
        for axes in patterns.values():
            yield {symbol: max(int(size * ratio), 1) for symbol, size in free.items() if symbol in axes}
    yield from (dict.fromkeys(free, size) for size in _COMMON_SIZES)
    yield batch
    for size in (1, 0, 3, *set(free.values())):
        yield from ({symbol: size} for symbol in free)


def is_batch_axis(pattern: Pattern, axis: int) -> bool:
    symbol = str(pattern[axis]).lower()
    leads = axis == 0 and not re.search("seq|time|len", symbol)
    return not isinstance(pattern[axis], int) and ("batch" in symbol or leads)


def _usual_size(pattern: Pattern, axis: int, rows: int) -> int:
    if is_batch_axis(pattern, axis):
        return rows
    symbol = str(pattern[axis]).lower()
    if "channel" in symbol or (len(pattern) == 4 and axis == 1 and not isinstance(pattern[3], int)):
        return 3
    if "sample" in symbol:
        return _AUDIO_SAMPLES
    return _SIDE if len(pattern) == 4 and not re.search("seq|past|len", symbol) else _SEQUENCE
