"""Foretells which cells a run will find unsupported, by the rules that the run itself applies."""

from collections.abc import Collection, Mapping, Sequence

from trtmatrix.config.methods import method_of, require_format
from trtmatrix.config.plan import CellPlan
from trtmatrix.config.releases import numbers
from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import FailureError
from trtmatrix.launch import host, jetson, preflight, wheels
from trtmatrix.launch.resolution import pinned
from trtmatrix.worker import precisions
from trtmatrix.worker.build_options import too_new
from trtmatrix.worker.precisions import NEWEST, Version


class Forecast:
    """For one environment that can run on this host."""

    def __init__(self, environment: Environment) -> None:
        gpu = host.gpu_of(environment)
        self._environment, self._device = environment, gpu.name if gpu else "the CPU"
        self._capability = gpu.compute_capability if gpu and any(gpu.compute_capability) else NEWEST
        self._releases = _possible_releases(environment)

    def refusals(self, plan: CellPlan, types: Collection[str] = ()) -> list[str | None]:
        """Why it is unsupported, or None, for each release that the environment may turn out to have."""
        return [self._refusal(plan, release, types) for release in self._releases]

    def _refusal(self, plan: CellPlan, release: Version, types: Collection[str]) -> str | None:
        backend, build = self._environment.backend, self._environment.build
        try:
            require_format(plan)
            method_of(plan, self._precisions(release), backend, self._device, types)
        except FailureError as error:
            return str(error)
        if backend == "tensorrt" and (missing := too_new(build.model_dump(), release)):
            return missing
        return "only a Jetson has a DLA" if build.dla_core is not None and not jetson.is_tegra() else None

    def _precisions(self, release: Version) -> Mapping[str, Sequence[str]]:
        environment, capability = self._environment, self._capability
        if not environment.on_gpu:
            return precisions.ON_A_CPU[environment.backend]
        match environment.backend:
            case "onnxruntime":
                return precisions.of_onnxruntime(capability, release, environment.provider == "tensorrt")
            case "tensorflow":
                return precisions.of_tensorflow(capability)
            case "tftrt":
                return precisions.of_tftrt(capability)
        return precisions.of_tensorrt(capability, release, dla=environment.build.dla_core is not None)


def _possible_releases(environment: Environment) -> list[Version]:
    """Only starting an interpreter or an unknown image would tell which it has."""
    if environment.backend == "tensorrt-rtx":
        return [NEWEST]
    if environment.backend == "onnxruntime":
        release = numbers(pinned(environment.packages).get("onnxruntime-gpu", ""))
    else:
        entry = preflight.image_entry(environment) or wheels.entry_of(environment)
        release = numbers(entry.tensorrt) if entry else ()
    return [release] if release else [(0,), (10,), NEWEST]
