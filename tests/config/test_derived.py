import pytest

from tests.config.samples import matrix
from trtmatrix.config.derived import derived_text
from trtmatrix.config.loading import load_settings, typed_matrix
from trtmatrix.config.plan import expand, plan_cells
from trtmatrix.core.errors import InputError

TYPED = """
x-secret: &secret {TOKEN: hunter2, EMPTY: ""}
Models: {"null": m.onnx}
environments:
  24.10:
    Env: *secret
    packages: ["https://me:hunter2@example.com/a.whl"]
    build: {workspace: 1GiB, sparsity: true, disabled_optimizers: PadFusion}
    overrides: {precision: fp32, build: {sparsity: false}}
  plain: {}
gates: {latency: off}
"""
CURE = {"precision": "fp16", "keep_fp32": ["~", "a: b"], "build": {"max_aux_streams": 0, "no_tf32": True}}


def test_a_derived_matrix_means_the_same_anywhere_and_holds_no_secret(tmp_path):
    (tmp_path / "m.onnx").touch()
    (file := tmp_path / "matrix.yaml").write_text(TYPED)
    (tmp_path / "run").mkdir()
    (copy := tmp_path / "run/cured.yaml").write_text(derived_text(typed_matrix(file), file, {}))
    assert load_settings(copy).model_dump() == load_settings(file).model_dump()
    copy.write_text(derived_text(typed_matrix(copy), copy, {"24.10": [CURE]}))
    assert "hunter2" not in copy.read_text()

    loaded = load_settings(copy)
    settings = loaded.model_validate_json(loaded.model_dump_json())  # As a run stores them.
    fp32, tf32, fp16, *others = plan_cells(settings, expand(settings))
    assert [plan.environment.build.sparsity for plan in (fp32, tf32, fp16)] == [False, True, True]
    assert (fp16.model.keep_fp32, fp16.environment.build.max_aux_streams) == (("~", "a: b"), 0)
    assert fp16.environment.build.disabled_optimizers == ("Pad_Fusion",)
    assert not any(plan.model.keep_fp32 for plan in (fp32, *others))
    file.write_text(TYPED.replace("TOKEN", "OTHER"))
    with pytest.raises(InputError, match=r"cured\.yaml:\d+: The file under `derived_from` has no value"):
        load_settings(copy)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model: nothing", "There is no model `nothing`"),
        ("build: {dla_core: 0}", "for a whole environment"),
    ],
)
def test_mistakes_in_an_override(problems, text, cause):
    assert cause in problems(matrix(environment=f"overrides: [{{{text}}}]"))[0]
