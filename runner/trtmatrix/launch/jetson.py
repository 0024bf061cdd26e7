"""What a Jetson says about itself in files. NVML is missing there, or answers few queries."""

import re
from pathlib import Path

ROOT = Path("/")

_COMPUTE_CAPABILITIES = {"210": (5, 3), "186": (6, 2), "194": (7, 2), "234": (8, 7), "264": (11, 0)}
_DLA_COMPILER = "usr/lib/aarch64-linux-gnu/nvidia/libnvdla_compiler.so"
_GPU_NODE = re.compile(r"\b(gpu|gv11b|gp10b|ga10b|gb10b)$|^gpu-gpc-0$")
_CLOCK_CUTTER = re.compile(r"throttle-alert|^cpufreq|^devfreq.*gpu")


def l4t_release() -> str | None:
    """Such as "36.4.3", or None on any other host."""
    found = re.search(r"R(\d+) \(release\), REVISION: ([\d.]+)", _read(ROOT / "etc/nv_tegra_release"))
    return f"{found[1]}.{found[2]}" if found else None


def is_tegra() -> bool:
    return l4t_release() is not None or compute_capability() is not None


def dla_compiler_problem() -> str | None:
    """On JetPack 6, TensorRT loads this library from the host, even on a board with no DLA."""
    file = ROOT / _DLA_COMPILER
    if not (l4t_release() or "").startswith("36.") or (file.is_file() and file.stat().st_size):
        return None
    return (
        f"TensorRT does not load without /{_DLA_COMPILER}, which is missing or empty. "
        "Run `sudo apt install nvidia-l4t-dla-compiler`."
    )


def board() -> str:
    return _read(ROOT / "proc/device-tree/model") or "NVIDIA Jetson"


def compute_capability() -> tuple[int, int] | None:
    chip = re.search(r"nvidia,tegra(\d+)", _read(ROOT / "proc/device-tree/compatible"))
    return _COMPUTE_CAPABILITIES.get(chip[1]) if chip else None


def power_mode() -> str | None:
    """The nvpmodel mode, and whether jetson_clocks has pinned the GPU's clock."""
    parts = []
    if mode := re.search(r"pmode:(\d+)", _read(ROOT / "var/lib/nvpmodel/status")):
        pattern = rf"^<\s*POWER_MODEL\s+ID={int(mode[1])}\s+NAME=([^\s>]+)"
        name = re.search(pattern, _read(ROOT / "etc/nvpmodel.conf"), re.MULTILINE)
        parts.append(name[1] if name else f"mode {int(mode[1])}")
    if clock_is_pinned():
        parts.append("clocks pinned")
    return ", ".join(parts) or None


def clock_mhz(limit: str = "cur") -> int | None:
    """The GPU's current clock, or its "min" or "max"."""
    for device in sorted((ROOT / "sys/class/devfreq").glob("*")):
        if _GPU_NODE.search(device.name) and (hertz := _number(device / f"{limit}_freq")):
            return hertz // 1_000_000
    return None


def clock_is_pinned() -> bool:
    lowest = clock_mhz("min")
    return lowest is not None and lowest == clock_mhz("max")


def temperature_c() -> float | None:
    """The GPU's sensor, or the junction's while the GPU is powered down and has no reading."""
    zones = {_read(zone / "type").lower(): zone for zone in (ROOT / "sys/class/thermal").glob("thermal_*")}
    for name in ("gpu-thermal", "gpu-therm", "tj-thermal", "tj-therm"):
        if name in zones and (millidegrees := _number(zones[name] / "temp")) is not None:
            return millidegrees / 1000
    return None


def throttling() -> list[str]:
    """The thermal limits that are cutting a clock now."""
    devices = sorted((ROOT / "sys/class/thermal").glob("cooling_device*"))
    active = [_read(device / "type") for device in devices if _number(device / "cur_state")]
    return [kind for kind in active if _CLOCK_CUTTER.search(kind)]


def watts() -> float | None:
    """What the module draws: its input rail if that is metered, else the sum of the others."""
    rails = {}
    for label in (ROOT / "sys/bus/i2c/devices").glob("*/hwmon/hwmon*/in[123]_label"):
        meter, channel = label.parent, label.name[2]
        if "ina3221" in _read(meter / "name"):
            millivolts, milliamps = (_number(meter / f"{kind}{channel}_input") for kind in ("in", "curr"))
            rails[_read(label)] = (millivolts or 0) * (milliamps or 0) / 1e6
    # The memory's rail is fed from another, and NC is not connected.
    parts = (power for name, power in rails.items() if not name.startswith(("VDDQ", "NC")))
    return rails.get("VDD_IN") or sum(parts) or None


def pooled_bytes() -> int:
    """What the GPU's allocator keeps after it was freed, where the kernel shows that."""
    found = re.search(r"NvMapMemFree:\s*(\d+)", _read(ROOT / "proc/meminfo"))
    return int(found[1]) << 10 if found else 0


def _number(file: Path) -> int | None:
    """A negative reading stands for a sensor that is off."""
    text = _read(file)
    return int(text) if text.isdigit() else None


def _read(file: Path) -> str:
    try:
        return (file.read_bytes() or b"").decode(errors="replace").strip("\0\n ")
    except OSError:
        return ""
