"""Runs the onnx package's own operator test cases through trtmatrix, and lists every disagreement.

python -m benchmarks.conformance [PRECISION [PATTERN]]
"""

import re
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case import node

from trtmatrix.checks.determinism import check_determinism
from trtmatrix.config.plan import CellPlan, expand, plan_cells
from trtmatrix.config.settings import Settings
from trtmatrix.core.check_result import not_applicable
from trtmatrix.core.errors import InputError
from trtmatrix.core.threads import side_by_side
from trtmatrix.pipeline.group import Group
from trtmatrix.prepare.materials import Materials
from trtmatrix.runtime.context import RunContext, open_context
from trtmatrix.runtime.devices import PROCESSORS
from trtmatrix.store.cache import Cache

_EXCHANGEABLE = "biuf"


def write_cases(folder: Path) -> tuple[dict[str, dict[str, str]], int]:
    """The cases whose inputs and outputs are plain tensors, and how many others there are."""
    with warnings.catch_warnings(action="ignore"):
        cases = node.collect_testcases(None)
    models = {}
    for case in cases:
        (inputs, outputs), *_ = case.data_sets
        arrays = (*inputs, *outputs)
        plain = (isinstance(a, np.ndarray | np.generic) and a.dtype.isbuiltin == 1 for a in arrays)
        if not inputs or not all(plain) or any(a.dtype.kind not in _EXCHANGEABLE for a in arrays):
            continue
        (place := folder / case.name).mkdir()
        onnx.save(case.model, place / "model.onnx")
        graph = case.model.graph
        np.savez(place / "inputs.npz", **{v.name: a for v, a in zip(graph.input, inputs, strict=True)})
        np.savez(place / "expected.npz", **{v.name: a for v, a in zip(graph.output, outputs, strict=True)})
        models[case.name] = {part: f"{place}/{part}.npz" for part in ("inputs", "expected")}
        models[case.name]["path"] = f"{place}/model.onnx"
    return models, len(cases) - len(models)


def outcome(context: RunContext, plan: CellPlan, folder: Path) -> tuple[str, str]:
    """Everything that a run does to a cell, short of the timing rounds."""
    group = Group(context, [plan], folder)
    try:
        group.check()
    except InputError as error:
        return "refused", str(error)
    untimed = not_applicable("precision", "not timed")
    group.finish({cell.id: [check_determinism(cell, []), untimed] for cell in group.to_time}, [])
    (result,) = group.cells()
    failing = ((finding.kind, finding.message) for finding in result.findings if finding.severity == "fail")
    return next(failing, (result.verdict, result.undecided or ""))


def main(precision: str = "fp32", pattern: str = "") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        models, others = write_cases(folder)
        models = {name: model for name, model in models.items() if re.search(pattern, name)}
        settings = Settings(
            models=models, environments={"cpu": {"backend": "onnxruntime"}}, precisions=[precision]
        )
        counts = Counter({"not plain tensors": others})
        with open_context(Materials(settings, Cache(folder / "cache"), lambda text: None), folder) as context:

            def report(plan: CellPlan) -> None:
                kind, message = outcome(context, plan, folder)
                counts[kind] += 1
                if kind != "pass":
                    sys.stdout.write(f"{plan.id.model}\t{kind}\t{' '.join(message.split())}\n")

            side_by_side(report, plan_cells(settings, expand(settings)), most=PROCESSORS)
    print(dict(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
