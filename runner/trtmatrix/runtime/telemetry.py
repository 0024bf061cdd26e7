"""Watches the device around a timing. It only reads: no setting of the GPU is ever changed."""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import wait
from pathlib import Path
from statistics import fmean
from typing import Any, cast

import psutil
import pynvml

from trtmatrix.core.results import Conditions
from trtmatrix.core.threads import in_background
from trtmatrix.launch import host, jetson

_SLOWDOWNS = {
    pynvml.nvmlClocksEventReasonSwThermalSlowdown: "thermal slowdown",
    pynvml.nvmlClocksEventReasonHwThermalSlowdown: "hardware thermal slowdown",
    pynvml.nvmlClocksEventReasonHwPowerBrakeSlowdown: "power brake",
    pynvml.nvmlClocksEventReasonHwSlowdown: "hardware slowdown",
}
# A busy GPU sits at its power cap for every release alike.
_REASONS = {pynvml.nvmlClocksEventReasonSwPowerCap: "power cap", **_SLOWDOWNS}

_POLL_SECONDS, _RELEASE_SECONDS = 0.002, 1
COUNTER_STEP_SECONDS = 0.15
"""At most this lies between two steps of NVML's energy counter."""
_STEADY_BYTES = 32 << 20
"""A change this small is no process's: a CUDA context alone takes more."""
_BUSY_PERCENT = 10
"""An idle desktop stays well below this share of the GPU's time."""
_SAMPLE_PERIOD_US = 1_000_000
"""NVML may take a sample only this often, so a short timing has none of its own."""
_FIRST_PID_NAMESPACE = 0xEFFFFFFC
"""The inode that Linux gives to the namespace whose process ids the driver reports."""


class Monitor:
    def __init__(self, gpu: host.Gpu | None) -> None:
        self._gpu = gpu
        self._tegra = jetson.is_tegra()
        self._handle = None
        if gpu and not self._tegra:
            self._handle = host.ask_nvml(pynvml.nvmlDeviceGetHandleByIndex, gpu.index)
        self._residents: set[int] = set()
        self._others: dict[int, str] = {}
        self._since_us = 0

    def free_memory(self) -> int:
        """Bytes that engines can still take: on the device, or in RAM where they share it."""
        handle = self._handle
        if self._gpu and self._gpu.uuid.startswith("MIG-"):
            handle = host.ask_nvml(pynvml.nvmlDeviceGetHandleByUUID, self._gpu.uuid)
        memory = None if handle is None else host.ask_nvml(pynvml.nvmlDeviceGetMemoryInfo, handle)
        return int(memory.free if memory else psutil.virtual_memory().available + jetson.pooled_bytes())

    # A process's memory is read from the whole device's: in a container, a sandbox or a Jetson, the driver
    # lists no processes, or lists them by other ids.
    def memory_taken(self, process: Callable[[], object]) -> int:
        """The peak of a process that starts and ends in this call. 0 if others' memory changed meanwhile."""
        lowest = before = self.free_memory()
        running = in_background(process)
        while wait([running], _POLL_SECONDS).not_done:
            lowest = min(lowest, self.free_memory())
        running.result()
        drift = abs(self._free_once_released(lowest) - before)
        taken = before - lowest
        return taken if drift <= max(taken / 10, _STEADY_BYTES) < taken else 0

    def memory_released(self, ending: Callable[[], object]) -> int:
        """What a process held before this call, which ends it."""
        before = self.free_memory()
        ending()
        released = self._free_once_released(before) - before
        return released if released > _STEADY_BYTES else 0

    def _free_once_released(self, held: int) -> int:
        free, deadline = self.free_memory(), time.monotonic() + _RELEASE_SECONDS
        while True:
            time.sleep(10 * _POLL_SECONDS)
            earlier, free = free, self.free_memory()
            if (held + _STEADY_BYTES < free < earlier + (1 << 20)) or time.monotonic() > deadline:
                return free

    @property
    def meters_power(self) -> bool:
        """The meter of a GPU that is split up counts its other instances too."""
        is_part = self._gpu is not None and self._gpu.uuid.startswith("MIG-")
        return not is_part and (self._millijoules() or self._watts_now()) is not None

    def watts(self, seconds: float) -> float:
        """The mean over the next `seconds`."""
        if self._millijoules():
            first, start = self._next_count()
            time.sleep(seconds)
            last, end = self._next_count()
            return max(last - first, 0) / 1e3 / (end - start)
        readings, start = [], time.monotonic()
        while time.monotonic() < start + seconds:
            readings.append(self._watts_now() or 0)
            time.sleep(10 * _POLL_SECONDS)
        return fmean(readings)

    def _next_count(self) -> tuple[int, float]:
        """The counter moves in steps, so only the moment of a step dates its value."""
        earlier, deadline = self._millijoules(), time.monotonic() + COUNTER_STEP_SECONDS
        while (count := self._millijoules()) == earlier and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return count or 0, time.monotonic()

    def _millijoules(self) -> int | None:
        """Counted from Volta on."""
        return cast(int | None, self._ask(pynvml.nvmlDeviceGetTotalEnergyConsumption))

    def _watts_now(self) -> float | None:
        milliwatts = self._ask(pynvml.nvmlDeviceGetPowerUsage)
        return milliwatts / 1e3 if milliwatts else jetson.watts() if self._tegra else None

    def before_workers(self) -> None:
        """Call while none of our workers is on the device: whoever is there now is somebody else."""
        self._residents = set(self._processes())

    def before_timing(self) -> None:
        self._others = self._other_processes()
        self._since_us = time.time_ns() // 1000 - _SAMPLE_PERIOD_US

    def after_timing(self) -> Conditions:
        if self._tegra:
            return _jetson_conditions()
        if self._gpu is None:
            return Conditions()
        # Older drivers know only the second name.
        reasons = self._ask(pynvml.nvmlDeviceGetCurrentClocksEventReasons)
        if reasons is None:
            reasons = self._ask(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons) or 0
        others = self._others | self._other_processes()
        disturbances = [name for bit, name in _SLOWDOWNS.items() if reasons & bit] + self._busy(others)
        return Conditions(
            clock_mhz=self._ask(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_SM),
            memory_clock_mhz=self._ask(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_MEM),
            temperature_c=self._ask(pynvml.nvmlDeviceGetTemperature, pynvml.NVML_TEMPERATURE_GPU),
            power_mode=host.power_mode(self._gpu),
            throttling=[name for bit, name in _REASONS.items() if reasons & bit],
            other_processes=list(others.values()),
            disturbed=", ".join(disturbances) or None,
        )

    def _ask(self, query: Callable[..., Any], *arguments: object) -> Any:
        return None if self._handle is None else host.ask_nvml(query, self._handle, *arguments)

    def _processes(self) -> Counter[int]:
        """How many processes on the device go by each id."""
        compute = self._ask(pynvml.nvmlDeviceGetComputeRunningProcesses) or []
        graphics = self._ask(pynvml.nvmlDeviceGetGraphicsRunningProcesses) or []
        return Counter(process.pid for process in compute) | Counter(process.pid for process in graphics)

    def _other_processes(self) -> dict[int, str]:
        """Names by id, of the processes that are certainly not ours."""
        others = {}
        for pid, count in self._processes().items():
            if name := _foreign_name(pid):
                others[pid] = f"{name} (pid {pid})"
            elif pid in self._residents and count == 1:  # A sandbox may give one id to all its processes.
                others[pid] = f"pid {pid}"
        return others

    def _busy(self, others: dict[int, str]) -> list[str]:
        samples = self._ask(pynvml.nvmlDeviceGetProcessUtilization, self._since_us) if others else None
        busy = {s.pid: s.smUtil for s in samples or [] if s.pid in others and s.smUtil >= _BUSY_PERCENT}
        return [f"{others[pid]} used {percent}% of the GPU" for pid, percent in busy.items()]


def _foreign_name(pid: int) -> str | None:
    """None for one of our workers, and wherever the driver's ids are not the ones that we see."""
    try:
        if Path("/proc/self/ns/pid").stat().st_ino != _FIRST_PID_NAMESPACE:
            return None
        process = psutil.Process(pid)
        command = process.cmdline()
        ours = any(argument.endswith("boot.py") for argument in command)
        return process.name() if command and not ours else None
    except OSError, psutil.Error:
        return None


def _jetson_conditions() -> Conditions:
    throttling = jetson.throttling()
    return Conditions(
        clock_mhz=jetson.clock_mhz(),
        temperature_c=jetson.temperature_c(),
        power_mode=jetson.power_mode(),
        throttling=throttling,
        disturbed=f"thermal slowdown ({', '.join(throttling)})" if throttling else None,
    )
