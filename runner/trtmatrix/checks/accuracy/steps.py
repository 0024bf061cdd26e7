"""Behind a quantizer or another step, limits make room for flips. A far worse release must show them."""

from dataclasses import replace

import numpy as np

from trtmatrix.checks.accuracy.checker import OutputChecker
from trtmatrix.checks.checked import CheckedCell
from trtmatrix.core.arrays import Array
from trtmatrix.judge.difference import is_defined, is_float, sampled
from trtmatrix.judge.fault import Fault
from trtmatrix.judge.levels import FP32
from trtmatrix.judge.patterns import sample_of, unexplained
from trtmatrix.runtime.ready import ReadyCell

FAR_WORSE = 30
"""Times the baseline's error."""
_MOST_BATCHES = 2


def not_from_steps(
    cell: CheckedCell, baseline: CheckedCell, names: list[str]
) -> tuple[int, dict[str, Fault]]:
    """A batch, and its outputs that are far worse than the baseline's although no step flipped for it."""
    checker, batches = cell.expected.checker, cell.ready.dataset.batches
    traits = checker.traits.outputs
    names = [n for n in names if n in traits and traits[n].stepwise and n not in checker.tolerances]
    if not names or checker.quantized:  # A runtime that calibrates by itself has other steps than the probes.
        return 0, {}
    worse = []
    for index, batch in enumerate(batches):
        sides = checker.truth(batch), cell.ready.got(index), baseline.ready.got(index)
        worse.append({name: size for name in names if (size := _far_worse(*(s.get(name) for s in sides)))})
    strict = replace(checker, level=checker.level.strict)
    for index in sorted(range(len(batches)), key=lambda i: -sum(worse[i].values()))[:_MOST_BATCHES]:
        if worse[index] and (found := _faults(cell.ready, strict, index, [*worse[index]])):
            return index, found
    return 0, {}


def _faults(cell: ReadyCell, strict: OutputChecker, index: int, names: list[str]) -> dict[str, Fault]:
    batch, got, on_gpu = cell.dataset.batches[index], cell.got(index), cell.plan.environment.on_gpu
    found = {name: fault for name, fault in strict.judge(batch, got)[0].items() if name in names}
    names = [name for name in names if is_float(got[name]) and not strict.traits.outputs[name].selected]
    for thorough in (False, True):
        evidence = strict.evidence(batch, thorough)
        samples = {name: sample for name in names if (sample := sample_of(name, got[name], evidence))}
        spread = {
            name: fault for name in samples if (fault := unexplained(name, samples[name], evidence, on_gpu))
        }
        if not spread:
            break
    return found | spread


def _far_worse(truth: Array | None, got: Array | None, before: Array | None) -> float:
    """Its mean relative error if so, else 0. The median sees past a few steps that the baseline flipped."""
    if truth is None or got is None or before is None or before.shape != truth.shape:
        return 0
    if got.shape != truth.shape:
        return 1
    _, (right, *results) = sampled(truth, got, before)
    if not (kept := is_defined(right)).any():
        return 0
    size, ours, theirs = np.abs(right[kept]), *(np.abs(result[kept] - right[kept]) for result in results)
    for typical in (np.mean, np.median):
        if typical(ours) > max(FAR_WORSE * typical(theirs), FP32.floor * typical(size) * is_float(truth)):
            return float(ours.mean() / (size.mean() or 1))
    return 0
