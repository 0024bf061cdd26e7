"""Finds a sample or a channel that is wrong as a whole, however small a part of the tensor it is."""

import math

import numpy as np

from trtmatrix.core.arrays import Array

# Among very many or very small slices, one is half astray by chance.
_FEWEST_IN_SLICE, _MOST_SLICES = 16, 1024


class Slices:
    """Counts the values that are astray at each index of each axis."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape, self._size = shape, math.prod(shape)
        most = min(_MOST_SLICES, self._size // _FEWEST_IN_SLICE)
        self._counts = {axis: np.zeros(size, np.int64) for axis, size in enumerate(shape) if size <= most}

    def add(self, flat: Array) -> None:
        for axis, counts in self._counts.items():
            counts += np.bincount(np.unravel_index(flat, self._shape)[axis], minlength=counts.size)

    def any_wrong(self) -> bool:
        return any(2 * counts.max() * counts.size >= self._size for counts in self._counts.values())
