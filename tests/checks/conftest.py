import itertools
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from tests.matrix.harness import HOST, save_model
from trtmatrix.checks.accuracy.baseline import check_against_baseline
from trtmatrix.checks.accuracy.check import check_accuracy
from trtmatrix.checks.accuracy.expectation import expectation_of
from trtmatrix.checks.checked import CheckedCell
from trtmatrix.config.plan import plan_cells
from trtmatrix.config.settings import Settings
from trtmatrix.core.cells import CellId
from trtmatrix.prepare.materials import Materials
from trtmatrix.runtime.context import open_context
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.store.cache import Cache
from trtmatrix.worker import tensors


class Model:
    """A graph with the checker that a run would judge it by."""

    def __init__(self, context, name, precision, device):
        self._context, self._id = context, CellId(name, device, precision, "default")
        self._checker = expectation_of(context, self._cell("flags", "fp32")).original
        self.batches = context.materials.dataset(name, "default").batches

    def truth(self, index=0):
        return {name: np.array(array) for name, array in self._checker.truth(self.batches[index]).items()}

    def converted(self, index=0):
        """What a runtime that really computes in this precision gives."""
        graph = self._cell("graph", self._id.precision).graph
        return tensors.load(self._context.references.as_typed(graph).outputs(self.batches[index].inputs))

    def faults(self, got, index=0):
        return {name: fault.text for name, fault in self._checker.judge(self.batches[index], got)[0].items()}

    def result(self, results, method="graph"):
        """The accuracy check of a cell that gave `results`, one for each batch."""
        return self._checked(results, method).results[0]

    def failures(self, results, method="graph", baseline=None):
        """`baseline` are another release's results."""
        cell = self._checked(results, method)
        if baseline:
            cell = cell.adding(check_against_baseline(cell, self._checked(baseline, method, "baseline")))
        return [
            each.message for result in cell.results for each in result.findings if each.severity == "fail"
        ]

    def _checked(self, results, method, side="candidate"):
        cell = self._cell(method, self._id.precision if method == "graph" else "fp32")
        cell = replace(cell, scratch=cell.scratch / side)
        for index, got in enumerate(results):
            tensors.save(cell.outputs(index), got)
        expected = expectation_of(self._context, cell)
        result, limits = check_accuracy(cell, expected)
        return CheckedCell(cell, expected, None, limits, (result,))

    def _cell(self, method, graph_precision):
        context, name = self._context, self._id.model
        (plan,), materials = plan_cells(context.settings, [self._id]), context.materials
        graph, dataset = (
            materials.variant(name, graph_precision, "default"),
            materials.dataset(name, "default"),
        )
        job = SimpleNamespace(method=method)
        return ReadyCell(plan, None, materials.model(name), graph, dataset, job, context.scratch_of(self._id))


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """All tests share one reference runtime."""
    root, numbers = tmp_path_factory.mktemp("checks"), itertools.count()
    settings = Settings(models={"unused": {"path": "unused.onnx"}}, environments={"cpu": HOST, "gpu": {}})
    with open_context(Materials(settings, Cache(root / "cache"), print), root) as context:

        def make(text, weights, inputs, precision="fp32", domain=None, device="cpu", **more):
            (folder := root / (name := str(next(numbers)))).mkdir()
            paths = {
                key: str(folder / file) for key, file in save_model(folder, text, weights, inputs).items()
            }
            if domain:  # Of its local functions.
                proto = onnx.load(paths["path"])
                proto.opset_import.add(domain=domain, version=1)
                onnx.save(proto, paths["path"])
            settings.models[name] = type(settings.models["unused"])(**paths, **more)
            return Model(context, name, precision, device)

        yield make
