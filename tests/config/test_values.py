import unicodedata

import pytest

from tests.config.samples import FULL, matrix
from trtmatrix.config.plan import baseline_of, expand
from trtmatrix.config.settings import Function, Settings


def test_every_shorthand_means_what_it_says(load, tmp_path):
    settings = load(FULL)
    model = settings.models["encoder"]
    assert (model.path, model.inputs) == (str(tmp_path / "m.onnx"), tmp_path / "in.npz")
    assert settings.models["short"].path == model.path
    pictures = model.calibration
    assert (pictures.images, pictures.scale, pictures.mean, pictures.channels) == (
        tmp_path,
        1 / 255,
        (0.5,),
        "bgr",
    )
    assert model.shapes == {"8": {"ids": (8, 128), "mask": (8, 128)}}
    assert model.files == {"int8": "hf://org/repo/int8.onnx"}
    assert (model.tolerances["logits"].rel_l2, model.tolerances["logits"].mismatches) == (0.001, 0.01)
    assert [(m.kind, m.function, m.k) for m in model.metrics] == [
        ("cosine", None, 1),
        ("python", "score", 1),
        ("agreement", None, 5),
    ]
    ngc, wheel, cpu = (settings.environments[name] for name in ("24.10", "wheel", "cpu"))
    assert (ngc.tensorrt, ngc.optional, ngc.build.workspace) == ("10.10", True, 4 << 30)
    assert ngc.docker.memory == f"{2 << 30}b"
    assert ngc.env == wheel.env == {"LEVEL": "1.10", "FLAG": "off", "MODE": "010"}
    assert (wheel.optional, wheel.python, wheel.gpu) == (False, "3.10", "0")
    assert wheel.packages == ("tensorrt-cu12==10.16.1.11",)
    assert (cpu.gates.latency, settings.gates.latency) == (None, 0.075)
    assert (settings.baseline, settings.precisions, settings.accept[0].shape) == (
        "24.10",
        ("fp16", "fp32"),
        "8",
    )
    assert (settings.budgets.timing, settings.budgets.explain, settings.keep.cache) == (90, 0, 50 * 10**9)
    assert settings.on_change == ("notify", "--title", "new verdict")


def test_a_share_of_one_or_more_is_typed_as_a_percentage_and_stored_as_a_number(load):
    settings = load(matrix("tolerances: {y: {rel_l2: 200%, mismatches: 100%}}"))
    assert settings.models["m"].tolerances["y"].rel_l2 == 2
    assert Settings.model_validate_json(settings.model_dump_json()) == settings


def test_stored_settings_open_unchanged_after_their_files_are_gone(load, tmp_path):
    settings = load(FULL)
    (tmp_path / "m.onnx").unlink()
    assert Settings.model_validate_json(settings.model_dump_json()) == settings


@pytest.mark.parametrize(
    "saved",
    [
        FULL.encode("utf-8-sig"),
        FULL.encode("utf-16"),
        FULL.replace("\n", "\r\n").encode("utf-8-sig"),
        FULL.replace("\n", " \t\n"),
        FULL.replace(" ", "\N{NO-BREAK SPACE}"),
        f"---\n{FULL}---\n",
        FULL.replace("models:", "Models:").replace("path:", "PATH:").replace("on_change", "on-change"),
        FULL.replace("onnxruntime", "ONNXRuntime").replace("latency: off", "latency: OFF"),
        FULL.replace("[FP16, fp32]", "fp16, FP32, fp16").replace("7.5%", "7.5 %"),
    ],
    ids=["bom", "utf-16", "crlf", "trailing", "nbsp", "markers", "key-case", "value-case", "loose"],
)
def test_a_file_as_people_save_it_reads_the_same(load, saved):
    assert load(saved) == load(FULL)


@pytest.mark.parametrize("name", ["off", "no", "on", "null", "10.10", "1e3", "010", "12:30", "2027-01-02"])
def test_names_stay_as_typed(load, name):
    settings = load(f"models:\n  {name}: m.onnx\nenvironments:\n  {name}: {{}}\n")
    assert list(settings.models) == list(settings.environments) == [name]


def test_an_empty_key_keeps_its_default(load):
    assert load(matrix(top="accept:\ngates:\n  latency:")) == load(matrix())


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize("separator", ["/", "\\"])
def test_paths_from_other_systems(load, tmp_path, form, separator):
    file = tmp_path / "mes données" / "été.npz"
    file.parent.mkdir()
    file.touch()
    typed = unicodedata.normalize(form, f"mes données{separator}été.npz")
    assert load(matrix(f"inputs: {typed}")).models["m"].inputs == file


def test_paths_are_relative_to_the_file_and_keep_their_links(load, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir("/")
    (tmp_path / "venv").mkdir()
    (tmp_path / "venv/python").symlink_to("/usr/bin/python3")
    (tmp_path / "own.so").touch()
    settings = load(
        matrix(
            "inputs: 'code.py:make', expected: ~/in.npz",
            "python: venv/python, build: {plugins: [own.so, libinside.so]}",
            "  d: {image: a, docker: {volumes: 'lib:/opt/lib:ro'}}\non_change: [./hook, a b]",
        )
    )
    assert settings.models["m"].inputs == Function(python=tmp_path / "code.py", function="make")
    assert settings.models["m"].expected == tmp_path / "in.npz"
    assert settings.environments["e"].python == f"{tmp_path}/venv/python"
    assert settings.environments["e"].build.plugins == (f"{tmp_path}/own.so", "libinside.so")
    assert settings.environments["d"].docker.volumes == (f"{tmp_path}/lib:/opt/lib:ro",)
    assert settings.on_change == (f"{tmp_path}/hook", "a b")


@pytest.mark.parametrize(
    ("typed", "seconds"), [("45", 45), ("500ms", 0.5), ("2 minutes", 120), ("1.5h", 5400)]
)
def test_durations(load, typed, seconds):
    assert load(matrix(top=f"budgets: {{step: {typed}}}")).budgets.step == seconds


def test_the_first_environment_may_name_a_later_one_as_its_baseline(load):
    settings = load(matrix(environment="baseline: old", top="  old: {}\n  cpu: {backend: onnxruntime}"))
    assert [baseline_of(settings, name) for name in ("e", "old", "cpu")] == ["old", None, None]
    assert [str(cell) for cell in expand(settings, "e/fp16")] == ["m/e/fp16/default", "m/old/fp16/default"]
