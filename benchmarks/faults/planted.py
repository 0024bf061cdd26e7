"""The faults. Each changes one output, or one set of picked rows."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from trtmatrix.core.arrays import Array
from trtmatrix.core.traits import OutputTraits
from trtmatrix.worker.tensors import Tensors

SIZES = (1, 3, 10, 30)
# Relative L2 of healthy TensorRT engines, from "Healthy errors" in docs/performance.md.
_HEALTHY = {"fp32": 1e-5, "tf32": 8.2e-4, "fp16": 1.5e-3, "bf16": 8.6e-3, "int8": 1.1e-2}


class Planted(NamedTuple):
    kind: str
    size: int | None
    """In healthy errors."""
    output: str
    results: list[Tensors]


def plant(
    healthy: list[Tensors],
    peers: list[list[Tensors]],
    truths: list[Tensors],
    traits: dict[str, OutputTraits],
    precision: str,
) -> Iterator[Planted]:
    """The healthy error is the largest that `peers` have in any batch, or TensorRT's if that is larger."""
    *others, last = healthy

    def in_last_batch(kind: str, changed: Tensors) -> Planted:
        return Planted(kind, None, " ".join(changed), [*others, last | changed])

    for name, array in last.items():
        if array.dtype.kind != "f":
            yield in_last_batch("One wrong label", {name: _with_first(array, array.flat[0] + 1)})
            continue
        yield in_last_batch("One NaN", {name: _with_first(array, np.nan)})
        pairs = [(got[name], truth[name]) for run in peers for got, truth in zip(run, truths, strict=True)]
        if traits[name].selected:
            pairs = [_sorted(got, truth, int(traits[name].ranked)) for got, truth in pairs]
        pairs = [(got, truth) for got, truth in pairs if got.shape == truth.shape]
        if not pairs:  # Rounding changes its length, so it has no healthy error to size a fault by.
            continue
        steps = [
            dict(_steps(got[name], truth[name], pairs, traits[name].selected, _HEALTHY[precision]))
            for got, truth in zip(healthy, truths, strict=True)
        ]
        for kind, size in product(steps[-1], SIZES):
            batches = zip(healthy, steps, strict=True)
            results = [got | {name: got[name] + size * step.get(kind, 0)} for got, step in batches]
            yield Planted(kind, size, name, results)
    yield in_last_batch("Another batch's outputs", healthy[0])
    if ranked := {name: array[:, ::-1] for name, array in last.items() if traits[name].ranked}:
        yield in_last_batch("Ranked rows reversed", ranked)
    elif picked := {name: array[1:] for name, array in last.items() if traits[name].selected}:
        yield in_last_batch("The best detection lost", picked)


def _sorted(got: Array, truth: Array, axis: int) -> tuple[Array, Array]:
    """Sorted columns can be set against each other, whichever rows changed places."""
    rows = min(len(got), len(truth))
    return np.sort(got[:rows], axis), np.sort(truth[:rows], axis)


def _steps(
    got: Array, truth: Array, healthy: list[tuple[Array, Array]], picked: bool, least: float
) -> Iterator[tuple[str, Array]]:
    """Each kind of fault, as large as the healthy error in the part that it touches."""
    truth = got if picked or got.shape != truth.shape else truth
    for kind, part_of, direction in _kinds(got, truth):
        errors = (
            _norm((ours - right)[part_of(right)]) / _norm(right[part_of(right)]) for ours, right in healthy
        )
        step, part = np.zeros_like(got), part_of(truth)
        step[part] = direction[part] * (max(least, *errors) * _norm(truth[part]) / _norm(direction[part]))
        yield kind, step


def _kinds(got: Array, truth: Array) -> Iterator[tuple[str, Callable[[Array], object], Array]]:
    """Each with the part that it touches, and which way it moves the values."""

    def whole(_: Array) -> object:
        return ...

    def small(values: Array) -> Array:
        return (values > 1e-6) & (values < values.max() / 100)  # FP16 holds no smaller ones.

    yield "Scale", whole, truth
    yield "Offset", whole, np.ones_like(truth)
    yield "Noise", whole, np.random.default_rng(0).standard_normal(truth.shape, np.float32)
    if (got != truth).any():
        yield "Coarser arithmetic", whole, got - truth
    yield "One element", whole, _with_first(np.zeros_like(truth), 1)
    if truth.ndim > 1 and 1 < truth.shape[-2] <= truth.size / 16:
        yield "One row", lambda _: np.s_[..., 1, :], truth
    if 1 < truth.shape[-1] <= truth.size / 16:
        yield "One channel", lambda _: np.s_[..., 1], truth
    if truth.min() >= 0 and truth.max() <= 1 and small(truth).sum() >= 16:
        yield "Small probabilities", small, truth


def _with_first(array: Array, value: float) -> Array:
    changed = array.copy()
    changed.flat[0] = value
    return changed


def _norm(array: Array) -> float:
    return float(np.linalg.norm(array.astype(np.float64))) + 1e-300
