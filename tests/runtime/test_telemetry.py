import time
from statistics import median
from types import SimpleNamespace

import psutil
import pynvml
import pytest

from trtmatrix.core.results import Conditions
from trtmatrix.launch import host
from trtmatrix.runtime.telemetry import Monitor

pytestmark = pytest.mark.usefixtures("files")

# Above Linux's highest process id, like those of another namespace that we cannot see.
OTHER, OURS = 5_000_001, 5_000_002


def processes(*pids):
    return [SimpleNamespace(pid=pid) for pid in pids]


def timed(monitor):
    monitor.before_timing()
    return monitor.after_timing()


def test_without_a_gpu_there_is_only_ram():
    monitor = Monitor(None)
    monitor.before_workers()
    assert 0 < monitor.free_memory() <= psutil.virtual_memory().total
    assert timed(monitor) == Conditions()


def test_unsupported_queries_leave_gaps(with_gpus):
    monitor = Monitor(with_gpus())
    monitor.before_workers()
    assert (monitor.free_memory(), timed(monitor)) == (70 << 30, Conditions())


@pytest.mark.parametrize(
    ("reasons", "throttling", "disturbed"),
    [
        (pynvml.nvmlClocksEventReasonGpuIdle, [], None),
        (pynvml.nvmlClocksEventReasonSwPowerCap, ["power cap"], None),
        (pynvml.nvmlClocksEventReasonSwThermalSlowdown, ["thermal slowdown"], "thermal slowdown"),
    ],
)
def test_only_a_slowdown_disturbs(with_gpus, nvml, reasons, throttling, disturbed):
    monitor = Monitor(with_gpus())
    nvml(CurrentClocksThrottleReasons=reasons, ClockInfo=1980, Temperature=61, EnforcedPowerLimit=700_000)
    found = timed(monitor)
    assert (found.throttling, found.disturbed) == (throttling, disturbed)
    assert (found.clock_mhz, found.temperature_c, found.power_mode) == (1980, 61, "700 W limit")


@pytest.mark.parametrize(("percent", "disturbed"), [(2, None), (60, f"pid {OTHER} used 60% of the GPU")])
def test_another_process_disturbs_only_when_it_works(with_gpus, nvml, percent, disturbed):
    monitor = Monitor(with_gpus())
    nvml(ComputeRunningProcesses=processes(OTHER))
    monitor.before_workers()
    samples = [SimpleNamespace(pid=OTHER, smUtil=percent), SimpleNamespace(pid=OURS, smUtil=99)]
    nvml(ComputeRunningProcesses=processes(OTHER, OURS), ProcessUtilization=samples)
    found = timed(monitor)
    assert (found.other_processes, found.disturbed) == ([f"pid {OTHER}"], disturbed)


def test_our_own_work_is_not_blamed_on_a_process_with_the_same_id(with_gpus, nvml):
    monitor = Monitor(with_gpus())
    nvml(ComputeRunningProcesses=processes(OTHER))
    monitor.before_workers()
    nvml(
        ComputeRunningProcesses=processes(OTHER, OTHER),
        ProcessUtilization=[SimpleNamespace(pid=OTHER, smUtil=99)],
    )
    assert timed(monitor).disturbed is None


def test_a_jetson_is_read_from_sysfs(as_jetson, files):
    as_jetson()
    monitor = Monitor(host.gpus()[0])
    assert timed(monitor) == Conditions(clock_mhz=612, temperature_c=48.5, power_mode="MODE_30W")
    assert monitor.free_memory() <= psutil.virtual_memory().total
    alert = "sys/class/thermal/cooling_device1"
    files({f"{alert}/type": "gpu-throttle-alert\n", f"{alert}/cur_state": "1\n"})
    assert timed(monitor).disturbed == "thermal slowdown (gpu-throttle-alert)"


@pytest.mark.parametrize(("left", "peak"), [(0, 900 << 20), (400, 0)], ids=["alone", "with a neighbour"])
def test_memory_is_read_from_the_whole_device(with_gpus, nvml, left, peak):
    monitor = Monitor(with_gpus())

    def hold(*mebibytes):
        for each in mebibytes:
            nvml(MemoryInfo=SimpleNamespace(free=(5000 - each) << 20))
            time.sleep(0.1)

    hold(0)
    assert monitor.memory_taken(lambda: hold(500, 900, 600, left)) == peak
    hold(600)
    assert monitor.memory_released(lambda: hold(900, 0)) == 600 << 20


def test_power_comes_from_the_counter_or_else_from_samples(with_gpus, nvml):
    monitor = Monitor(with_gpus())
    assert not monitor.meters_power
    nvml(PowerUsage=70_000)
    assert (monitor.meters_power, monitor.watts(0.05)) == (True, 70)
    # In steps of 0.1 s, which read at any moment would give 200 W or 400 W.
    nvml(TotalEnergyConsumption=lambda _: int(time.monotonic() * 10) * 30_000)
    assert median(monitor.watts(0.15) for _ in range(5)) == pytest.approx(300, rel=0.15)


@pytest.mark.parametrize(
    ("rails", "watts"), [("VDD_IN VDD_SOC NC", 5), ("VDD_CPU_CV VIN_SYS_5V0 VDDQ_VDD2", 10)]
)
def test_a_jetsons_rails_are_counted_once(as_jetson, files, rails, watts):
    as_jetson()
    meter = {"name": "ina3221"}
    for n, rail in enumerate(rails.split(), 1):
        meter |= {f"in{n}_label": rail, f"in{n}_input": "5000", f"curr{n}_input": "1000"}
    files({f"sys/bus/i2c/devices/1-0040/hwmon/hwmon3/{name}": text for name, text in meter.items()})
    assert Monitor(host.gpus()[0]).watts(0.05) == watts
