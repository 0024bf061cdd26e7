"""One table of ordinary hosts: what `init` writes there, and what becomes of the shipped matrix.yaml."""

import platform
import re
from pathlib import Path
from typing import NamedTuple

import pytest
import typer

from tests.hosts import DLA_COMPILER
from tests.matrix.harness import CASES, save_model
from trtmatrix.cli import doctor, init, plan
from trtmatrix.config.loading import load_settings
from trtmatrix.launch import catalogue, upgrade, wheels
from trtmatrix.launch.installer import run_uv

pytestmark = pytest.mark.usefixtures("files")

SHIPPED = Path(__file__).parents[2] / "matrix.yaml"
GPUS = {
    "T4": ("Tesla T4", (7, 5)),
    "V100": ("Tesla V100-SXM2-16GB", (7, 0)),
    "A100": ("NVIDIA A100-SXM4-40GB", (8, 0)),
    "3090": ("NVIDIA GeForce RTX 3090", (8, 6)),
    "4090": ("NVIDIA GeForce RTX 4090", (8, 9)),
    "5090": ("NVIDIA GeForce RTX 5090", (12, 0)),
}


class Host(NamedTuple):
    gpu: str
    driver: str
    """Or an Orin's L4T."""
    shipped: str
    """The releases of trt-8, trt-10.8, trt-10, trt-11 and tf-trt. `-` is skipped."""
    images: str
    """What `init` compares."""
    wheels: str = ""
    """The same, where containers get no GPU."""


def rows(gpus, drivers, *outcome):
    return [Host(gpu, driver, *outcome) for gpu in gpus.split() for driver in drivers.split()]


OLD, NEW = "535 550 570", "580 620"
HOSTS = [
    # A data-centre GPU may have forward compatibility, so 11 is tried.
    *rows("T4 A100", OLD, "8.6 10.8 10.11 11.4 8.6", "8.6 10.11", "cu12==10.16 cu12==11.4"),
    *rows("3090 4090", OLD, "8.6 10.8 10.11 - 8.6", "8.6 10.11", "cu12==10.16 cu12==11.4"),
    *rows("T4 A100 3090 4090", NEW, "8.6 10.8 10.16 11.4 8.6", "10.16 11.4", "cu13==10.16 cu13==11.4"),
    *rows("V100", "535 550 570 580", "8.6 - 10.4 - 8.6", "8.6 10.4", "cu12==10.3 cu12==10.4"),
    *rows("5090", "570 575", "- 10.8 10.11 - -", "10.9 10.11", "cu12==10.16 cu12==11.4"),
    *rows("5090", NEW, "- 10.8 10.16 11.4 -", "10.16 11.4", "cu13==10.16 cu13==11.4"),
    *rows("Orin", "35.3.1 35.6.0", "8.5 - - - 8.5", "8.5"),
    *rows("Orin", "36.3.0 36.4.3 36.5.0", "8.6 - 10.11 - 8.6", "8.6 10.11"),
    *rows("Orin", "39.2.0", "- - 10.16 - -", "10.16"),
]


@pytest.fixture(params=HOSTS, ids=lambda host: f"{host.gpu}-{host.driver}")
def host(request, with_gpus, as_jetson, with_docker, tmp_path, monkeypatch):
    row = request.param
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(upgrade, "_installed", lambda: None)
    monkeypatch.setattr(platform, "machine", lambda: "aarch64" if row.gpu == "Orin" else "x86_64")
    with_docker()
    if row.gpu == "Orin":
        as_jetson(*row.driver.split(".", 1))
    else:
        with_gpus(GPUS[row.gpu][0], f"{row.driver}.54.03", GPUS[row.gpu][1])
    return row


def exit_code(file):
    try:
        doctor.command(file)
    except typer.Exit as error:
        return error.exit_code
    return 0


def planned(file, capsys):
    capsys.readouterr()
    plan.command(file)
    return capsys.readouterr().out


def started(out):
    init.command(str(CASES / "avgpool-ceil-mode/model.onnx"), out=Path(out))
    return load_settings(Path(out)).environments.values()


def test_the_shipped_matrix_compares_what_the_host_can_run(host, with_docker, capsys):
    text = planned(SHIPPED, capsys)
    found = re.findall(r"^  (trt-\S+|tf-trt) +\w+ +(\S+|TensorRT \S+)  +(.*?) *(runs|skipped)$", text, re.M)
    running = [(name, role) for name, _, role, state in found if state == "runs"]
    releases = [
        catalogue.minor_release(catalogue.entries()[image].tensorrt) if state == "runs" else "-"
        for _, image, _, state in found
    ]
    assert " ".join(releases) == host.shipped
    assert [role for _, role in running] == ["baseline", *[f"against {running[0][0]}"] * (len(running) - 1)]
    assert text.count("    reason: ") == releases.count("-")
    assert text.count("\n  image ") == len(running)
    assert "cannot pass" not in text
    assert exit_code(SHIPPED) == 0

    with_docker(toolkit=False)
    assert exit_code(SHIPPED) == 3


def test_init_writes_what_exists_and_runs(host, with_docker, capsys):
    assert " ".join(each.tensorrt for each in started("images.yaml")) == host.images
    assert exit_code(Path("images.yaml")) == exit_code(None) == 0
    if host.wheels:
        with_docker(toolkit=False)
        packages = [package for each in started("wheels.yaml") for package in each.packages]
        assert packages == [f"tensorrt-{wheel}.*" for wheel in host.wheels.split()]
        assert exit_code(Path("wheels.yaml")) == 0
        assert "warning" not in planned(Path("wheels.yaml"), capsys)


@pytest.fixture
def matrix(tmp_path):
    def write(environments, precisions="fp32"):
        file = tmp_path / "matrix.yaml"
        file.write_text(
            f"models: {{m: 'hf://a/b/m.onnx'}}\nprecisions: {precisions}\nenvironments: {environments}"
        )
        return file

    return write


def test_a_lack_is_reported_even_if_every_release_would_be_skipped(with_gpus, with_docker, matrix):
    with_gpus(capability=(7, 0))
    file = matrix("{new: {tensorrt: '11', optional: true}}")
    for toolkit, code in ((True, 0), (False, 3)):
        with_docker(toolkit)
        assert exit_code(file) == code


@pytest.mark.parametrize("environment", ["{tensorrt: '11'}", "{tensorrt: '9', optional: true}"])
def test_what_is_not_optional_or_does_not_exist_is_not_skipped(as_jetson, with_docker, matrix, environment):
    as_jetson()
    with_docker()
    assert exit_code(matrix(f"{{new: {environment}}}")) == 3


@pytest.mark.parametrize(("l4t", "code"), [(35, 0), (36, 3), (39, 0)])
def test_jetpack_6_needs_its_dla_compiler(as_jetson, with_docker, files, capsys, l4t, code):
    as_jetson(l4t)
    with_docker()
    files({DLA_COMPILER: ""})
    assert exit_code(SHIPPED) == code
    assert ("apt install nvidia-l4t-dla-compiler" in planned(SHIPPED, capsys)) == bool(code)


@pytest.mark.parametrize(
    ("gpu", "environment", "states"),
    [
        ("T4", "{tensorrt: '10'}", "r u r u r u"),
        ("A100", "{tensorrt: '8.6'}", "r r r u r u"),
        ("A100", "{packages: 'tensorrt-cu12==10.3.0'}", "r r r r r u"),
        ("A100", "{tensorrt: '11', method: flags}", "r r u u u u"),
        ("A100", "{tensorrt: '8.4', build: {optimization_level: 5}}", "u u u u u u"),
        ("A100", "{image: local/any}", "r r r m r u"),
        ("A100", "{backend: onnxruntime, provider: cuda}", "r r r r u u"),
        ("A100", "{backend: tftrt, tensorrt: '8'}", "u u u u u u"),
    ],
)
def test_plan_foretells_unsupported_cells(with_gpus, with_docker, matrix, capsys, gpu, environment, states):
    with_gpus(capability=GPUS[gpu][1])
    with_docker()
    text = planned(matrix(f"{{e: {environment}}}", "fp32 tf32 fp16 bf16 int8 fp8"), capsys)
    assert " ".join(re.findall(r"^  m/e/\S+ +(\w)", text, re.M)) == states


def test_plan_sees_that_a_model_is_in_fp8_already(with_gpus, with_docker, matrix, capsys):
    with_gpus(capability=(8, 9))
    with_docker()
    file = matrix("{e: {tensorrt: '10.13'}}", "fp8")
    text = "g (float[4] x) => (float[4] y) { q = Cast<to = 17>(x)  y = Cast<to = 1>(q) }"
    file.write_text(
        file.read_text().replace("hf://a/b/m.onnx", save_model(file.parent, text, opset=19)["path"])
    )
    assert re.search(r"m/e/fp8\S* +runs", planned(file, capsys))


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the wheels are offered on x86-64")
def test_every_wheel_that_init_can_write_is_published():
    bare = ("pip", "compile", "-", "--no-deps", "--no-header", "--no-annotate", "--python-version=3.11")
    for wheel in wheels.offered():
        bindings = wheel.image.replace("==", "-bindings==")  # The package itself is only a pointer to these.
        assert f"=={wheel.tensorrt}." in run_uv(f"find {bindings}", *bare, stdin=[bindings])
