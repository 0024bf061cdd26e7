"""The backend's three requests, and a loaded session."""

from __future__ import annotations

import json
import time
from functools import cached_property
from pathlib import Path
from typing import Any

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import EPFail

from ... import precisions
from ...backend import Backend, Context, Engine, FallbackError, Job
from ...tensors import Tensors
from .. import feeds
from ..gpu import WITHOUT_TF32, find_gpu
from . import placement, profiler, providers
from .origins import Origins

_FLOATS = {"tensor(float16)": "float16", "tensor(float)": "float32", "tensor(double)": "float64"}
_LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
_FINDINGS = "findings.json"
_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"
_PROFILED_RUNS = 10
_PROFILED_SECONDS = 0.3


class OnnxRuntime(Backend):
    def describe(self, options: dict[str, Any]) -> dict[str, Any]:
        provider = providers.chosen(options)
        versions = {"runtime": onnxruntime.__version__}
        if provider == providers.CPU:
            return {"versions": versions, "precisions": precisions.ON_A_CPU["onnxruntime"], "builds": "none"}
        # A package without the provider is at fault on any host, which `build` then says of every cell.
        capability = None
        if provider in onnxruntime.get_available_providers():
            gpu = find_gpu()
            capability = gpu.capability
            versions.update(gpu.versions, **providers.library_versions(provider))
        return {
            "versions": versions,
            "precisions": providers.gpu_precisions(provider, capability),
            "builds": "timed" if provider == providers.TENSORRT else "untimed",
            "env": {"fp32": WITHOUT_TF32},
        }

    def build(self, job: Job, folder: Path) -> dict[str, Any]:
        """Checks where the nodes run, which takes a profiled session. That also fills the engine cache."""
        provider = providers.chosen(job.options)
        if provider == providers.CPU:
            return {}
        with profiler.Recording() as recording:
            session = Session(job, folder, recording.prefix)
            for feed in feeds.spanning(job):
                session.run(feed)
            nodes = recording.nodes(session.runtime)
        findings = placement.check(nodes, provider, Origins(Path(job.model)))
        (folder / _FINDINGS).write_text(json.dumps(findings))
        return {
            "engine_bytes": sum(file.stat().st_size for file in folder.glob("*.engine")) or None,
            "options": {
                "provider": provider,
                **providers.typing_of(provider),
                **providers.settings(provider, job),
            },
        }

    def load(self, job: Job, folder: Path) -> Engine:
        return Session(job, folder)


class Session(Engine, Context):
    """A session may be run from many threads at once, so it is its own context."""

    def __init__(self, job: Job, folder: Path, profile_prefix: str | None = None) -> None:
        self._job, self._folder = job, folder
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = job.options.get("threads", 1)
        # Threads that spin after a run would take the processor from the cell that is timed next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if not job.options.get("optimize", True):
            # The reference runs beside builds, which need the processors more.
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.enable_mem_pattern = False  # With it, the second run takes as much memory again.
        elif job.options.get("graph_optimization"):
            level = _LEVELS[job.options["graph_optimization"]]
            options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
        if job.options.get("deterministic"):
            options.use_deterministic_compute = True
        if "weights" in job.options:
            options.add_session_config_entry(_WEIGHTS_FOLDER, job.options["weights"])
            # Unpacked weights stay in their file. But MatMulNBits would then ignore its `accuracy_level`.
            if b"MatMulNBits" not in Path(job.model).read_bytes():
                options.add_session_config_entry("session.disable_prepacking", "1")
        if profile_prefix:
            options.enable_profiling, options.profile_file_prefix = True, profile_prefix
        self._options = options
        self._outputs = [output.name for output in self.runtime.get_outputs()]
        self._floats = {i.name: _FLOATS[i.type] for i in self.runtime.get_inputs() if i.type in _FLOATS}

    @cached_property
    def runtime(self) -> onnxruntime.InferenceSession:
        return providers.open_session(self._job, self._folder, self._options)

    def context(self) -> Context:
        return self

    def run(self, feed: Tensors) -> Tensors:
        try:
            return dict(zip(self._outputs, self.runtime.run(None, feeds.retyped(feed, self._floats))))
        except EPFail as error:
            raise FallbackError(
                f"the provider failed while running, and ONNX Runtime would go on without it: {error}"
            ) from error

    def time(self, feed: Tensors, iterations: int, graph: bool) -> dict[str, list[float]]:
        return super().time(feeds.retyped(feed, self._floats), iterations, graph)

    def layers(self, feed: Tensors) -> list[dict[str, Any]]:
        """From a second session, since profiling can only be turned on at the start and slows every run."""
        vars(self).pop("runtime", None)  # Or the weights would be held twice. It reopens when needed.
        with profiler.Recording() as recording:
            session = Session(self._job, self._folder, recording.prefix)
            deadline = time.monotonic() + _PROFILED_SECONDS
            for _ in range(_PROFILED_RUNS):
                session.run(feed)
                if time.monotonic() > deadline:
                    break
            nodes = recording.nodes(session.runtime)
        origins = Origins(Path(self._job.model))
        return [node.as_layer(origins.of(node.name)) for node in nodes]

    def facts(self) -> dict[str, Any]:
        if providers.chosen(self._job.options) == providers.CPU:
            return {}
        return {"findings": json.loads((self._folder / _FINDINGS).read_text())}
