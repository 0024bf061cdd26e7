"""TensorFlow itself, running a SavedModel's default signature."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from .. import precisions
from ..backend import Backend, Context, Engine, FallbackError, Job
from ..optimizers import GRAPPLER
from ..tensors import Tensors
from . import feeds, tf_layers
from .gpu import WITHOUT_TF32, find_gpu

SIGNATURE = "serving_default"


def inputs_of(function: Any) -> dict[str, Any]:
    """By their names in the SignatureDef, which the public `structured_input_signature` alters."""
    return dict(zip(function._arg_keywords, function.inputs))


class TensorFlow(Backend):
    def __init__(self) -> None:
        self._gpus = tf.config.list_physical_devices("GPU")
        for gpu in self._gpus:  # Otherwise the first worker would take all of the GPU's memory.
            tf.config.experimental.set_memory_growth(gpu, True)

    def describe(self, options: dict[str, Any]) -> dict[str, Any]:
        capability = find_gpu().capability if self._gpus or options.get("on_gpu") else (0, 0)
        return {
            "versions": self._versions(),
            "precisions": precisions.of_tensorflow(capability),
            "builds": "none",
            "env": {"fp32": WITHOUT_TF32},
        }

    def load(self, job: Job, folder: Path) -> Engine:
        if job.options.get("on_gpu") and not self._gpus:
            why = (
                "cannot load its CUDA libraries" if tf.test.is_built_with_cuda() else "was built without CUDA"
            )
            raise FallbackError(f"TensorFlow {tf.__version__} {why}, so the model would run on the CPU")
        self._configure(job, mixed_precision=job.precision == "fp16")
        return Signature(job, job.model, bool(self._gpus))

    def _versions(self) -> dict[str, str]:
        return {"runtime": tf.__version__, **(find_gpu().versions if self._gpus else {})}

    def _configure(self, job: Job, mixed_precision: bool) -> None:
        if not self._gpus and not tf.config.threading.get_intra_op_parallelism_threads():
            # Fixed once TensorFlow has run anything.
            tf.config.threading.set_intra_op_parallelism_threads(job.options.get("threads", 1))
        tf.config.experimental.enable_tensor_float_32_execution(job.precision != "fp32")
        if job.options.get("deterministic"):
            tf.config.experimental.enable_op_determinism()
        unoptimised = not job.options.get("optimize", True) or job.options.get("graph_optimization") == "none"
        tf.config.optimizer.set_experimental_options(
            {
                **dict.fromkeys(GRAPPLER),  # None takes back what an earlier job of this worker has set.
                **dict.fromkeys(job.options.get("disabled_optimizers", ()), False),
                "auto_mixed_precision": mixed_precision,
                "disable_meta_optimizer": unoptimised,
            }
        )


class Signature(Engine, Context):
    """A function may be called from many threads at once, so it is its own context."""

    def __init__(self, job: Job, saved_model: str, on_gpu: bool) -> None:
        self._job, self._saved_model, self._on_gpu = job, saved_model, on_gpu
        self._model = tf.saved_model.load(saved_model, tags=["serve"])  # It owns the variables.
        self._function = self._model.signatures[SIGNATURE]
        specs = inputs_of(self._function).items()
        self._floats = {name: spec.dtype.name for name, spec in specs if spec.dtype.is_floating}

    def context(self) -> Context:
        return self

    def run(self, feed: Tensors) -> Tensors:
        arguments = {name: tf.constant(array) for name, array in feeds.retyped(feed, self._floats).items()}
        return {name: np.asarray(tensor.numpy()) for name, tensor in self._function(**arguments).items()}

    def layers(self, feed: Tensors) -> list[dict[str, Any]]:
        fresh = Signature(self._job, self._saved_model, self._on_gpu)  # Only a first call shows its graph.
        return tf_layers.executed(lambda: fresh.run(feed))

    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"findings": []}
        if self._on_gpu:
            facts["memory_bytes"] = tf.config.experimental.get_memory_info("GPU:0")["peak"]
        if self._job.keep_fp32 and self._job.precision == "fp16":
            message = "`keep_fp32` has no effect here: TensorFlow chooses the nodes that run in FP16"
            facts["findings"].append({"kind": "setting-ignored", "severity": "warning", "message": message})
        return facts
