"""How a container reaches its GPU."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from docker.types import DeviceRequest

from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import UnavailableError
from trtmatrix.launch import jetson
from trtmatrix.launch.engine import Engine
from trtmatrix.launch.host import Gpu

# NGC images ask for every GPU through this variable, which a default runtime of nvidia obeys.
_VISIBLE = "NVIDIA_VISIBLE_DEVICES"
# Not every CDI spec names GPUs by UUID, and an index may be stale.
_CDI_GPUS = "nvidia.com/gpu=all"
_PODMAN_TAKES_CDI_SINCE = (5, 4)
_DEVICE_NODES = ("nvidia*", "nvidia-caps/*", "nvhost-*", "nvmap", "nvgpu/*/*", "dri/*")


@dataclass
class GpuAccess:
    options: dict[str, Any] = field(default_factory=dict)
    """Arguments of the SDK's `containers.create`."""
    variables: dict[str, str] = field(default_factory=dict)


NO_GPU = GpuAccess(variables={_VISIBLE: "void"})


def gpu_access(environment: Environment, gpu: Gpu | None, engine: Engine) -> GpuAccess:
    nodes = [device for device in environment.docker.devices if device.startswith("/")]
    cdi = [device for device in environment.docker.devices if device not in nodes]
    way = _way(environment, engine)
    access = GpuAccess(variables={_VISIBLE: environment.env.get(_VISIBLE, "void")})
    requests = []
    if way == "request":
        chosen: dict[str, Any] = {"device_ids": [gpu.uuid]} if gpu else {"count": -1}
        requests.append(DeviceRequest(capabilities=[["gpu"]], **chosen))
        access.variables[_VISIBLE] = gpu.uuid if gpu else "all"
    elif way == "runtime":
        access.options["runtime"] = "nvidia"
        access.variables[_VISIBLE] = gpu.uuid if gpu and not jetson.is_tegra() else "all"
        access.variables["NVIDIA_DRIVER_CAPABILITIES"] = "compute,utility"
    elif way == "cdi":
        cdi = cdi or [_CDI_GPUS]
    if cdi:
        requests.append(DeviceRequest(driver="cdi", device_ids=cdi))
    if engine.podman and (requests or way == "runtime"):
        _check_podman(engine.podman, way)
    if requests:
        access.options["device_requests"] = requests
    if nodes:
        access.options["devices"] = nodes
    if gpu:
        access.variables["CUDA_VISIBLE_DEVICES"] = gpu.uuid
    if not engine.rootless and (groups := _groups(nodes, of_every_gpu=environment.on_gpu)):
        access.options["group_add"] = groups
    return access


def _way(environment: Environment, engine: Engine) -> str:
    if not environment.on_gpu:
        return "none"
    if environment.docker.gpus != "auto":
        return environment.docker.gpus
    if environment.docker.devices:
        return "none"
    if engine.podman:
        return "cdi"
    if jetson.is_tegra():
        return "runtime"  # There the toolkit's hook rejects a device request.
    # A CDI spec goes stale when the driver is upgraded, so the hook comes first wherever it works.
    hook_works = "nvidia" in engine.runtimes and not engine.rootless
    return "cdi" if _CDI_GPUS in engine.cdi_devices and not hook_works else "request"


def _check_podman(version: str, way: str) -> None:
    """Podman's socket drops what it does not understand, and starts the container without a GPU."""
    if way in ("request", "runtime"):
        raise UnavailableError(f"Podman's socket ignores `gpus: {way}`. Use `gpus: cdi`.")
    if tuple(map(int, version.split(".")[:2])) < _PODMAN_TAKES_CDI_SINCE:
        raise UnavailableError(
            f"the socket of Podman {version} cannot pass a GPU through CDI. Upgrade to 5.4 or later, or list "
            "the GPU's devices under `docker: devices:` and the driver's libraries under `docker: volumes:`."
        )


def _groups(nodes: Sequence[str], *, of_every_gpu: bool) -> list[str]:
    """On a Jetson, and on some distributions, only the members of a group may open the GPU."""
    paths = [Path(node.partition(":")[0]) for node in nodes]
    if of_every_gpu:
        paths += [path for pattern in _DEVICE_NODES for path in Path("/dev").glob(pattern)]
    groups = set()
    for path in paths:
        with contextlib.suppress(OSError):  # The engine reports a device that is missing.
            groups.add(path.stat().st_gid)
    return [str(group) for group in sorted(groups - {0})]
