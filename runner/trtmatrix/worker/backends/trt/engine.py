"""A built engine on the GPU."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, Sequence
from weakref import WeakSet

from ... import cuda
from ...backend import Engine, Job
from ...tensors import Tensors
from ..gpu import find_gpu
from . import layers
from .context import ExecutionContext
from .folder import PLAN, RUNTIME_CACHE, Network
from .library import failure, load_plugins, log, logged_errors, not_started, release, trt

_PROFILED_RUNS = 15
_USABLE_SHARE_OF_MEMORY = 0.8


class _Profiler(trt.IProfiler):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        trt.IProfiler.__init__(self)
        self.reports: list[tuple[str, float]] = []

    def report_layer_time(self, name: str, ms: float) -> None:
        self.reports.append((name, ms))


class LoadedEngine(Engine):
    def __init__(self, job: Job, folder: Path, device: cuda.Device) -> None:
        self._folder, self._device = folder, device
        self._network = Network.load(folder)
        self._plan_bytes = (folder / PLAN).stat().st_size
        self._dla_core = job.options.get("dla_core")
        # A version-compatible engine holds host code. Only one that the user named or asked for may run it.
        self._host_code = job.prebuilt or bool(job.options.get("version_compatible"))
        self._prebuilt = job.prebuilt
        self._allows_tf32 = job.precision != "fp32" and find_gpu().capability >= (8, 0)
        self._contexts: WeakSet[ExecutionContext] = WeakSet()
        self._engine_per_context = self._network.has_profile and not release.shared_profiles
        with device.current():
            if self._network.has_plugins:
                load_plugins(tuple(job.options.get("plugins", ())))
            self._engine = self._deserialize()
            if release.rtx:
                self._prepare_compiler()

    def context(self) -> ExecutionContext:
        with self._device.current():
            context = ExecutionContext(self._create_context, self._device)
        self._contexts.add(context)
        return context

    def room_for_contexts(self) -> int:
        each = self._context_bytes() + (self._plan_bytes if self._engine_per_context else 0)
        with self._device.current():
            return int(self._device.free_bytes() * _USABLE_SHARE_OF_MEMORY / max(each, 1))

    def layers(self, feed: Tensors) -> list[dict[str, Any]]:
        profiler = _Profiler()
        context = self.context()  # Its own, since a profiler slows a context down for good.
        context.run(feed)
        context.native.profiler = profiler
        runs = []
        for _ in range(_PROFILED_RUNS):
            profiler.reports = []
            context.run(feed)
            runs.append(profiler.reports)
        return layers.with_times(self._inspect(context, [name for name, _ in runs[0]]), runs)

    def facts(self) -> dict[str, Any]:
        findings = (
            [] if self._dla_core is None or self._prebuilt else layers.dla_fallback(self._inspect(None))
        )
        facts = {"memory_bytes": self._plan_bytes + self._context_bytes(), "findings": findings}
        if release.rtx and self._engine.num_aux_streams == 0:
            # One stream needs one work queue, and a CUDA context with one starts in half the time.
            facts["timing_env"] = {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}
        return facts

    def keep_compiled(self, folder: Path) -> None:
        if release.rtx:
            with self._device.current():
                compiled = self._compiled.serialize()
            if compiled is not None:
                partial = folder / f"{RUNTIME_CACHE}.{os.urandom(8).hex()}"
                partial.write_bytes(compiled)
                partial.replace(folder / RUNTIME_CACHE)

    def _deserialize(self) -> trt.ICudaEngine:
        with logged_errors() as errors:
            try:
                runtime = trt.Runtime(log)
            except TypeError:  # How the bindings say that the library returned nothing.
                raise not_started("the runtime does not start") from None
            if self._dla_core is not None:
                runtime.DLA_core = self._dla_core
            if release.version_compatibility and self._host_code:
                runtime.engine_host_code_allowed = True
            engine = runtime.deserialize_cuda_engine((self._folder / PLAN).read_bytes())
        if engine is None:
            raise RuntimeError(failure("the engine does not load", errors))
        return engine

    def _prepare_compiler(self) -> None:
        if release.rtx:
            self._config = self._engine.create_runtime_config()
            # By default a stand-in kernel runs until the real one has compiled, so that results and times
            # change at an arbitrary moment.
            eager = trt.DynamicShapesKernelSpecializationStrategy.EAGER
            self._config.dynamic_shapes_kernel_specialization_strategy = eager
            self._compiled = self._config.create_runtime_cache()
            if (self._folder / RUNTIME_CACHE).exists():
                # One that does not suit this GPU is ignored, and the kernels are compiled again.
                self._compiled.deserialize((self._folder / RUNTIME_CACHE).read_bytes())
            self._config.set_runtime_cache(self._compiled)

    def _create_context(self) -> trt.IExecutionContext:
        with logged_errors() as errors:
            if release.rtx:
                context = self._engine.create_execution_context(self._config)
            else:
                taken = self._engine_per_context and len(self._contexts) > 0
                context = (self._deserialize() if taken else self._engine).create_execution_context()
        if context is None:
            # TensorRT-RTX 1.4 has no kernel for some products without TF32, and its error does not say so.
            strict = " with TF32 turned off" * (release.rtx and os.environ.get("NVIDIA_TF32_OVERRIDE") == "0")
            raise RuntimeError(failure(f"the engine gives no execution context{strict}", errors))
        return context

    def _context_bytes(self) -> int:
        buffers = max((context.bindings.device_bytes for context in self._contexts), default=0)
        if release.memory_size_v2:
            return int(self._engine.device_memory_size_v2) + buffers
        return int(self._engine.device_memory_size) + buffers

    def _inspect(
        self, context: ExecutionContext | None, profiled: Sequence[str] = ()
    ) -> list[dict[str, Any]]:
        """A context supplies the sizes of dynamic axes. Without an inspector there are only the names."""
        information = {"Layers": list(dict.fromkeys(profiled))}
        if release.inspector:
            with self._device.current():
                inspector = (context.native.engine if context else self._engine).create_engine_inspector()
                if context:
                    inspector.execution_context = context.native
                text = inspector.get_engine_information(trt.LayerInformationFormat.JSON)
            information = json.loads(text, strict=False)
        return layers.from_inspector(information, self._network.layer_names, self._allows_tf32)
