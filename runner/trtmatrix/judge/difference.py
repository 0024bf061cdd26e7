"""How far one tensor is from another, read in chunks that stay in the processor's cache."""

import math
import mmap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from trtmatrix.core.arrays import Array

_CHUNK = 1 << 15
_RESIDENT_CHUNKS = 128
_MOST_SAMPLED = 1 << 17
# Masked logits are "minus infinity" in whichever way the precision can write it. They are set aside, or
# they would hide every error beside them.
_MASKED, _FP16_MASKS = -1e8, (-7e4, -1e4)
# Below this share of the largest value, FP16 leaves a probability no digits.
_RESOLVED = 1e-5


@dataclass(frozen=True)
class Difference:
    """Sums over the elements where both sides are finite, so that differences add up across batches."""

    elements: int = 0
    squared_error: float = 0
    squared_truth: float = 0
    error_dot_truth: float = 0
    relative_sum: float = 0
    max_abs: float = 0
    worst: int = 0
    """Flat index of the first non-finite or unmatched element, else of the largest error."""
    largest_truth: float = 0
    non_finite: int = 0
    """NaN or infinite where the truth is finite."""
    mismatches: int = 0
    """Integers that differ, or floats that fail to repeat a non-finite truth."""
    undefined: int = 0
    """Elements whose truth is masked or not finite."""
    max_rel: float = 0
    """The largest relative error. Signed values are left out: those near zero would always give it."""
    changed: int = 0
    """Elements that differ at all."""

    @property
    def rel_l2(self) -> float:
        if not self.squared_truth:
            return math.inf if self.squared_error else 0.0
        return math.sqrt(self.squared_error / self.squared_truth)

    @property
    def cosine(self) -> float | None:
        dot = self.squared_truth + self.error_dot_truth
        norms = self.squared_truth * (dot + self.error_dot_truth + self.squared_error)
        return max(-1.0, min(1.0, dot / math.sqrt(norms))) if norms > 0 else None

    @property
    def mean_rel(self) -> float:
        return self.relative_sum / max(self.elements, 1)

    @property
    def peak(self) -> float:
        """The largest error over the largest value."""
        return self.max_abs / (self.largest_truth or 1)

    @property
    def rms(self) -> float:
        return math.sqrt(self.squared_error / max(self.elements, 1))

    @property
    def size(self) -> float:
        """The truth's root mean square, or 1 if that is zero."""
        return math.sqrt(self.squared_truth / max(self.elements, 1)) or 1

    @property
    def severity(self) -> tuple[bool, bool, float]:
        return bool(self.non_finite), bool(self.mismatches), self.max_abs


Differences = dict[str, Difference | None]
"""By output. None where the output is missing or has another shape."""


def finite(value: float) -> float | None:
    """For results, which are strict JSON."""
    return value if math.isfinite(value) else None


def total(parts: Iterable[Difference]) -> Difference:
    parts = list(parts)
    return Difference(
        elements=sum(part.elements for part in parts),
        squared_error=sum(part.squared_error for part in parts),
        squared_truth=sum(part.squared_truth for part in parts),
        error_dot_truth=sum(part.error_dot_truth for part in parts),
        relative_sum=sum(part.relative_sum for part in parts),
        max_abs=max((part.max_abs for part in parts), default=0),
        worst=max(parts, key=lambda part: part.severity).worst if parts else 0,
        largest_truth=max((part.largest_truth for part in parts), default=0),
        non_finite=sum(part.non_finite for part in parts),
        mismatches=sum(part.mismatches for part in parts),
        undefined=sum(part.undefined for part in parts),
        max_rel=max((part.max_rel for part in parts), default=0),
        changed=sum(part.changed for part in parts),
    )


def is_float(array: Array) -> bool:
    return array.dtype.kind == "f"


def difference(got: Array, truth: Array) -> Difference:
    """Both have the same number of elements."""
    compare = _floats if is_float(got) or is_float(truth) else _integers
    with np.errstate(all="ignore"):
        return total(compare(start, *pair) for start, pair in chunks(got, truth))


def differences(got: dict[str, Array], truth: dict[str, Array]) -> Differences:
    return {
        name: difference(got[name], array) if name in got and got[name].shape == array.shape else None
        for name, array in truth.items()
    }


def are_equal(array: Array, other: Array | None) -> bool:
    """Reads no further than the first difference."""
    if other is None or array.shape != other.shape:
        return False
    return all(np.array_equal(one, two) for _, (one, two) in chunks(array, other))


def chunks(*arrays: Array) -> Iterator[tuple[int, list[Array]]]:
    """Flat pieces of all arrays side by side. Mapped files do not pile up in memory."""
    flat = [np.asarray(array).reshape(-1) for array in arrays]
    for count, start in enumerate(range(0, flat[0].size, _CHUNK), 1):
        yield start, [array[start : start + _CHUNK] for array in flat]
        if count % _RESIDENT_CHUNKS == 0:
            for array in arrays:
                if isinstance(array.base, mmap.mmap):
                    array.base.madvise(mmap.MADV_DONTNEED)


def sampled(*arrays: Array) -> tuple[Array, list[Array]]:
    """Flat indices, and each array's values there in float64: all of them, or a fair share of very many."""
    share, random = _MOST_SAMPLED / max(arrays[0].size, 1), np.random.default_rng(0)
    indices, values = [np.zeros(0, np.int64)], [[np.zeros(0) for _ in arrays]]
    for start, pieces in chunks(*arrays):
        size = pieces[0].size
        at = np.arange(size) if share >= 1 else np.unique(random.integers(size, size=math.ceil(size * share)))
        indices.append(start + at)
        values.append([piece[at] for piece in pieces])
    return np.concatenate(indices), [np.concatenate(pieces) for pieces in zip(*values, strict=True)]


def is_defined(truth: Array) -> Array:
    defined: Array = np.isfinite(truth) & (truth > np.float32(_MASKED))
    return defined


def _floats(start: int, got: Array, truth: Array) -> Difference:
    dtype = np.result_type(got, truth, np.float32)
    quick = _sums(start, got.astype(dtype, copy=False), truth.astype(dtype, copy=False))
    # Outside this range the squares have overflowed or vanished, or something is not finite.
    if quick.squared_truth > 1e-20 and quick.largest_truth < -_MASKED and quick.squared_error < 1e30:
        return quick
    got, truth = got.astype(np.float64), truth.astype(np.float64)
    defined = is_defined(truth)
    lost = defined & ~np.isfinite(got)
    near = np.isclose(got, truth, rtol=0.01, atol=0, equal_nan=True)
    as_mask = np.isneginf(got) | ((got >= _FP16_MASKS[0]) & (got <= _FP16_MASKS[1]))
    repeated = near | ((truth <= _MASKED) & as_mask) | ((truth <= -1e30) & (got <= _MASKED))
    unmatched = ~defined & ~repeated
    usable = defined & ~lost
    sums = vars(_sums(start, np.where(usable, got, 0), np.where(usable, truth, 0)))
    if (odd := lost if lost.any() else unmatched).any():
        sums["worst"] = start + int(odd.argmax())
    counts = {"non_finite": lost.sum(), "mismatches": unmatched.sum(), "undefined": (~defined).sum()}
    return Difference(**sums | {name: int(count) for name, count in counts.items()})


def _integers(start: int, got: Array, truth: Array) -> Difference:
    """Compared as they are: float64 cannot tell large neighbours apart."""
    unequal = got != truth
    sums = vars(_sums(start, got.astype(np.float64), truth.astype(np.float64)))
    if not sums["max_abs"]:
        sums["worst"] = start + int(unequal.argmax())
    return Difference(**sums | {"mismatches": int(unequal.sum())})


def _sums(start: int, got: Array, truth: Array) -> Difference:
    error = got - truth
    # einsum, unlike dot, starts no BLAS threads.
    squares = [float(np.einsum("i,i", a, b)) for a, b in ((error, error), (truth, truth), (error, truth))]
    size = np.abs(truth)
    np.abs(error, out=error)
    worst = int(error.argmax())
    max_abs, largest = float(error[worst]), float(size.max())
    changed = int(np.count_nonzero(error > 0))
    np.maximum(size, error, out=size)
    size += np.finfo(size.dtype).tiny
    relative = float(np.divide(error, size, out=size).sum())
    max_rel = float((error / (truth + (largest * _RESOLVED or 1))).max()) if truth.min() >= 0 else 0
    return Difference(
        error.size,
        squares[0],
        squares[1],
        squares[2],
        relative,
        max_abs,
        start + worst,
        largest,
        max_rel=max_rel,
        changed=changed,
    )
