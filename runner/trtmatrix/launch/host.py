"""This machine and its GPUs, known without loading CUDA."""

import os
import platform
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil
import pynvml

from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import UnavailableError
from trtmatrix.launch import jetson

if TYPE_CHECKING:
    from trtmatrix.core.results import Host

ROOT = Path("/")

_NVIDIA_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"


@dataclass(frozen=True)
class Gpu:
    index: int
    """As nvidia-smi counts."""
    uuid: str
    """Selects it in CUDA_VISIBLE_DEVICES and in Docker. A Jetson's is "0"."""
    name: str
    driver: str
    compute_capability: tuple[int, int]
    """(0, 0) where it is unknown."""
    memory_bytes: int


def has_nvidia_hardware() -> bool:
    """True with or without a driver: a broken driver must not turn into a skipped environment."""
    return (
        any(_is_nvidia_gpu(device) for device in (ROOT / "sys/bus/pci/devices").glob("*"))
        or any((ROOT / "dev").glob("nvidia*"))
        or (ROOT / "usr/lib/wsl/lib/libcuda.so.1").exists()
        or jetson.is_tegra()
        or bool(gpus())
    )


@cache
def driver_problem() -> str | None:
    """Starts NVML, and says why if it does not start."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        return str(error)
    return None


def ask_nvml(query: Callable[..., Any], *arguments: object) -> Any:
    """The answer, or None: any query may be missing from a driver or unsupported on a GPU."""
    try:
        return None if driver_problem() else query(*arguments)
    except pynvml.NVMLError:
        return None


def gpus() -> list[Gpu]:
    """Every GPU that the driver can reach, whatever CUDA_VISIBLE_DEVICES says."""
    if jetson.is_tegra():
        driver = f"L4T {jetson.l4t_release() or 'unknown'}"
        capability = jetson.compute_capability() or (0, 0)
        return [Gpu(0, "0", jetson.board(), driver, capability, psutil.virtual_memory().total)]
    count = ask_nvml(pynvml.nvmlDeviceGetCount) or 0
    handles = [ask_nvml(pynvml.nvmlDeviceGetHandleByIndex, index) for index in range(count)]
    return [_gpu(index, handle) for index, handle in enumerate(handles) if handle is not None]


def visible_gpus(selection: str | None) -> list[Gpu]:
    """Reads `selection` as CUDA reads CUDA_VISIBLE_DEVICES: up to the first entry that names no GPU."""
    present = gpus()
    if selection is None:
        return present
    visible = []
    for entry in map(str.strip, selection.split(",")):
        matches = [gpu for gpu in present if entry == str(gpu.index) or _has_uuid(gpu, entry)]
        if (gpu := matches[0] if matches else _mig_instance(entry, present)) is None:
            break
        visible.append(gpu)
    return visible


def gpu_of(environment: Environment) -> Gpu | None:
    """The GPU that `environment` runs on. As in CUDA, an index counts the visible GPUs."""
    if not environment.on_gpu:
        return None
    visible = visible_gpus({**os.environ, **environment.env}.get("CUDA_VISIBLE_DEVICES"))
    if not visible:
        return None
    wanted = environment.gpu or "0"
    for position, gpu in enumerate(visible):
        if wanted == str(position) or _has_uuid(gpu, wanted):
            return gpu
    choices = "; ".join(f"{position}: {gpu.name} ({gpu.uuid})" for position, gpu in enumerate(visible))
    raise UnavailableError(f"There is no GPU {wanted} on this host. The visible GPUs are {choices}.")


def power_mode(gpu: Gpu) -> str | None:
    """A Jetson's nvpmodel mode, or another GPU's power limit."""
    if jetson.is_tegra():
        return jetson.power_mode()
    handle = ask_nvml(pynvml.nvmlDeviceGetHandleByIndex, gpu.index)
    milliwatts = ask_nvml(pynvml.nvmlDeviceGetEnforcedPowerLimit, handle)
    return f"{milliwatts / 1000:.0f} W limit" if milliwatts else None


def describe_host(gpu: Gpu | None) -> Host:
    from trtmatrix.core.results import Host  # Slow to import, and `plan` does not need it.

    return Host(
        name=platform.node(),
        system=f"{platform.system()} {platform.release()} {platform.machine()}",
        cpu=f"{_cpu_name()}, {os.cpu_count()} threads",
        gpu=gpu.name if gpu else None,
        driver=gpu.driver if gpu else None,
        power_mode=power_mode(gpu) if gpu else jetson.power_mode(),
    )


def _gpu(index: int, handle: object) -> Gpu:
    # A GPU that shares the system's memory reports none of its own.
    memory = ask_nvml(pynvml.nvmlDeviceGetMemoryInfo, handle) or psutil.virtual_memory()
    return Gpu(
        index=index,
        uuid=ask_nvml(pynvml.nvmlDeviceGetUUID, handle) or str(index),
        name=ask_nvml(pynvml.nvmlDeviceGetName, handle) or "NVIDIA GPU",
        driver=ask_nvml(pynvml.nvmlSystemGetDriverVersion) or "unknown",
        compute_capability=ask_nvml(pynvml.nvmlDeviceGetCudaComputeCapability, handle) or (0, 0),
        memory_bytes=memory.total,
    )


def _has_uuid(gpu: Gpu, text: str) -> bool:
    return len(text) > len("GPU-") and gpu.uuid.lower().startswith(text.lower())


def _mig_instance(uuid: str, present: list[Gpu]) -> Gpu | None:
    handle = ask_nvml(pynvml.nvmlDeviceGetHandleByUUID, uuid) if uuid.startswith("MIG-") else None
    if handle is None:
        return None
    parent = ask_nvml(pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle, handle)
    index = ask_nvml(pynvml.nvmlDeviceGetIndex, parent)
    whole = next((gpu for gpu in present if gpu.index == index), None)
    return whole and replace(_gpu(index, handle), uuid=uuid, compute_capability=whole.compute_capability)


def _is_nvidia_gpu(device: Path) -> bool:
    try:
        vendor, kind = ((device / name).read_text().strip() for name in ("vendor", "class"))
    except OSError:
        return False
    return vendor == _NVIDIA_VENDOR and kind.startswith(_DISPLAY_CLASS)


def _cpu_name() -> str:
    file = ROOT / "proc/cpuinfo"
    found = re.search(r"model name\s*: (.+)", file.read_text()) if file.exists() else None
    return found[1] if found else platform.machine()
