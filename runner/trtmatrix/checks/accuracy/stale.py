"""With one batch, a runtime that hands back an earlier call's result is right every time. So it gets two."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from trtmatrix.checks.accuracy.checker import OutputChecker
from trtmatrix.core.arrays import Array
from trtmatrix.graph.staged import Batch
from trtmatrix.judge.difference import is_float
from trtmatrix.judge.fault import Fault
from trtmatrix.runtime.evaluator import NoReferenceError
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.worker import tensors

ALTERED = "altered"
# Smaller inputs beside a larger one are sizes, lengths and thresholds.
_FEWEST_IN_DATA = 9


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


def stale_outputs(cell: ReadyCell, checker: OutputChecker) -> dict[str, Fault]:
    """Those that stayed the same bit for bit, and are wrong for the altered inputs."""
    if not cell.outputs(ALTERED).exists():
        return {}
    first, second = cell.got(0), cell.got(ALTERED)
    same = [name for name in first if np.array_equal(first[name], second.get(name, ()))]
    if not (same and (inputs := altered_inputs(cell, checker)) and (reference := checker.on_any_inputs)):
        return {}
    usual, other = (tensors.mapped(reference.outputs(feed)) for feed in (cell.sample, inputs))
    if not (same := [name for name in same if not np.array_equal(usual[name], other[name])]):
        return {}
    wrong, _ = replace(checker, source=reference).judge(Batch(ALTERED, inputs), second)
    stale = Fault("inaccurate", "is stale: it stays as it is when the next call has other inputs")
    return {name: stale for name in same if name in wrong}


def _altered(array: Array) -> Array:
    """Rolling keeps ids within their table."""
    rolled = np.roll(array, 1)
    if is_float(array):
        return (rolled * 0.75).astype(array.dtype)
    return (array // 2).astype(array.dtype) if array.size == 1 else rolled
