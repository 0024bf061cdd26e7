"""Limits make room for flipped steps and for tensor cores. A far worse release must have use for it."""

from dataclasses import replace

import numpy as np

from trtmatrix.checks.accuracy.checker import OutputChecker
from trtmatrix.checks.checked import CheckedCell
from trtmatrix.core.arrays import Array
from trtmatrix.judge.difference import is_defined, is_float, sampled
from trtmatrix.judge.fault import Fault
from trtmatrix.judge.levels import CPU_FP32, FP32
from trtmatrix.judge.patterns import sample_of, unexplained
from trtmatrix.runtime.ready import ReadyCell

FAR_WORSE = 30
"""Times the baseline's error."""
_MOST_BATCHES = 2


def far_worse_outputs(
    cell: CheckedCell, baseline: CheckedCell, names: list[str]
) -> tuple[int, dict[str, Fault]]:
    """A batch, and its outputs that are far worse than the baseline's for no reason that its device has."""
    checker, batches = cell.expected.checker, cell.ready.dataset.batches
    traits, on_cpu = checker.traits.outputs, is_cpu_fp32(cell.ready, checker)
    names = [n for n in names if n in traits and (on_cpu or traits[n].stepwise)]
    names = [name for name in names if name not in checker.tolerances]
    if not names or checker.quantized:  # A runtime that calibrates by itself has other steps than the probes.
        return 0, {}
    worse = []
    for index, batch in enumerate(batches):
        sides = checker.truth(batch), cell.ready.got(index), baseline.ready.got(index)
        sizes = {name: _far_worse(on_cpu, *(side.get(name) for side in sides)) for name in names}
        worse.append({name: size for name, size in sizes.items() if size})
    strict = replace(checker, level=checker.level.strict)
    for index in sorted(range(len(batches)), key=lambda i: -sum(worse[i].values()))[:_MOST_BATCHES]:
        if worse[index] and (found := _faults(cell.ready, strict, index, [*worse[index]])):
            return index, found
    return 0, {}


def _faults(cell: ReadyCell, strict: OutputChecker, index: int, names: list[str]) -> dict[str, Fault]:
    batch, got, on_gpu = cell.dataset.batches[index], cell.got(index), cell.plan.environment.on_gpu
    judge = replace(strict, level=CPU_FP32) if is_cpu_fp32(cell, strict) else strict
    found = {name: fault for name, fault in judge.judge(batch, got)[0].items() if name in names}
    traits = strict.traits.outputs
    names = [n for n in names if is_float(got[n]) and traits[n].stepwise and not traits[n].selected]
    for thorough in (False, True):
        evidence = strict.evidence(batch, thorough)
        samples = {name: sample for name in names if (sample := sample_of(name, got[name], evidence))}
        spread = {
            name: fault for name in samples if (fault := unexplained(name, samples[name], evidence, on_gpu))
        }
        if not spread:
            break
    return found | spread


def is_cpu_fp32(cell: ReadyCell, checker: OutputChecker) -> bool:
    return checker.level is FP32 and not cell.plan.environment.on_gpu


def _far_worse(anywhere: bool, truth: Array | None, got: Array | None, before: Array | None) -> float:
    """Its mean relative error if so, else 0. The median sees past a few steps that the baseline flipped."""
    if truth is None or got is None or before is None or before.shape != truth.shape:
        return 0
    if got.shape != truth.shape:
        return 1
    _, (right, *results) = sampled(truth, got, before)
    if not (kept := is_defined(right)).any():
        return 0
    size, ours, theirs = np.abs(right[kept]), *(np.abs(result[kept] - right[kept]) for result in results)
    measures = [(typical(ours), typical(theirs), typical(size)) for typical in (np.mean, np.median)]
    if anywhere:
        measures.append((ours, np.maximum(theirs, theirs.mean()), np.maximum(size, size.mean())))
    floor = FP32.floor * is_float(truth)
    worse = any(np.any(a > np.maximum(FAR_WORSE * b, floor * whole)) for a, b, whole in measures)
    return float(ours.mean() / (size.mean() or 1)) if worse else 0
