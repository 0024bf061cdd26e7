"""Errors that are small as a whole, and have a pattern that rounding does not give."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trtmatrix.core.arrays import Array
from trtmatrix.judge.astray import resolution
from trtmatrix.judge.difference import is_defined, sampled
from trtmatrix.judge.evidence import Evidence
from trtmatrix.judge.fault import Fault
from trtmatrix.judge.levels import FP32

# A part stands out when it is this many times further off, for its noise, than both 1 and the usual part.
_STANDS_OUT = 5
_FEWEST_IN_SLICE, _FEWEST_IN_DECADE, _FEWEST_FOR_GAIN = 16, 4, 64
# A part with this many elements is not quiet by chance, so it may count as that much quieter than the rest.
_FEWEST_IN_QUIET, _QUIETEST = 256, 3
# Probes that are coarser than this flip steps that the cell's arithmetic does not reach.
_COARSEST_REACHED = 0.2
_SHARE_UNEXPLAINED = 0.25
# The probes allow for tensor cores. A CPU's FP32 stays far within them.
_CPU_MARGIN = 1.5


@dataclass(frozen=True)
class Sample:
    """The elements of one output that are defined, or a share of them."""

    at: Array
    truth: Array
    error: Array
    moves: Array
    """What each probe does to them, brought to the level's rounding."""
    scales: Array


@np.errstate(all="ignore")
def sample_of(name: str, got: Array, evidence: Evidence) -> Sample | None:
    truth, runs, level = evidence.truth[name], evidence.comparable(name), evidence.level_of(name)
    if not runs or not got.shape == truth.shape == evidence.unrounded[name].shape:
        return None
    probes = (evidence.unrounded[name], *(run.outputs[name] for run in runs))
    at, (value, right, usual, *rounded) = sampled(got, truth, *probes)
    # A step that only a coarse probe flips is as large when the cell flips it.
    steps = evidence.traits_of(name).stepwise and not level.quantized
    weights = np.array([max(run.scale, 1) if steps else level.weigh(run.scale) for run in runs])
    moves = np.nan_to_num(np.array(rounded) - usual, posinf=0, neginf=0) * weights[:, None]
    if not (kept := is_defined(right)).any():
        return None
    scales = np.array([run.scale for run in runs])
    return Sample(at[kept], right[kept], (value - right)[kept], moves[:, kept], scales)


@np.errstate(all="ignore")
def wrong_part(name: str, sample: Sample, evidence: Evidence) -> Fault | None:
    """A sample, a channel or the values of one size, held to the noise of that very part."""
    level, least = evidence.level_of(name), resolution(name, float(np.abs(sample.truth).max()), evidence)
    squares = np.square([sample.error, sample.truth, *sample.moves])
    whole = np.sqrt(squares.mean(1))
    quietest = 1 if evidence.self_calibrated(name) else _QUIETEST  # It may quantize any part.
    for title, parts, fewest in _partitions(sample, evidence.truth[name].shape):
        counts = np.bincount(parts)
        if (used := np.flatnonzero(counts >= fewest)).size == 0:
            continue
        size, *moves = (np.sqrt(np.bincount(parts, row)[used] / counts[used]) for row in squares[1:])
        error = _usual_errors(squares[0], parts, used, alike=not title)
        noise = np.max(moves, axis=0)
        # The probes leave some parts almost still, by chance or as behind a ReLU.
        noise = np.where(noise > 0, noise, whole[2:].max())
        usual = np.fmin(np.median(noise / size), np.median(noise) / size)
        quieter = np.where(counts[used] >= _FEWEST_IN_QUIET, quietest, 1)
        noise = np.fmax(noise, np.fmax(usual, whole[2:].max() / whole[1]) * size / quieter)
        times = (error - least) / np.maximum(noise, level.floor * size / _STANDS_OUT)
        # The other slices show how far off the cell is as a whole. A few decades may all be wrong.
        others = np.median(np.sort(times)[: max(times.size - 1, 1)])
        most = _STANDS_OUT * np.clip(others, 1, level.margin / 2) if title else level.margin
        limit = max(most, _STANDS_OUT) * (1 + 4 / counts[used])
        if (times > limit).any():
            worst = int(np.nanargmax(times / limit))
            inside = np.flatnonzero(parts == used[worst])
            where = (
                f"at index {used[worst]} of {title}" if title else f"in its values of about {size[worst]:.0e}"
            )
            text = f"is off by {error[worst]:.2g} {where}, where rounding explains {noise[worst]:.2g}"
            return Fault("inaccurate", text, int(sample.at[inside[squares[0][inside].argmax()]]))
    return None


def _usual_errors(squares: Array, parts: Array, used: Array, alike: bool) -> Array:
    """A part is wrong as a whole, not by one element: a probability may leap when rounding tips a choice."""
    if alike:
        return np.array([np.sqrt(np.median(squares[parts == part])) for part in used])
    largest = np.zeros(parts.max() + 1)
    np.maximum.at(largest, parts, squares)
    rest = np.maximum(np.bincount(parts, squares) - largest, 0)
    return np.asarray(np.sqrt(rest[used] / (np.bincount(parts)[used] - 1)))


def _partitions(sample: Sample, shape: tuple[int, ...]) -> Iterator[tuple[str, Array, int]]:
    for axis, parts in enumerate(np.unravel_index(sample.at, shape) if shape else ()):
        if 1 < shape[axis] <= sample.at.size // _FEWEST_IN_SLICE:
            yield f"axis {axis}", parts, _FEWEST_IN_SLICE
    decades = np.floor(np.log10(np.maximum(np.abs(sample.truth), 1e-45))).astype(np.int64)
    yield "", decades - decades.min(), _FEWEST_IN_DECADE


@np.errstate(all="ignore")
def wrong_gain(name: str, sample: Sample, evidence: Evidence) -> Fault | None:
    """Steps flip both ways, so a wrong scale shows well below their noise."""
    level = evidence.level_of(name)
    # A runtime that calibrates by itself may clip, which shrinks its results.
    if not level.quantized or evidence.self_calibrated(name) or sample.at.size < _FEWEST_FOR_GAIN:
        return None
    along = sample.truth / np.square(sample.truth).sum()
    gain, *gains = (np.array([sample.error, *sample.moves]) * along).sum(1)
    limit = max(level.margin * np.abs(gains).max(), evidence.moved(name), level.floor)
    text = f"is {abs(gain):.2%} too {'large' if gain > 0 else 'small'} (limit {limit:.2%})"
    return Fault("inaccurate", text) if abs(gain) > limit else None


def unexplained(name: str, sample: Sample, evidence: Evidence, on_gpu: bool) -> Fault | None:
    """Limits make room for steps that may flip anywhere. This asks whether they flip where the errors are."""
    level, least = evidence.level_of(name), resolution(name, float(np.abs(sample.truth).max()), evidence)
    margin = _CPU_MARGIN if level is FP32 and not on_gpu else level.margin
    reach = np.abs(sample.moves[sample.scales >= _COARSEST_REACHED]).max(0, initial=0)
    beyond = np.abs(sample.error) > np.maximum(margin * reach, level.floor * np.abs(sample.truth)) + least
    count, among = int(beyond.sum()), int((beyond | (sample.truth != 0)).sum())
    if count < max(2, _SHARE_UNEXPLAINED * among):
        return None
    worst = int(sample.at[np.abs(sample.error * beyond).argmax()])
    return Fault(
        "inaccurate", f"is off in {count / among:.0%} of its values, and no flipped step explains it", worst
    )
