"""A folder that shows a fault to someone who has the runtime and nothing else."""

import json
import shutil
import textwrap
import zipfile
from collections.abc import Mapping, Sized
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from trtmatrix.checks.cuts.cutter import Cut
from trtmatrix.checks.cuts.trial import Outcome
from trtmatrix.graph.ir_tools import infer_types
from trtmatrix.judge.difference import difference, finite, is_float
from trtmatrix.launch.launcher import WORKER_FOLDER
from trtmatrix.launch.provision import source_of
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.store.outputs import add_output
from trtmatrix.store.runs import folder_name
from trtmatrix.worker import tensors
from trtmatrix.worker.tensors import Tensors

_FILES = Path(__file__).with_name("bundled")
# The script builds with the very code that found the fault.
_UNNEEDED = (
    "__pycache__",
    "boot.py",
    "serve.py",
    "spawner.py",
    "repeats.py",
    "convert*.py",
    "tf*.py",
    "tvm.py",
    "onnx_reference.py",
)


def write_bundle(
    run_folder: Path,
    cell: ReadyCell,
    cut: Cut,
    text: str,
    outcome: Outcome,
    baseline: ReadyCell | None,
    *,
    timed: bool = False,
    limit_ms: float | None = None,
) -> str:
    """Returns its place in the run folder. A `timed` script fails above `limit_ms`, if there is one."""
    timing = {"timed": timed, "limit_ms": limit_ms}
    return add_output(
        run_folder,
        f"repro/{folder_name(cell.id)}{'-slow' if timed else ''}",
        lambda folder: _write(folder, cell, cut, text, outcome, baseline, timing),
    )


def _write(
    folder: Path,
    cell: ReadyCell,
    cut: Cut,
    text: str,
    outcome: Outcome,
    baseline: ReadyCell | None,
    timing: Mapping[str, object],
) -> None:
    settings = cell.environment.settings
    others = "trt" if settings.backend == "onnxruntime" else "ort"
    shutil.copytree(WORKER_FOLDER, folder / "harness", ignore=shutil.ignore_patterns(*_UNNEEDED, others))
    shutil.copyfile(_FILES / "repro.py", folder / "repro.py")
    for file in cut.folder.glob("*.data"):
        shutil.copyfile(file, folder / file.name)
    onnx.save(_with_ranks(cut, cell, outcome), folder / "model.onnx")
    _save_arrays(folder / "inputs.npz", tensors.mapped(cut.batch.inputs))
    if outcome.evidence:
        _save_arrays(folder / "expected.npz", outcome.evidence.truth)
    job = cut.job(cell)
    options = dict(job.options)
    for name in ("timing_cache", "calibration_cache"):
        if options.get(name):
            options[name] = shutil.copyfile(options[name], folder / name.replace("_", ".")).name
    case: dict[str, object] = {
        "backend": settings.backend,
        "job": {**asdict(job), "model": "model.onnx", "sample": None, "calibration": [], "options": options},
        "calibrates": bool(job.calibration),
        "env": cell.variables,
        "limits": {name: _limits(name, outcome) for name in outcome.faults},
        **timing,
    }
    versions = {"failing": _environment(cell)} | ({"baseline": _environment(baseline)} if baseline else {})
    for name, content in (("case.json", case), ("versions.json", versions)):
        (folder / name).write_text(json.dumps(content, indent=1) + "\n")
    summary = textwrap.indent(textwrap.fill(text, 96), "    ")
    readme = (_FILES / "README.md").read_text().replace("{summary}", summary)
    (folder / "README.md").write_text(readme, encoding="utf-8")


def _with_ranks(cut: Cut, cell: ReadyCell, outcome: Outcome) -> onnx.ModelProto:
    """ONNX's checker wants a shape on every output. Sizes would tell the runtime more than the trial did."""
    model = onnx.load(cut.graph.path, load_external_data=False)
    inferred = ir.load(cut.graph.path)
    infer_types(inferred, shapes=True)
    truth = outcome.evidence.truth if outcome.evidence else {}
    shapes: dict[str | None, Sized | None] = {spec.name: spec.shape for spec in cell.model.outputs}
    shapes |= {value.name: value.shape for value in inferred.graph.outputs if value.shape is not None}
    shapes |= {name: array.shape for name, array in (outcome.got | truth).items()}
    for output in model.graph.output:
        tensor = output.type.tensor_type
        if (shape := shapes.get(output.name)) is not None and not tensor.HasField("shape"):
            tensor.shape.SetInParent()
            tensor.shape.dim.extend(onnx.TensorShapeProto.Dimension() for _ in range(len(shape)))
    return model


def _environment(cell: ReadyCell) -> dict[str, object]:
    settings = cell.environment.settings
    return {
        "name": cell.id.environment,
        "source": source_of(settings),
        "versions": cell.environment.description.versions,
        "variables": sorted(settings.env),
    }


def _limits(name: str, outcome: Outcome) -> dict[str, float | None]:
    """For a fault that the norms miss, the worst element may be half as far off as it was here."""
    assert outcome.evidence
    truth, got, element = outcome.evidence.truth[name], outcome.got.get(name), outcome.faults[name].element
    if not is_float(truth):
        return {"max_abs": 0}
    limits = outcome.evidence.limits(name, float(np.abs(truth).max(initial=0, where=np.isfinite(truth))))
    bounds = {"rel_l2": finite(limits.rel_l2), "max_abs": finite(limits.max_abs)}
    if got is not None and element is not None and not limits.exceeded_by(difference(got, truth)):
        bounds |= {
            "element": element,
            "element_abs": finite(abs(float(got.flat[element] - truth.flat[element])) / 2),
        }
    return bounds


def _save_arrays(file: Path, arrays: Tensors) -> None:
    """`np.savez` would take some tensor names for its own arguments."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
