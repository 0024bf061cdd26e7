"""Pairs the rows of two results, whatever their order."""

import math
from dataclasses import dataclass

import numpy as np

from trtmatrix.core.arrays import Array
from trtmatrix.judge.difference import is_float
from trtmatrix.worker.tensors import Tensors

# Pairing takes time and memory with the square of this. More rows are each held against the nearest.
_MOST_PAIRED = 4000


@dataclass(frozen=True)
class Pairing:
    """Distances are the largest over a row's columns, as shares of their ranges."""

    ours: Array
    theirs: Array
    """Samples x rows: how far away each row's partner is. Without one, infinitely far."""
    errors: Array
    """Pairs x columns."""

    @property
    def distances(self) -> Array:
        return np.concatenate([self.ours.ravel(), self.theirs.ravel()])


@dataclass(frozen=True)
class Columns:
    """The outputs that share their rows, up to and along `axis`."""

    names: list[str]
    axis: int
    furthest: float
    """Rows that are this far apart are no pair."""

    def owners(self, outputs: Tensors) -> list[str]:
        """The output of each column."""
        return [name for name in self.names for _ in range(self.table(outputs[name]).shape[2])]

    def tables(self, got: Tensors, right: Tensors) -> tuple[Array, Array]:
        """All columns of each side, as shares of their ranges."""
        scales = [_ranges(self.table(right[n])) if is_float(right[n]) else 1 for n in self.names]
        ours, theirs = (
            np.concatenate([self.table(side[n]) / s for n, s in zip(self.names, scales, strict=True)], -1)
            for side in (got, right)
        )
        return ours, theirs

    def pair(self, got: Tensors, right: Tensors) -> Pairing:
        """Raises ValueError or IndexError where the shapes do not fit together."""
        ours, theirs = self.tables(got, right)
        forth, back = (np.full(side.shape[:2], np.inf) for side in (ours, theirs))
        errors = [np.zeros((0, theirs.shape[2]))]
        for sample, (rows, others) in enumerate(zip(ours, theirs, strict=True)):
            mine, partners, back[sample] = self._partners(rows, others)
            error = np.abs(rows[mine] - others[partners])
            forth[sample, mine] = error.max(1, initial=0)
            errors.append(error[forth[sample, mine] < self.furthest])
        return Pairing(forth, back, np.concatenate(errors))

    def _partners(self, rows: Array, others: Array) -> tuple[Array, Array, Array]:
        """The rows that have a partner, their partners, and the distance for each of `others`."""
        from scipy.optimize import linear_sum_assignment
        from scipy.spatial import KDTree
        from scipy.spatial.distance import cdist

        if max(len(rows), len(others)) > _MOST_PAIRED:
            (forth, partners), (back, _) = (
                map(np.asarray, KDTree(among).query(side, p=np.inf, distance_upper_bound=self.furthest))
                for side, among in ((rows, others), (others, rows))
            )
            mine = np.flatnonzero(np.isfinite(forth))
            return mine, partners[mine], back
        cost, back = cdist(rows, others, "chebyshev"), np.full(len(others), np.inf)
        mine, partners = linear_sum_assignment(np.minimum(cost, self.furthest))
        back[partners] = cost[mine, partners]
        return mine, partners, back

    def table(self, array: Array) -> Array:
        """As samples x rows x columns."""
        samples, columns = (
            math.prod(part) for part in (array.shape[: self.axis], array.shape[self.axis + 1 :])
        )
        return array.reshape(samples, array.shape[self.axis], columns).astype(np.float64)


def _ranges(table: Array) -> Array:
    """A few columns are different things, such as a box and its score. Many are one thing, such as a mask."""
    ranges: Array = np.abs(table).max(axis=(0, 1) if table.shape[2] <= 16 else None, initial=1e-30)
    return ranges
