"""Seeded inputs that are valid for the graph, for a model that comes without data."""

import math
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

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
from trtmatrix.worker.tensors import Tensors

_ROWS = 2  # The fewest that can show one row leaking into another.
_SEARCH_SECONDS = 60


Trial = Callable[[Tensors], int | None]
"""How many of the reference's outputs prove nothing on these inputs. None if it rejects them."""


class _Style(NamedTuple):
    """How to draw the values that the graph says nothing about."""

    floats: str = "normal"
    draw: Callable[[np.random.Generator, Shape], np.ndarray] = lambda rng, shape: rng.standard_normal(
        shape, np.float32
    )
    threshold: float = 0.5
    integers_below: int = 10


_STYLES = (
    _Style(),
    _Style("uniform from 0 to 1", lambda rng, shape: rng.random(shape), 0.05, 2),
    _Style("uniform from 0 to 255", lambda rng, shape: rng.uniform(0, 255, shape), 0.001),
    _Style("uniform from 1 to 2", lambda rng, shape: rng.uniform(1, 2, shape), 0.001, 1),
    _Style("normal times 10", lambda rng, shape: rng.normal(0, 10, shape), 0.001),
    _Style("normal times 1000", lambda rng, shape: rng.normal(0, 1000, shape), 0, 100),
    _Style("normal times 0.01", lambda rng, shape: rng.normal(0, 0.01, shape), 0),
    _Style("uniform from -10 to 0", lambda rng, shape: rng.uniform(-10, 0, shape), 0),
)


class _Attempt(NamedTuple):
    feed: Tensors
    note: str


def synthesize(
    model: Model, staged: StagedModel, wanted: Sequence[TensorSpec], trial: Trial, notes: set[str]
) -> Sample:
    """The first that the reference accepts and that move all its outputs, or else the nearest to that."""
    guesses = guess_shapes(staged.inputs, _with_profile(model, staged.inputs, wanted), _ROWS)
    usual, styles = next(guesses), iter(_STYLES[1:])
    check_size(wanted, usual, "Choose a smaller shape.")
    roles = find_roles(inlined(ir.load(staged.graph.path)), usual) if staged.graph else {}
    best, shapes = _attempt(model.seed, wanted, usual, roles, _STYLES[0]), usual
    unproven, end = trial(best.feed), time.monotonic() + _SEARCH_SECONDS
    while unproven != 0 and time.monotonic() < end:
        # Other shapes until the model accepts some, and then other values.
        other = next(guesses, None) if unproven is None else None
        if (style := _STYLES[0] if other else next(styles, None)) is None:
            break
        attempt = _attempt(model.seed, wanted, other or shapes, roles, style)
        if (found := trial(attempt.feed)) is not None and (unproven is None or found < unproven):
            best, unproven, shapes = attempt, found, other or shapes
    notes.add(best.note)
    return Sample(
        f"synthetic (seed {model.seed})", {name: Array.of(array) for name, array in best.feed.items()}
    )


def _attempt(
    seed: int, specs: Sequence[TensorSpec], shapes: dict[str, Shape], roles: Mapping[str, Role], style: _Style
) -> _Attempt:
    # A length that the graph does not tie to a tensor most likely counts along the first input's sequence.
    sequence = next((_sequence_length(shape) for shape in shapes.values() if len(shape) > 1), 1)
    feed, kinds = {}, []
    for index, spec in enumerate(specs):
        rng, shape = np.random.default_rng([seed % 2**64, index]), shapes[spec.name]
        values, kind = _draw(spec, shape, roles.get(spec.name, Role()), sequence, style, rng)
        feed[spec.name] = np.broadcast_to(values, shape).astype(spec.dtype)
        kinds.append(f"'{spec.name}' {show(shape)} {kind}")
    return _Attempt(feed, f"Inputs are synthetic (seed {seed}): {'; '.join(kinds) or 'the model has none'}.")


def _sequence_length(shape: tuple[int, ...]) -> int:
    return min(shape[1:]) if len(shape) > 2 else shape[1]


def _with_profile(
    model: Model, declared: Sequence[TensorSpec], wanted: Sequence[TensorSpec]
) -> list[TensorSpec]:
    """Where no shape was chosen, a profile's optimum stands for one."""
    specs, profile = [], next(iter(model.profiles), {})
    for original, spec in zip(declared, wanted, strict=True):
        if spec == original and spec.name in profile and fits(profile[spec.name].opt, spec.shape):
            spec = replace(spec, shape=profile[spec.name].opt)
        if spec.shape is None:
            raise InputError(
                f"the model does not say how many axes '{spec.name}' has. Give inputs or shapes."
            )
        specs.append(spec)
    return specs


def _draw(
    spec: TensorSpec,
    shape: tuple[int, ...],
    role: Role,
    sequence: int,
    style: _Style,
    rng: np.random.Generator,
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
        return np.full(shape, style.threshold), f"a threshold of {style.threshold:g}"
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
        return style.draw(rng, shape), style.floats
    if role.mask:
        return _mask(shape, rng), "a mask"
    if "position" in name and shape:
        return np.arange(shape[-1]), "positions"
    low = int(role.positive)
    high = int(np.iinfo(dtype).max) if dtype.itemsize == 1 else max(style.integers_below - 1, low)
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
