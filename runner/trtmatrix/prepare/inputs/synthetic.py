"""Seeded inputs that are valid for the graph, for a model that comes without data."""

import math
import re
from collections.abc import Sequence
from typing import cast

import numpy as np
import onnx_ir as ir

from trtmatrix.config.settings import Model
from trtmatrix.core.errors import InputError
from trtmatrix.graph.axes import Shape, guess_shapes
from trtmatrix.graph.lineage import inlined
from trtmatrix.graph.staged import StagedModel, TensorSpec
from trtmatrix.prepare.inputs.arrays import Array
from trtmatrix.prepare.inputs.files import Sample
from trtmatrix.prepare.inputs.roles import Role, find_roles
from trtmatrix.prepare.inputs.shapes import check_size, fits, show

_ROWS = 2  # The fewest that can show one row leaking into another.
_SMALL_INTEGERS = 10


def synthesize(model: Model, staged: StagedModel, wanted: Sequence[TensorSpec], notes: set[str]) -> Sample:
    shapes = _choose_shapes(model, staged.inputs, wanted)
    check_size(wanted, shapes, "Choose a smaller shape.")
    roles = find_roles(inlined(ir.load(staged.graph.path)), shapes) if staged.graph else {}
    # A length that the graph does not tie to a tensor most likely counts along the first input's sequence.
    sequence = next((_sequence_length(shape) for shape in shapes.values() if len(shape) > 1), 1)
    arrays, kinds = {}, []
    for index, spec in enumerate(wanted):
        rng = np.random.default_rng([model.seed % 2**64, index])
        values, kind = _draw(spec, shapes[spec.name], roles.get(spec.name, Role()), sequence, rng)
        arrays[spec.name] = Array.of(np.broadcast_to(values, shapes[spec.name]).astype(spec.dtype))
        kinds.append(f"'{spec.name}' {show(shapes[spec.name])} {kind}")
    notes.add(f"Inputs are synthetic (seed {model.seed}): {'; '.join(kinds) or 'the model has none'}.")
    return Sample(f"synthetic (seed {model.seed})", arrays)


def _sequence_length(shape: tuple[int, ...]) -> int:
    return min(shape[1:]) if len(shape) > 2 else shape[1]


def _choose_shapes(
    model: Model, declared: Sequence[TensorSpec], wanted: Sequence[TensorSpec]
) -> dict[str, Shape]:
    given: dict[str, Shape] = {}
    for original, spec in zip(declared, wanted, strict=True):
        if spec != original:
            given[spec.name] = cast(Shape, spec.shape)
        elif spec.name in model.profile and fits(model.profile[spec.name].opt, spec.shape):
            given[spec.name] = model.profile[spec.name].opt
        elif spec.shape is None:
            raise InputError(
                f"the model does not say how many axes '{spec.name}' has. Give inputs or shapes."
            )
    shapes = guess_shapes(declared, given, _ROWS)
    return {spec.name: shapes[spec.name] for spec in wanted}


def _draw(
    spec: TensorSpec, shape: tuple[int, ...], role: Role, sequence: int, rng: np.random.Generator
) -> tuple[np.ndarray, str]:
    """The values, and a few words on what they are."""
    name, dtype = spec.name.lower(), np.dtype(spec.dtype)
    if "mask" in name and not (role.indexes and min(role.indexes) > 2):
        return _mask(shape, rng), "a mask"
    if role.indexes:
        limit = max(1, min(role.indexes))
        if dtype.kind in "iu":
            limit = min(limit, int(np.iinfo(dtype).max) + 1)
        if "position" in name and shape:
            return np.arange(shape[-1]) % limit, "positions"
        return _spanning(shape, limit, rng), f"indices below {limit}"
    if role.shape and len(shape) == 1 and shape[0] and dtype.kind in "iu":
        kept = (role.shape + (1,) * shape[0])[: shape[0] - 1]
        return np.array([*kept, math.prod(role.shape[len(kept) :])]), "a shape"
    if role.axes:
        return np.arange(math.prod(shape)).reshape(shape), "the first axes"
    if role.threshold:
        return np.full(shape, 0.5), "a threshold of 0.5"
    if role.scales and dtype.kind == "f":
        return np.ones(shape), "scales of 1"
    if role.lengths or (dtype.kind in "iu" and re.search(r"len(gth)?s?($|_)", name)):
        longest = max(1, min(role.lengths or [sequence]))
        return _lengths(shape, longest, rng), f"lengths up to {longest}"
    if dtype.kind == "b":
        return rng.random(shape) < 0.5, "booleans"
    if dtype.kind == "f":
        if role.positive:
            return rng.uniform(0.5, 1.5, shape), "uniform from 0.5 to 1.5"
        if role.mask:
            return rng.random(shape), "uniform from 0 to 1"
        return rng.standard_normal(shape, np.float32), "normal"
    if role.mask:
        return _mask(shape, rng), "a mask"
    if "position" in name and shape:
        return np.arange(shape[-1]), "positions"
    low = int(role.positive)
    high = int(np.iinfo(dtype).max) if dtype.itemsize == 1 else _SMALL_INTEGERS - 1
    return rng.integers(low, high, shape, dtype, endpoint=True), f"integers from {low} to {high}"


def _spanning(shape: tuple[int, ...], limit: int, rng: np.random.Generator) -> np.ndarray:
    """One index from each equal stretch of the table, so that no part of it goes unread."""
    count = math.prod(shape)
    values = ((np.arange(count) + rng.random(count)) * limit / max(count, 1)).astype(np.int64)
    if count > 1:
        values[[0, -1]] = 0, limit - 1
    return rng.permutation(np.minimum(values, limit - 1)).reshape(shape)


def _lengths(shape: tuple[int, ...], longest: int, rng: np.random.Generator) -> np.ndarray:
    """The first is full, as in a padded batch, and the others are shorter."""
    lengths = rng.integers((longest + 1) // 2, max(longest, 2), shape)
    lengths.flat[:1] = longest
    return lengths


def _mask(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Ones, then padding along the last axis."""
    if len(shape) < 2 or not math.prod(shape):
        return np.ones(shape, bool)
    if shape[0] == 1:  # A mask of all ones would pass an engine that ignores it.
        return np.arange(shape[-1]) < shape[-1] - shape[-1] // 4
    return np.asarray(np.arange(shape[-1]) < _lengths((shape[0], *[1] * (len(shape) - 1)), shape[-1], rng))
