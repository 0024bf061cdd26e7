"""Changes to a set of picked rows that are few enough for rounding, but not of a kind that it makes."""

from typing import NamedTuple

import numpy as np

from trtmatrix.core.arrays import Array
from trtmatrix.judge.levels import Level
from trtmatrix.judge.pairing import Columns, Pairing
from trtmatrix.worker.tensors import Tensors

_COARSEST_COMPARED = 0.1
_FEWEST_FOR_SPAN, _FEWEST_REPLACED = 16, 5
# One row's error scatters more than the largest of all rows' does.
ROW_MARGIN, NEIGHBOUR = 2, 1.25


class Probe(NamedTuple):
    outputs: Tensors
    paired: Pairing
    """With the unrounded outputs."""
    scale: float


def unforeseen(columns: Columns, got: Tensors, paired: Pairing, probes: list[Probe], radius: float) -> int:
    """Its surprises of each kind, unless a probe has as many for the other probes."""
    # A far coarser probe that loses most rows says nothing about any one of them.
    probes = [
        probe
        for probe in probes
        if probe.scale >= _COARSEST_COMPARED
        or 2 * (probe.paired.theirs >= columns.furthest).sum() <= probe.paired.theirs.size
    ]
    counts = _surprises(columns, got, paired, probes, radius)
    if all(probe.scale >= 1 for probe in probes):
        return int(counts.sum())  # Before the coarse probes are asked, any tie surprises the others.
    for at, (outputs, moved, scale) in enumerate(probes):
        if counts.any() and scale >= _COARSEST_COMPARED:
            usual = _surprises(columns, outputs, moved, probes[:at] + probes[at + 1 :], columns.furthest)
            counts[counts <= usual * (2 if scale >= 1 else 1)] = 0
    return int(counts.sum())


def _surprises(columns: Columns, got: Tensors, paired: Pairing, probes: list[Probe], radius: float) -> Array:
    """How many rows only `got` has, and how many only it lacks."""
    strange, lost = paired.ours > radius, paired.theirs > radius
    for outputs, moved, _ in probes:
        lost &= moved.theirs < columns.furthest
        if strange.any():
            strange &= columns.pair(got, outputs).ours > radius
    return np.array([strange.sum(), lost.sum()])


def far_out(columns: Columns, got: Tensors, unpaired: Array, known: list[Tensors]) -> int:
    """How many new rows have a value further outside all known ones than those lie apart."""
    found = np.zeros_like(unpaired)
    for name in columns.names if unpaired.size >= _FEWEST_FOR_SPAN else ():
        values = np.concatenate([outputs[name].ravel() for outputs in known]).astype(np.float64)
        if (values != values.round()).any():  # Labels have no span.
            low, high = values.min(), values.max()
            room = max(high - low, columns.furthest * np.abs(values).max())
            table = columns.table(got[name])
            found |= unpaired & ((table < low - room) | (table > high + room)).any(-1)
    return int(found.sum())


def strays(paired: Pairing, probes: list[Probe], radius: float, level: Level) -> int:
    """How many rows lie within the radius that the noisiest row sets, but far beyond their noise."""
    moves = np.array([probe.paired.theirs.ravel() for probe in probes])
    errors, scales = paired.theirs.ravel(), np.array([[probe.scale] for probe in probes])
    if not errors.size or errors.size != moves.shape[1]:
        return 0
    noise = (moves * scales).max(0)
    limit = np.maximum(ROW_MARGIN * level.margin * np.maximum(noise, np.median(noise)), level.floor)
    # A neighbour that takes a row's place is as far away, however coarse the probe that shows it.
    return int(((errors > np.maximum(limit, NEIGHBOUR * moves.max(0))) & (errors <= radius)).sum())


def breaks_count(paired: Pairing, probes: list[Probe], furthest: float) -> bool:
    """Where the probes replace many rows and never change their number, a cap decides that."""
    count = paired.theirs.size
    if paired.ours.size == count or any(probe.paired.ours.size != count for probe in probes):
        return False
    replaced = max(int((probe.paired.theirs >= furthest).sum()) for probe in probes)
    return replaced >= max(_FEWEST_REPLACED, count / 4)
