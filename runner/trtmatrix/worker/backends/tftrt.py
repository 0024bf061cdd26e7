"""TF-TRT, which runs native TensorFlow without a word wherever TensorRT cannot. Here that is an error."""

from __future__ import annotations

import gc
import json
import os
import re
from pathlib import Path
from typing import Any, Iterable

import tensorflow as tf

from .. import precisions
from ..backend import Engine, FallbackError, Job
from ..tensors import Tensors
from . import feeds, tftrt_proof
from .gpu import WITHOUT_TF32, find_gpu
from .log_watch import LogWatch
from .tf import SIGNATURE, Signature, TensorFlow, inputs_of

_MODES = {"fp32": "FP32", "tf32": "FP32", "fp16": "FP16", "int8": "INT8"}
_SAVED_MODEL, _RECORD = "saved_model", "record.json"
_NATIVE_RUN = r"Running native segment.*"
_NOT_BUILT = r"Engine creation for .*|Calibration failed.*"
_NOT_RUN = r"Engine retrieval for .*|Failed to execute engine.*|Found no engine in cache.*"
_NATIVE_CAUSES = f"{_NOT_BUILT}|{_NOT_RUN}|{_NATIVE_RUN}"


class TFTRT(TensorFlow):
    def __init__(self) -> None:
        # An engine that is missing or fails then aborts the call, instead of running its native segment.
        os.environ["TF_TRT_ALLOW_ENGINE_NATIVE_SEGMENT_EXECUTION"] = "False"
        super().__init__()

    def describe(self, options: dict[str, Any]) -> dict[str, Any]:
        """Succeeds even where TF-TRT cannot work, so that `build` can say why for every cell."""
        capability = find_gpu().capability if self._gpus else (9, 0)
        loaded = tftrt_proof.loaded_tensorrt()
        warnings_on = {"TF_CPP_MIN_LOG_LEVEL": "0"}
        return {
            "versions": {**self._versions(), **({"tensorrt": tftrt_proof.dotted(loaded)} if loaded else {})},
            "precisions": precisions.of_tftrt(capability),
            "builds": "timed",
            "env": {**dict.fromkeys(_MODES, warnings_on), "fp32": {**warnings_on, **WITHOUT_TF32}},
        }

    def build(self, job: Job, folder: Path) -> dict[str, Any]:
        tftrt_proof.require_tensorrt(has_gpu=bool(self._gpus))
        self._configure(job, mixed_precision=False)
        options = {
            "precision_mode": _MODES[job.precision],
            "use_calibration": job.precision == "int8",
            # Implicit batch mode is gone from TensorRT 10.
            "use_dynamic_shape": True,
            "dynamic_shape_profile_strategy": "Range",
        }
        if job.options.get("workspace"):
            options["max_workspace_size_bytes"] = job.options["workspace"]
        converter = tf.experimental.tensorrt.Converter(input_saved_model_dir=job.model, **options)

        names = list(inputs_of(tf.saved_model.load(job.model, tags=["serve"]).signatures[SIGNATURE]))

        def in_order(batches: Iterable[Tensors]) -> Iterable[list[Any]]:
            return ([batch[name] for name in names] for batch in batches)

        def calibration() -> Iterable[list[Any]]:
            return in_order(feeds.calibration(job))  # A batch of another size would abort the process.

        converted = converter.convert(calibration if job.precision == "int8" else None)
        share = tftrt_proof.share_finding(converted.graph.as_graph_def())
        log = LogWatch()
        try:
            converter.build(lambda: in_order(feeds.spanning(job)))
        except tf.errors.OpError as error:
            if isinstance(error, tf.errors.AbortedError) or log.find(_NOT_BUILT):
                raise _native(log, "could not be built") from error
            raise
        if log.find(_NOT_BUILT):  # The converter only warns of a calibration that fails.
            raise _native(log, "could not be built")
        converter.save(str(folder / _SAVED_MODEL))
        tftrt_proof.forbid_builds(folder / _SAVED_MODEL)
        placeholders = {name: tensor.op.name for name, tensor in zip(names, converted.inputs)}
        (folder / _RECORD).write_text(json.dumps({"share": share, "placeholders": placeholders}))
        return {
            "engine_bytes": sum(file.stat().st_size for file in folder.rglob("trt-serialized-engine.*")),
            "options": {name: str(value) for name, value in options.items()},
        }

    def load(self, job: Job, folder: Path) -> Engine:
        self._configure(job, mixed_precision=False)
        gc.collect()  # Frees an earlier model's engines, which TensorFlow files under the same names.
        return Engines(job, folder)


class Engines(Signature):
    def __init__(self, job: Job, folder: Path) -> None:
        super().__init__(job, str(folder / _SAVED_MODEL), on_gpu=True)
        record = json.loads((folder / _RECORD).read_text())
        self._share, self._log = record["share"], LogWatch()
        # The converter names its inputs after their placeholders, give or take case and punctuation.
        keywords = {_plain(keyword): keyword for keyword in inputs_of(self._function)}
        self._keywords = {name: keywords[_plain(node)] for name, node in record["placeholders"].items()}

    def run(self, feed: Tensors) -> Tensors:
        try:
            outputs = super().run({self._keywords[name]: array for name, array in feed.items()})
        except tf.errors.AbortedError as error:
            raise _native(self._log, "did not run") from error
        # Shapes that an engine rejects go to its native segment even so, with only a line in the log.
        if self._log.find(_NATIVE_RUN):
            raise _native(self._log, "did not run")
        return outputs

    def layers(self, feed: Tensors) -> list[dict[str, Any]]:
        """TF-TRT does not show the inside of its engines."""
        return []

    def facts(self) -> dict[str, Any]:
        facts = super().facts()
        facts["findings"].append(self._share)
        return facts


def _plain(name: str) -> str:
    return re.sub(r"\W", "_", name).lower()


def _native(log: LogWatch, what: str) -> FallbackError:
    cause = log.find(_NATIVE_CAUSES) or "see the log"
    return FallbackError(f"a TensorRT engine {what}, and TF-TRT would run native TensorFlow instead: {cause}")
