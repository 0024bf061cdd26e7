"""The backend's three requests."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ... import cuda
from ...backend import Backend, Engine, Job
from ..gpu import WITHOUT_TF32, find_gpu
from .engine import LoadedEngine
from .library import release, trt


class TensorRTBackend(Backend):
    def describe(self, options: dict[str, Any]) -> dict[str, Any]:
        binding, gpu = cuda.open_device().binding, find_gpu()
        return {
            "versions": {"runtime": trt.__version__, **gpu.versions, "cuda_binding": binding},
            "precisions": release.precisions(gpu.capability, dla=options.get("dla_core") is not None),
            # TensorRT-RTX picks its kernels by rule, and compiles them when an engine is loaded.
            "builds": "untimed" if release.rtx else "timed",
            # TensorRT-RTX 1.4 and 1.5 go on using TF32 after its flag is cleared. TensorRT obeys the flag,
            # and checks when it runs an engine that the variable is as it was at the build.
            "env": {"fp32": WITHOUT_TF32} if release.rtx else {},
        }

    def build(self, job: Job, folder: Path) -> dict[str, Any]:
        from .builder.build import build  # Most workers only load.
        from .builder.prebuilt import adopt

        return adopt(job, folder) if job.prebuilt else build(job, folder)

    def load(self, job: Job, folder: Path) -> Engine:
        return LoadedEngine(job, folder, cuda.open_device())
