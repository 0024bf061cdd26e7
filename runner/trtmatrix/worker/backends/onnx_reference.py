"""The operators that the onnx package writes out in NumPy. Slow, and only ever asked for an opinion."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from ..backend import Backend, Context, Engine, Job
from ..tensors import Tensors

_FIRST_OPSET_WITH_QUANTIZERS = 19


class OnnxReference(Backend):
    def describe(self, options: dict[str, Any]) -> dict[str, Any]:
        return {
            "versions": {"runtime": onnx.__version__},
            "precisions": {"fp32": ["graph"]},
            "builds": "none",
        }

    def load(self, job: Job, folder: Path) -> Engine:
        model = onnx.load(job.model)
        old = any(
            not entry.domain and entry.version < _FIRST_OPSET_WITH_QUANTIZERS for entry in model.opset_import
        )
        if old and any(node.op_type == "DequantizeLinear" for node in model.graph.node):
            model = onnx.version_converter.convert_version(model, _FIRST_OPSET_WITH_QUANTIZERS)
        return _Evaluator(ReferenceEvaluator(model))


class _Evaluator(Engine, Context):
    def __init__(self, evaluator: ReferenceEvaluator) -> None:
        self._evaluator = evaluator

    def context(self) -> Context:
        return self

    def run(self, feed: Tensors) -> Tensors:
        return dict(zip(self._evaluator.output_names, map(np.asarray, self._evaluator.run(None, feed))))
