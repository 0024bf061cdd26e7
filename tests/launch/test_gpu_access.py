"""What is asked of the engine. Whether NVIDIA's toolkit then delivers cannot be tested without it."""

import pytest
from docker.errors import APIError

from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import UnavailableError
from trtmatrix.launch import jetson
from trtmatrix.launch.engine import Engine, explained
from trtmatrix.launch.gpu_access import gpu_access
from trtmatrix.launch.host import Gpu

GPU = Gpu(1, "GPU-b", "H100", "580", (9, 0), 1)
REQUEST = [("", ["GPU-b"], [["gpu"]])]
CDI = [("cdi", ["nvidia.com/gpu=all"], [])]


@pytest.fixture(autouse=True)
def _not_a_jetson(monkeypatch):
    monkeypatch.setattr(jetson, "is_tegra", lambda: False)


def access(docker=None, podman=None, security=(), runtimes=(), cdi=()):
    engine = Engine(None, podman, frozenset(security), frozenset(runtimes), frozenset(cdi))
    return gpu_access(Environment(image="trt", docker=docker or {}), GPU, engine)


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ({}, REQUEST),
        ({"runtimes": ["nvidia"], "cdi": ["nvidia.com/gpu=all"]}, REQUEST),
        ({"cdi": ["nvidia.com/gpu=all"]}, CDI),
        ({"runtimes": ["nvidia"], "cdi": ["nvidia.com/gpu=all"], "security": ["rootless"]}, CDI),
        ({"podman": "5.4.0"}, CDI),
        ({"docker": {"gpus": "cdi"}}, CDI),
        ({"docker": {"devices": ["nvidia.com/gpu=1"]}}, [("cdi", ["nvidia.com/gpu=1"], [])]),
        ({"docker": {"devices": ["/dev/nvidia1"]}, "podman": "4.3.1"}, []),
        ({"docker": {"gpus": "none"}}, []),
    ],
)
def test_the_way_suits_the_engine(host, expected):
    chosen = access(**host)
    requests = chosen.options.get("device_requests", [])
    assert [(each.driver, each.device_ids, each.capabilities) for each in requests] == expected
    assert chosen.variables["CUDA_VISIBLE_DEVICES"] == "GPU-b"


def test_a_jetson_gets_the_runtime_and_no_request(monkeypatch):
    monkeypatch.setattr(jetson, "is_tegra", lambda: True)
    chosen = access()
    assert (chosen.options["runtime"], chosen.variables["NVIDIA_VISIBLE_DEVICES"]) == ("nvidia", "all")
    assert "device_requests" not in chosen.options


@pytest.mark.parametrize("host", [{"podman": "4.9.3"}, {"podman": "5.6.0", "docker": {"gpus": "request"}}])
def test_what_podman_would_drop_in_silence_is_refused(host):
    with pytest.raises(UnavailableError, match="Podman"):
        access(**host)


@pytest.mark.parametrize(
    ("cause", "fix"),
    [
        ("mount error: bpf_prog_query(BPF_CGROUP_DEVICE) failed: operation not permitted", "no-cgroups"),
        ("mount error: open failed: /sys/fs/cgroup/devices/devices.allow: permission denied", "no-cgroups"),
        ("initialization error: nvml error: driver not loaded", "nvidia-smi"),
    ],
)
def test_the_toolkits_errors_name_their_fix(cause, fix):
    with pytest.raises(UnavailableError, match=fix), explained("start", {}):
        raise APIError("", explanation=f"nvidia-container-cli: {cause}")
