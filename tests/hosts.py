"""Stand-ins for hardware: a file tree for sysfs, and answers for NVML and for a Docker with no images."""

from shutil import which
from types import SimpleNamespace

import pynvml
import pytest

from trtmatrix.launch import disk, host, jetson, survey
from trtmatrix.launch.engine import Engine

DLA_COMPILER = "usr/lib/aarch64-linux-gnu/nvidia/libnvdla_compiler.so"


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Starts the test on a host with no NVIDIA hardware, and writes files into its root."""
    root = tmp_path / "root"
    monkeypatch.setattr(host, "ROOT", root)
    monkeypatch.setattr(jetson, "ROOT", root)
    monkeypatch.setattr(host, "driver_problem", lambda: "Driver Not Loaded")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def write(contents):
        for name, text in contents.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)

    return write


@pytest.fixture
def as_jetson(files):
    def become(major=36, revision="4.3", chip=234):
        gpu, thermal = "sys/class/devfreq/17000000.gpu", "sys/class/thermal"
        files(
            {
                "etc/nv_tegra_release": f"# R{major} (release), REVISION: {revision}, GCID: 1\n",
                "proc/device-tree/model": "NVIDIA Jetson AGX Orin\0",
                "proc/device-tree/compatible": f"nvidia,p3701-0000\0nvidia,tegra{chip}\0",
                DLA_COMPILER: "\x7fELF",
                "var/lib/nvpmodel/status": "pmode:0002",
                "etc/nvpmodel.conf": "< POWER_MODEL ID=0 NAME=MAXN >\n< POWER_MODEL ID=2 NAME=MODE_30W >\n",
                "sys/class/devfreq/15340000.vic/cur_freq": "115200000\n",
                f"{gpu}/cur_freq": "612000000\n",
                f"{gpu}/min_freq": "306000000\n",
                f"{gpu}/max_freq": "612000000\n",
                f"{thermal}/thermal_zone1/type": "gpu-thermal\n",
                f"{thermal}/thermal_zone1/temp": "48500\n",
                f"{thermal}/cooling_device0/type": "pwm-fan\n",
                f"{thermal}/cooling_device0/cur_state": "2\n",
            }
        )

    return become


@pytest.fixture
def nvml(monkeypatch):
    """Sets the answers of NVML's device queries. The others are unsupported."""

    def unsupported(*_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    for name in [name for name in dir(pynvml) if name.startswith("nvmlDeviceGet")]:
        monkeypatch.setattr(pynvml, name, unsupported)

    def answer(**queries):
        for query, value in queries.items():
            reply = value if callable(value) else lambda *_, value=value: value
            monkeypatch.setattr(pynvml, f"nvmlDeviceGet{query}", reply)

    return answer


@pytest.fixture
def with_gpus(nvml, monkeypatch):
    def install(name="NVIDIA H100", driver="620.10", capability=(9, 0), count=1):
        monkeypatch.setattr(host, "driver_problem", lambda: None)
        monkeypatch.setattr(pynvml, "nvmlSystemGetDriverVersion", lambda: driver)
        nvml(
            Count=count,
            HandleByIndex=lambda index: index,
            UUID=lambda handle: f"GPU-{handle}abc-def",
            Name=name,
            CudaComputeCapability=capability,
            MemoryInfo=SimpleNamespace(total=80 << 30, free=70 << 30),
        )
        return host.gpus()[0]

    return install


@pytest.fixture
def with_docker(monkeypatch):
    def absent(image):
        raise OSError(image)

    def install(toolkit=True):
        client = SimpleNamespace(images=SimpleNamespace(get=absent))
        engine = Engine(client, None, frozenset(), frozenset(["nvidia"] * toolkit), frozenset())
        monkeypatch.setattr(Engine, "find", lambda: engine)
        monkeypatch.setattr(disk, "disk_obstacles", lambda images: [])
        monkeypatch.setattr(survey, "_CDI_FOLDERS", ())
        monkeypatch.setattr(survey.shutil, "which", lambda name: None if "nvidia" in name else which(name))

    return install
