"""Apache TVM on the CPU, with no tuning. It is only ever asked for an opinion."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

from ..backend import Backend, Context, Engine, Job
from ..tensors import Tensors


class Tvm(Backend):
    def describe(self, options: dict[str, Any]) -> dict[str, Any]:
        return {"versions": {"runtime": tvm.__version__}, "precisions": {"fp32": ["graph"]}, "builds": "none"}

    def load(self, job: Job, folder: Path) -> Engine:
        return _Model(onnx.load(job.model))


class _Model(Engine, Context):
    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model

    def context(self) -> Context:
        return self

    def run(self, feed: Tensors) -> Tensors:
        """Compiles for the feed's own shapes, since its frontend takes few dynamic ones."""
        graph = self._model.graph
        module = from_onnx(self._model, shape_dict={name: array.shape for name, array in feed.items()})
        program = tvm.compile(relax.transform.DecomposeOpsForInference()(module), "llvm")
        arguments = [tvm.runtime.tensor(feed[value.name]) for value in graph.input if value.name in feed]
        results = relax.VirtualMachine(program, tvm.cpu())["main"](*arguments)
        return {
            value.name: result.numpy() if hasattr(result, "numpy") else np.array(result)  # Or it is a shape.
            for value, result in zip(graph.output, results if len(graph.output) > 1 else [results])
        }
