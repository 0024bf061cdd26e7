import subprocess
import sys
from pathlib import Path

import onnx
import pytest
import typer
from onnx import helper

from trtmatrix.cli import doctor, init, plan
from trtmatrix.config.loading import load_settings
from trtmatrix.core.errors import InputError
from trtmatrix.launch import survey, upgrade

pytestmark = pytest.mark.usefixtures("files")

MATRIX = """\
models: {"[red]m": "hf://org/repo/m.onnx"}
environments:
  trt: {tensorrt: "10.3", optional: true}
  cpu: {backend: onnxruntime, packages: onnxruntime==1.21.1}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return tmp_path


@pytest.fixture
def matrix(folder):
    (folder / "given.yaml").write_text(MATRIX)
    return folder / "given.yaml"


@pytest.fixture
def no_docker(folder, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{folder}/absent.sock")


@pytest.fixture
def nothing_installed(monkeypatch):
    monkeypatch.setattr(upgrade, "distributions", lambda path: [])


def model(name="m.onnx", shape=(2, 3), input_name="x"):
    x, y = (helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, shape) for n in (input_name, "y"))
    graph = helper.make_graph([helper.make_node("Relu", [input_name], ["y"])], "g", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), name)
    return name


def started(*arguments):
    init.command(model(*arguments))
    return load_settings(Path("matrix.yaml"))


def test_plan_downloads_nothing_for_a_skipped_environment(matrix, capsys):
    plan.command(matrix)
    text = capsys.readouterr().out
    assert "6 cells: 2 to run, 3 skipped (no NVIDIA hardware), 1 unsupported." in text
    assert "[red]m/cpu/fp16/default" in text
    assert text.partition("Downloads\n")[2].partition("\n\n")[0].splitlines() == [
        "  model hf://org/repo/m.onnx, unless cached",
        "  packages onnxruntime==1.21.1, unless cached",
    ]


def test_plan_loads_no_heavy_library(matrix):
    script = (
        "import sys, pathlib, trtmatrix.cli.plan as plan\n"
        f"plan.command(pathlib.Path({matrix.name!r}))\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "onnx", "onnxruntime", "pandas", "huggingface_hub"} & set(
        loaded.splitlines()[-1].split()
    )


@pytest.mark.docker
def test_plan_asks_the_engine_which_images_it_has(matrix, base_image, capsys):
    matrix.write_text(
        MATRIX
        + "".join(f"  {n}: {{backend: onnxruntime, image: '{n}'}}\n" for n in ("local/absent", base_image))
    )
    plan.command(matrix)
    assert [line for line in capsys.readouterr().out.splitlines() if " image " in line] == [
        "  image local/absent"
    ]


def test_doctor_is_content_with_what_is_optional(matrix, no_docker, capsys):
    doctor.command(matrix)
    text = capsys.readouterr().out
    assert "no NVIDIA GPU" in text
    assert "no Docker daemon answers" in text


def test_optional_does_not_excuse_a_missing_driver(matrix, files, no_docker, capsys):
    files({"dev/nvidia0": ""})
    with pytest.raises(typer.Exit) as raised:
        doctor.command(matrix)
    assert raised.value.exit_code == 3
    assert "problem: This host has NVIDIA hardware, but the driver does not work" in capsys.readouterr().out


def test_doctor_names_a_gpu_that_a_release_dropped(matrix, with_gpus, no_docker, capsys):
    with_gpus(name="GeForce GTX 1080", capability=(6, 1))
    with pytest.raises(typer.Exit):
        doctor.command(matrix)
    assert (
        "needs compute capability 7.0 or later, and the GeForce GTX 1080 has 6.1" in capsys.readouterr().out
    )


def test_init_without_a_gpu_leaves_something_to_run(folder):
    settings = started("mon modèle: 1.onnx", (2, 3), "a:0\n#b")
    assert settings.models["mon modèle: 1"].path == str(folder / "mon modèle: 1.onnx")
    assert str(folder) not in Path("matrix.yaml").read_text()
    assert {name: (e.on_gpu, e.optional) for name, e in settings.environments.items()} == {
        "trt-10.16": (True, True),
        "trt-11.4": (True, True),
        "cpu": (False, False),
    }


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((2, 3), {}),
        (("n", "tokens"), {"b1": (1, None), "b8": (8, None)}),
        ((1, None, "h", "w"), {}),
        ((1, "h", "w", 3), {}),
    ],
)
def test_init_fills_in_dynamic_axes(shape, expected):
    shapes = started("m.onnx", shape, "in: 0").models["m"].shapes
    assert {name: axes["in: 0"] for name, axes in shapes.items()} == expected


def test_init_compares_the_installed_release_with_the_newest_that_runs(
    folder, with_gpus, no_docker, monkeypatch
):
    with_gpus(driver="570.1")
    (folder / "tensorrt-8.6.1.dist-info").mkdir()
    (folder / "tensorrt-8.6.1.dist-info/METADATA").write_text("Name: tensorrt\nVersion: 8.6.1\n")
    monkeypatch.setenv("PYTHONPATH", str(folder))
    environments = started().environments
    assert list(environments) == ["installed-8.6", "trt-11.4"]
    assert environments["installed-8.6"].env == {"PYTHONPATH": str(folder)}
    assert environments["trt-11.4"].packages == ("tensorrt-cu12==11.4.*",)


def test_init_uses_images_where_containers_get_the_gpu(with_gpus, nothing_installed, monkeypatch):
    with_gpus(capability=(7, 0))
    monkeypatch.setattr(survey.Survey, "container_gpu_problem", lambda self: None)
    assert [(e.tensorrt, e.optional) for e in started().environments.values()] == [
        ("8.6", False),
        ("10.4", False),
    ]


def test_init_never_overwrites_and_writes_nothing_for_a_bad_model(matrix):
    with pytest.raises(InputError, match="exists"):
        init.command(model(), out=matrix)
    Path("bad.onnx").write_text("not a model")
    for bad in ("bad.onnx", "missing.onnx", "old.uff"):
        with pytest.raises(InputError, match=bad):
            init.command(bad)
    assert matrix.read_text() == MATRIX
    assert not Path("matrix.yaml").exists()
