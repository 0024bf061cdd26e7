"""Finds a runtime that hands back an earlier call's result. With one batch that is right, so it gets two."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

from trtmatrix.checks.accuracy.checker import OutputChecker
from trtmatrix.core.arrays import Array
from trtmatrix.graph.staged import Batch
from trtmatrix.judge.difference import are_equal, differences, is_float, sampled
from trtmatrix.judge.evidence import Evidence
from trtmatrix.judge.fault import Fault
from trtmatrix.runtime.evaluator import NoReferenceError
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.worker import tensors

ALTERED = "altered"
# Smaller inputs beside a larger one are sizes, lengths and thresholds.
_FEWEST_IN_DATA = 9
_FEWEST_DISTINCT = 16
# Inputs that are closer than this in relative L2 may round to the same values.
_OTHER_INPUTS = 0.1
_MOST_SUSPECTS = 4
_STALE = Fault("inaccurate", "is stale: it stays as it is when the next call has other inputs")


def altered_inputs(cell: ReadyCell, checker: OutputChecker) -> Path | None:
    """Other values in the same shapes, where there is only one batch and the reference accepts them."""
    if len(cell.dataset.batches) > 1 or not (reference := checker.on_any_inputs):
        return None

    def make(folder: Path) -> None:
        feed = tensors.mapped(cell.sample)
        fewest = min(_FEWEST_IN_DATA, max((array.size for array in feed.values()), default=0))
        tensors.save(folder, {name: _altered(a) if a.size >= fewest else a for name, a in feed.items()})

    inputs = checker.references.cache.entry("altered", cell.sample, make)
    with suppress(NoReferenceError):
        usual, other = (tensors.mapped(reference.outputs(feed)) for feed in (cell.sample, inputs))
        # Inputs that set a size may leave what the engine was built for.
        picked = {name for name, traits in checker.traits.outputs.items() if traits.selected}
        if all(usual[name].shape == other[name].shape for name in usual.keys() - picked):
            return inputs
    return None


def stale_outputs(cell: ReadyCell, checker: OutputChecker) -> tuple[int, dict[str, Fault]]:
    """A batch, and its outputs that are the previous call's bit for bit although they should have changed."""
    if cell.outputs(ALTERED).exists():
        return 0, _stale_when_altered(cell, checker)
    for index, names in islice(_repeats(cell, checker), _MOST_SUSPECTS):
        before, after = (checker.evidence(cell.dataset.batches[at], True) for at in (index - 1, index))
        if stale := [name for name in names if _probes_differ(name, before, after)]:
            return index, dict.fromkeys(stale, _STALE)
    return 0, {}


def _probes_differ(name: str, before: Evidence, after: Evidence) -> bool:
    """Behind a step the coarse ones count too, since a near tie may give two batches one result."""
    pairs = zip(before.rounded, after.rounded, strict=False)
    asked = [(one, other) for one, other in pairs if one.scale >= 1 or after.traits_of(name).stepwise]
    return bool(asked) and all(_differ(one.outputs[name], other.outputs[name]) for one, other in asked)


def _repeats(cell: ReadyCell, checker: OutputChecker) -> Iterator[tuple[int, list[str]]]:
    """The batches that repeat outputs of the one before, unlike the reference."""
    batches = cell.dataset.batches
    for index, (before, after) in enumerate(pairwise(map(cell.got, range(len(batches)))), 1):
        if not (same := [name for name in after if _is_copy(after[name], before.get(name))]):
            continue
        both = batches[index - 1 : index + 1]
        apart = differences(*(tensors.mapped(batch.inputs) for batch in both)).values()
        if any(error is None or error.rel_l2 > _OTHER_INPUTS for error in apart):
            earlier, later = map(checker.truth, both)
            judged = (name for name in same if name in later and name not in checker.tolerances)
            if names := [name for name in judged if _differ(earlier[name], later[name])]:
                yield index, names


def _is_copy(array: Array, other: Array | None) -> bool:
    """Labels, and a few or saturated values, are often the same by chance."""
    if not (is_float(array) and are_equal(array, other)):
        return False
    return np.unique(sampled(array)[1][0]).size >= _FEWEST_DISTINCT


def _differ(array: Array, other: Array) -> bool:
    return array.shape != other.shape or int((array != other).sum()) >= _FEWEST_DISTINCT


def _stale_when_altered(cell: ReadyCell, checker: OutputChecker) -> dict[str, Fault]:
    first, second = cell.got(0), cell.got(ALTERED)
    same = [name for name in first if are_equal(first[name], second.get(name))]
    if not (same and (inputs := altered_inputs(cell, checker)) and (reference := checker.on_any_inputs)):
        return {}
    usual, other = (tensors.mapped(reference.outputs(feed)) for feed in (cell.sample, inputs))
    if not (same := [name for name in same if not are_equal(usual[name], other[name])]):
        return {}
    wrong, _ = replace(checker, source=reference).judge(Batch(ALTERED, inputs), second)
    return {name: _STALE for name in same if name in wrong}


def _altered(array: Array) -> Array:
    """Rolling keeps ids within their table."""
    rolled = np.roll(array, 1)
    if is_float(array):
        return (rolled * 0.75).astype(array.dtype)
    return (array // 2).astype(array.dtype) if array.size == 1 else rolled
