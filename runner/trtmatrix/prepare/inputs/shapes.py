"""The shapes that data must have, and the likely cause when it does not."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from trtmatrix.config.settings import Shapes
from trtmatrix.core.errors import InputError
from trtmatrix.graph.axes import Pattern
from trtmatrix.graph.staged import TensorSpec
from trtmatrix.prepare.inputs.arrays import Array

MAX_BATCH_BYTES = 2 << 30


def with_shapes(specs: Sequence[TensorSpec], shapes: Shapes) -> list[TensorSpec]:
    """The inputs, with the shapes that the user asks for in place of the model's."""
    by_name = {spec.name: spec for spec in specs}
    for name, shape in shapes.items():
        if name not in by_name:
            raise InputError(f"the model has no input '{name}'. Its inputs are {', '.join(by_name)}.")
        declared = by_name[name].shape
        filled = tuple(
            declared[axis] if size is None and declared and axis < len(declared) else size
            for axis, size in enumerate(shape)
        )
        if not fits(filled, declared):
            cause = layout_cause(_least(filled), declared) or " Only dynamic axes can be chosen."
            raise InputError(f"'{name}' cannot be {show(shape)}: the model takes {show(declared)}.{cause}")
        if shape[:1] == (0,):
            raise InputError(f"'{name}' cannot be {show(shape)}: a batch needs at least one row.")
        by_name[name] = TensorSpec(name, by_name[name].dtype, filled)
    check_size(specs, {name: _least(shape) for name, shape in shapes.items()}, "Choose a smaller shape.")
    return list(by_name.values())


def with_named_axes(
    specs: Sequence[TensorSpec], known: Iterable[tuple[Pattern | None, Pattern | None]]
) -> list[TensorSpec]:
    """`known` pairs declared shapes with actual ones. A named axis that has one size there gets it."""
    sizes: dict[object, set[int]] = {}
    for declared, actual in known:
        for axis, size in zip(declared or (), actual or (), strict=False):
            if isinstance(axis, str) and isinstance(size, int):
                sizes.setdefault(axis, set()).add(size)
    only = {axis: min(seen) for axis, seen in sizes.items() if len(seen) == 1}
    return [replace(spec, shape=spec.shape and tuple(only.get(a, a) for a in spec.shape)) for spec in specs]


def _least(pattern: Pattern) -> tuple[int, ...]:
    return tuple(size if isinstance(size, int) else 1 for size in pattern)


def check_size(specs: Sequence[TensorSpec], shapes: Mapping[str, Sequence[int]], advice: str) -> None:
    size = sum(
        math.prod(shapes[spec.name]) * np.dtype(spec.dtype).itemsize for spec in specs if spec.name in shapes
    )
    if size > MAX_BATCH_BYTES:
        raise InputError(f"one batch would take {size / 2**30:,.1f} GiB, and the limit is 2 GiB. {advice}")


def fits(shape: Sequence[int | str | None], pattern: Pattern | None) -> bool:
    return pattern is None or (
        len(shape) == len(pattern)
        and all(
            size == wanted or not isinstance(wanted, int) for size, wanted in zip(shape, pattern, strict=True)
        )
    )


def leading(spec: TensorSpec) -> int | None:
    """The size of axis 0, if that is fixed."""
    return spec.shape[0] if spec.shape and isinstance(spec.shape[0], int) else None


def conform(array: Array, spec: TensorSpec, sample: str, notes: set[str]) -> Array:
    """`array` with the axes of `spec` and any number of rows. A lone row gets its batch axis."""
    if spec.shape is None or fits(array.shape, spec.shape):
        return array
    if not spec.shape and array.size == 1:
        return Array((), array.parts)
    if spec.shape and fits(array.shape[1:], spec.shape[1:]) and array.shape:
        return array
    if spec.shape and fits(array.shape, spec.shape[1:]):
        notes.add(f"'{spec.name}' was saved without a batch axis; each array is taken as one row.")
        return array.as_row()
    raise InputError(
        f"'{spec.name}' in {sample} has the shape {show(array.shape)}, but must be {show(spec.shape)}."
        f"{layout_cause(array.shape, spec.shape) or _size_cause(array.shape, spec.shape)}"
    )


def layout_cause(shape: tuple[int, ...], pattern: Pattern | None) -> str:
    """Names the reordering of axes that would make `shape` fit, if there is one."""
    if not pattern or len(shape) < 2:
        return ""
    axes = list(range(len(shape)))
    if len(shape) == len(pattern) - 1:
        return layout_cause((1, *shape), pattern).partition(" Use ")[0]
    causes: dict[tuple[int, ...], str] = {}
    if len(shape) == 4:
        causes[0, 3, 1, 2] = "It looks like NHWC (channels last), and the model uses NCHW."
        causes[0, 2, 3, 1] = "It looks like NCHW (channels first), and the model uses NHWC."
    for axis in reversed(axes[1:]):
        place = "last" if axis == axes[-1] else f"axis {axis}"
        causes[axis, *axes[:axis], *axes[axis + 1 :]] = (
            f"Its batch axis seems to be {place}; it must be first."
        )
    if len(shape) == 4:
        causes[3, 2, 0, 1] = "It looks like HWCN: the batch axis is last, and the model uses NCHW."
    causes.setdefault((*axes[:-2], axes[-1], axes[-2]), "Its last two axes seem to be swapped.")
    for wanted in pattern, (None, *pattern[1:]):
        for order, cause in causes.items():
            if fits([shape[axis] for axis in order], wanted):
                return f" {cause} Use array.transpose{order}."
    return ""


def _size_cause(shape: tuple[int, ...], pattern: Pattern) -> str:
    if len(shape) != len(pattern):
        return f" It has {len(shape)} axes instead of {len(pattern)}."
    axis = next(axis for axis in range(1, len(shape)) if not fits([shape[axis]], (pattern[axis],)))
    return f" Axis {axis} differs, and data is never padded or cropped: only axis 0 is split into batches."


def show(pattern: Pattern | None) -> str:
    return f"({', '.join('?' if size is None else str(size) for size in pattern or ())})"
