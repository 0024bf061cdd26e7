"""`python -m tests.config.test_build` prints the rows of the docs' table."""

from pathlib import Path

import pytest

from tests.config.samples import matrix
from trtmatrix.config.build import Build
from trtmatrix.config.build_plan import options_for
from trtmatrix.config.methods import method_of
from trtmatrix.config.plan import expand, plan_cells
from trtmatrix.worker.build_options import OPTIONS, too_new
from trtmatrix.worker.precisions import NEWEST, of_tensorrt


def releases(option):
    since = "from {}.{}".format(*option.since) * (option.since != (8, 0))
    until = f"before {option.dropped[0]}" if option.dropped else "not RTX" * (not option.in_rtx)
    return ", ".join(filter(None, [since, until])) or "all"


def rows():
    for name, option in OPTIONS.items():
        values = ", ".join(
            f"`{key}`" + f" ({releases(value)})" * (value.since > option.since or bool(value.dropped))
            for key, value in option.values.items()
        )
        flag = option.trtexec and f"`{option.trtexec}`"
        yield f"| `{name}` | {flag} | {releases(option)} | {option.effect}{values and ': '}{values} |\n"


def test_the_settings_and_the_docs_follow_the_table():
    assert [name for name in Build.model_fields if name in OPTIONS] == list(OPTIONS)
    assert "".join(rows()) in (Path(__file__).parents[2] / "docs/tensorrt.md").read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tactic_sources: [-cudn]", "Did you mean `cudnn`"),
        ("tactic_sources: '+cudnn,-CUDNN'", "both on and off"),
        ("input_formats: 'int8:chw32'", "scales"),
        ("output_formats: {y: nhwc}", "`hwc`"),
        ("exclude_lean_runtime: true", "version_compatible"),
    ],
)
def test_mistakes(problems, text, cause):
    assert cause in problems(matrix(environment=f"build: {{{text}}}"))[0]


def test_each_cell_gets_what_its_release_has_and_the_rest_is_told(load):
    build = (
        "{tactic_sources: [-CUDNN, jit_convolutions], calibrator: minmax, extra_precisions: fp16,"
        " input_formats: FP16, layer_precisions: {a*: fp32}}"
    )

    def planned(precision, release, method, backend="tensorrt"):
        settings = load(matrix(f"precisions: {precision}", f"backend: {backend}, build: {build}"))
        (plan,) = plan_cells(settings, expand(settings))
        return options_for(plan, plan.environment.build.model_dump(mode="json"), release, method)

    options, notes = planned("int8", (8, 6), "flags")
    assert (len(options), options["input_formats"], notes) == (5, {"*": "fp16:chw"}, [])
    assert too_new(options, (8, 4)) == "tactic_sources: jit_convolutions needs TensorRT 8.5 or later"
    assert planned("fp32", (10, 3), "flags")[0]["input_formats"] == {}
    options, notes = planned("fp16", (11, 0), "graph")
    assert options["tactic_sources"] == ["+jit_convolutions"]
    assert notes == ["Built without `build.tactic_sources: -cudnn`: TensorRT 11 dropped it."]
    assert len(planned("int8", NEWEST, "graph", "tensorrt-rtx")[1]) == 4
    options, notes = planned("fp32", (1, 32), "graph", "onnxruntime")
    assert (options, len(notes)) == ({}, 2)


def test_newer_types_are_built_from_the_graph(load):
    settings = load(matrix("precisions: [fp16, fp8]"))
    for plan in plan_cells(settings, expand(settings)):
        assert method_of(plan, of_tensorrt((9, 0), (10, 3), False), "", "", {"fp8"}) == "graph"


@pytest.mark.parametrize(
    ("files", "cause"),
    [("{n: {fp16: m.onnx}}", "no model `n`"), ("{m: {int8: m.onnx}}", "no int8 cell")],
)
def test_a_file_that_no_cell_would_use(problems, files, cause):
    assert cause in problems(matrix(environment=f"files: {files}"))[0]


if __name__ == "__main__":
    print(*rows(), sep="", end="")
