import pytest

from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import UnavailableError
from trtmatrix.launch import host, jetson

pytestmark = pytest.mark.usefixtures("files")


def pci(vendor, kind):
    return {"sys/bus/pci/devices/0/vendor": f"{vendor}\n", "sys/bus/pci/devices/0/class": f"{kind}\n"}


@pytest.mark.parametrize(
    ("tree", "expected"),
    [
        ({}, False),
        (pci("0x10de", "0x030200"), True),
        (pci("0x10de", "0x060400"), False),
        (pci("0x8086", "0x030000"), False),
        ({"dev/nvidiactl": ""}, True),
        ({"dev/dxg": ""}, False),
        ({"usr/lib/wsl/lib/libcuda.so.1": ""}, True),
        ({"proc/device-tree/compatible": "nvidia,tegra194\0"}, True),
    ],
)
def test_hardware_is_seen_without_a_driver(files, tree, expected):
    files(tree)
    assert host.has_nvidia_hardware() is expected


@pytest.mark.parametrize(
    ("visible", "gpu", "index"),
    [
        (None, None, 0),
        (None, "2", 2),
        (None, "GPU-1abc", 1),
        ("2,1", None, 2),
        ("2, 1", "1", 1),
        ("GPU-1abc-def", None, 1),
        ("", None, None),
        ("-1,0", None, None),
    ],
)
def test_which_gpu_an_environment_gets(with_gpus, monkeypatch, visible, gpu, index):
    with_gpus(count=3)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    chosen = host.gpu_of(Environment(gpu=gpu))
    assert (chosen and chosen.index) == index


def test_a_gpu_that_is_missing_or_hidden_is_unavailable(with_gpus):
    with_gpus(count=2)
    with pytest.raises(UnavailableError, match="no GPU 2 "):
        host.gpu_of(Environment(gpu="2"))
    with pytest.raises(UnavailableError, match="no GPU GPU-0abc "):
        host.gpu_of(Environment(gpu="GPU-0abc", env={"CUDA_VISIBLE_DEVICES": "1"}))
    assert host.gpu_of(Environment(backend="onnxruntime")) is None


def test_a_jetson_is_described_without_nvml(as_jetson, files):
    as_jetson()
    files({"sys/class/devfreq/17000000.gpu/min_freq": "612000000\n"})
    (gpu,) = host.gpus()
    described = host.describe_host(gpu)
    assert (jetson.l4t_release(), gpu.compute_capability) == ("36.4.3", (8, 7))
    assert (described.gpu, described.driver) == ("NVIDIA Jetson AGX Orin", "L4T 36.4.3")
    assert described.power_mode == "MODE_30W, clocks pinned"
