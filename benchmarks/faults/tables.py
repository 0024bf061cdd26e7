"""Runs the trials and prints their tables. Models and references are kept in a cache of their own."""

import logging
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnxruntime

from benchmarks.faults.healthy import KINDS
from benchmarks.faults.planted import SIZES
from benchmarks.faults.trials import ENVIRONMENTS, Trial, trials
from trtmatrix.config.settings import Settings
from trtmatrix.core.grouping import grouped
from trtmatrix.graph.convert import ConversionError
from trtmatrix.prepare.materials import Materials
from trtmatrix.runtime.context import open_context
from trtmatrix.store.cache import Cache

MODELS = (
    *("resnet", "untrained-resnet", "vit", "detr", "detr-with-nms", "untrained-detector", "minilm"),
    *("sentiment", "t5-encoder", "gpt2", "whisper", "wav2vec2", "piper", "untrained-vocoder"),
)
_TARGET_SIZE = 10
_VERDICTS = ("fail", "undecided", "pass")


def measure(models: str = "", cells: str = "") -> None:
    cache = Cache(Cache.default().root.with_name("trtmatrix-faults"))
    onnxruntime.set_default_logger_severity(3)
    logging.disable(logging.WARNING)
    done = []
    for model in (model for model in MODELS if re.search(models, model)):
        for trial in _trials_of(model, [cell for cell in KINDS if re.search(cells, cell)], cache):
            done.append(trial)
            wanted = "pass" if trial.fault is None else "fail"
            if trial.verdict != wanted and (trial.size or _TARGET_SIZE) >= _TARGET_SIZE:
                print(*trial[:-1], sep="\t", file=sys.stderr, flush=True)
    _show(done)


def _trials_of(model: str, cells: list[str], cache: Cache) -> Iterator[Trial]:
    export = [sys.executable, "-m", "benchmarks.faults.export", model]
    folder = cache.entry("exports", model, lambda folder: subprocess.run([*export, folder], check=True))
    given = {"path": str(folder / "model.onnx"), "inputs": folder / "inputs"}
    materials = Materials(Settings(models={model: given}, environments=ENVIRONMENTS), cache, lambda _: None)
    with tempfile.TemporaryDirectory() as run, open_context(materials, Path(run)) as context:
        for cell in cells:
            try:
                yield from trials(context, model, cell)
            except ConversionError as error:
                print(model, cell, "not converted", error, sep="\t", file=sys.stderr)


def _show(done: list[Trial]) -> None:
    _row("Cell", "Healthy pairs", "Failed", "Undecided", "Polygraphy failed", "Faults of 10×", *_VERDICTS)
    for cell, some in (grouped(done, lambda trial: trial.cell) | {"All": done}).items():
        healthy = [trial for trial in some if trial.fault is None]
        faulty = [trial for trial in some if trial.size == _TARGET_SIZE]
        peer = sum(trial.polygraphy_fails for trial in healthy)
        _row(cell, len(healthy), *_counts(healthy)[:2], peer, len(faulty), *_counts(faulty))
    sized = [trial for trial in done if trial.size]
    _row("Fault", "Trials of each size", *(f"{size}×" for size in SIZES), "Polygraphy at 10×")
    for fault, some in (grouped(sized, lambda trial: trial.fault) | {"All": sized}).items():
        by_size = grouped(some, lambda trial: trial.size)
        shares = (f"{_counts(by_size[size])[0] / len(by_size[size]):.1%}" for size in SIZES)
        faulty = by_size[_TARGET_SIZE]
        _row(fault, len(faulty), *shares, f"{sum(t.polygraphy_fails for t in faulty) / len(faulty):.1%}")
    others = [trial for trial in done if trial.fault and not trial.size]
    _row("Fault", "Trials", *_VERDICTS, "Polygraphy failed")
    for fault, some in (grouped(others, lambda trial: trial.fault) | {"All": others}).items():
        _row(fault, len(some), *_counts(some), sum(trial.polygraphy_fails for trial in some))


def _counts(some: list[Trial]) -> list[int]:
    return [sum(trial.verdict == verdict for trial in some) for verdict in _VERDICTS]


def _row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")
