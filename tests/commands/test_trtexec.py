import onnx
import pytest

from tests.disks import small_disk
from tests.worker.trt import models
from trtmatrix.cli.init import command
from trtmatrix.config.loading import load_settings
from trtmatrix.core.errors import InputError
from trtmatrix.worker.backends.trt.builder.trtexec_line import trtexec_line
from trtmatrix.worker.backends.trt.release import Release


@pytest.fixture
def init(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(models.dense(rows="n"), "model.onnx")

    def init(line):
        (out := tmp_path / "matrix.yaml").unlink(missing_ok=True)
        command(trtexec=line)
        settings = load_settings(out)
        return settings.models["model"], next(iter(settings.environments.values())).build, settings.precisions

    return init


def test_a_pasted_line_goes_both_ways(init, capsys, tmp_path):
    model, build, precisions = init(
        '# trtexec --old\r\ndocker run --rm image "${TRTEXEC}" --onnx="model.onnx" --int8 --fp16 \\ \r\n'
        " --profile=0 --minShapes=\"'x':1x256\" --optShapes=x:8x256 --profile=1 --maxShapes=*:64x256 --vc\\\n"
        " --workspace=512 --tacticSources=-CUDNN,+cublasLt --preview=+profileSharing0806 --sparsity=enable"
        " --precisionConstraints=obey --layerPrecisions=a:b*:fp32 --hardwareCompatibilityLevel=ampere+"
        " --maxAuxStreams=0 --stripWeights --useCudaGraph 2>&1 | tee --append log\necho done"
    )
    assert (precisions, build.extra_precisions, build.workspace) == (("int8",), ("fp16",), 512 << 20)
    assert (build.tactic_sources, build.max_aux_streams) == (("-cudnn", "+cublas_lt"), 0)
    profiles = [{"x": [each["x"].min, each["x"].opt, each["x"].max]} for each in model.profiles]
    assert profiles == [{"x": [(1, 256), (8, 256), (8, 256)]}, {"x": [(64, 256)] * 3}]
    assert [line for line in capsys.readouterr().err.splitlines() if "NOT" in line][-1].count(
        "--stripWeights"
    )
    options = build.model_dump() | {"typing": "weak"}
    line = trtexec_line(Release(False, (8, 6)), options, ["INT8", "FP16", "TF32"], profiles, tmp_path)
    assert init(line) == (model, build, precisions)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--optShapes=z:1x256", "inputs are x"),
        ("--shapes=x:3", "model takes"),
        ("$UNSET", "variable"),
        ("--optShapes=x:Nx256", "`n` must be"),
        ("--optShapes=x:-1x256", "`-1` must be"),
    ],
)
def test_mistakes(init, flags, cause):
    with pytest.raises(InputError, match=cause):
        init(f"trtexec --onnx=model.onnx {flags}")


def test_a_full_disk_leaves_no_matrix_in_the_way(init, tmp_path):
    (full := tmp_path / "full").mkdir()
    with small_disk(full, "4k"):
        (full / "other").write_bytes(bytes(4096))
        with pytest.raises(InputError, match="No space"):
            command("model.onnx", out=full / "matrix.yaml")
        assert [file.name for file in full.iterdir()] == ["other"]


def test_an_unknown_flag_is_named_without_its_value(init, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    init("trtexec --onnx=model.onnx --licence=$TOKEN")
    written = (tmp_path / "matrix.yaml").read_text()
    assert "--licence is NOT" in written and "hunter2" not in written
