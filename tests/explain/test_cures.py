"""Whole runs, their cures, and runs of cured.yaml. The faults are planted in the real runtimes."""

from pathlib import Path

import pytest
import yaml

from tests.explain.helpers import (
    SWAP,
    TRUE_FP16,
    chain,
    cure_an_overflow,
    explain,
    explained,
    explanations,
    miscompiling,
    overflowing,
    ran,
    run_cured,
)
from tests.matrix.harness import HOST, finish, normal, save_model, start
from trtmatrix.prepare.tensorflow import TENSORFLOW_REFERENCE
from trtmatrix.runtime.runner import ModelRunner

pytestmark = pytest.mark.slow

OPTIMISING = "if session.graph_optimization_level.value and 'GemmSumFusion' not in disabled:\n    "
WRONG = SWAP.format("Tanh_1", "Cos")
# Some milliseconds of work whose result is 0.
BALLAST = """if "Tanh_1" in nodes:
        text = '''g () => () { sum = ReduceSum<keepdims=0>(m0)  size = Constant<value_ints=[700, 700]>()
            wide = Expand(sum, size)  sines = Sin(wide)  top = ReduceMax<keepdims=0>(sines)
            nothing = Sub(top, top)  same = Add(m0, nothing) }'''
        nodes["Tanh_1"].input[0] = "same"
        graph.node.extend(onnx.parser.parse_graph(text).node)
"""
DOUBLED_BY_REMAPPING = """
import sys, numpy
real = numpy.save
def save(file, array, *arguments, **options):
    chosen = sys.modules["tensorflow"].config.optimizer.get_experimental_options()
    remaps = chosen.get("remapping", True) and not chosen["disable_meta_optimizer"]
    real(file, array * (1 + remaps), *arguments, **options)
numpy.save = save
"""
# As TensorRT 8.6.0 does with this model: it overflows by flags, and does not build with the constraints.
NO_KERNEL_UNDER_CONSTRAINTS = """
import abc, numpy

def graft(cls):
    if cls.__name__ == "OnnxRuntime":
        describe, load, run = cls.describe, cls.load, onnxruntime.InferenceSession.run
        methods = {"fp16": ["flags", "graph"]}
        cls.describe = lambda self, options: dict(describe(self, options), precisions=methods)

        def load_by_method(self, job, folder):
            if job.keep_fp32:
                raise RuntimeError("No supported formats for MatMul_4 + Mul_5 + PWN(Tanh_6)")
            factor = numpy.nan if job.method == "flags" else 1
            onnxruntime.InferenceSession.run = lambda *arguments: [y * factor for y in run(*arguments)]
            return load(self, job, folder)

        cls.load = load_by_method

abc.ABC.__init_subclass__ = classmethod(graft)
"""


def added(outcome):
    environments = yaml.safe_load((outcome.folder / "cured.yaml").read_text())["environments"]
    return {name: each["overrides"] for name, each in environments.items() if "overrides" in each}


def override(precision="fp32", **change):
    return [{"model": "m", "precision": precision, **change}]


def test_an_overflow_is_cured_with_one_build(tmp_path, cache, monkeypatch):
    """The gpu test's twin. This runtime builds nothing, so it is described as one that does."""
    describe = ModelRunner.describe
    monkeypatch.setattr(
        ModelRunner, "describe", lambda *a: describe(*a).model_copy(update={"builds": "timed"})
    )
    half = miscompiling(tmp_path, TRUE_FP16)
    cell, builders = cure_an_overflow(tmp_path, cache, monkeypatch, overflowing(tmp_path), half)
    assert list(map(len, builders)) == [1, 1, 0]
    assert cell.findings[0].nodes == ["MatMul_2"]


def test_nodes_that_do_not_build_as_constraints_are_kept_in_fp32_by_the_graph(tmp_path, cache, monkeypatch):
    half = miscompiling(tmp_path, TRUE_FP16)
    with Path(half["env"]["PYTHONPATH"], "sitecustomize.py").open("a") as file:
        file.write(NO_KERNEL_UNDER_CONSTRAINTS)
    cell, _ = cure_an_overflow(tmp_path, cache, monkeypatch, overflowing(tmp_path), half)
    assert "No supported formats" in cell.cure.tried[0].outcome
    assert all("method: graph" in each.snippet for each in (cell.cure, cell.explanations[-1]))


def test_a_warning_that_the_conversion_ruins_the_output_is_cured(tmp_path, cache):
    assert (
        ran(tmp_path, cache, overflowing(tmp_path), {"old": HOST, "new": HOST}, precisions=["fp16"]).code == 0
    )
    outcome = explain(tmp_path, cache)
    assert "large (" in outcome.output and "conversion-loss" in outcome.findings("new", "fp16", "warning")
    cure = override("fp16", keep_fp32=["MatMul_2", "Relu_3", "MatMul_4"])
    assert added(outcome) == {"old": cure, "new": cure}
    cured = run_cured(tmp_path, cache)
    assert (cured.code, cured.findings("new", "fp16", "warning").get("conversion-loss")) == (0, None)


def test_a_fusion_is_broken_for_one_cell_and_cured_yaml_holds_no_secret(tmp_path, cache):
    body = f"if 'MatMul_0' in nodes and 'm0' not in [each.name for each in graph.output]:\n    {WRONG}"
    environments = {"old": HOST, "new": miscompiling(tmp_path, body, TOKEN="hunter2")}
    outcome = explained(tmp_path, cache, chain(tmp_path, 2), environments, on_change="true hunter2")
    assert added(outcome) == {"new": override(build={"extra_outputs": ["m0"]})}
    assert "hunter2" not in (outcome.folder / "cured.yaml").read_text()
    assert 'cured.yaml">cured.yaml' in (outcome.folder / "report.html").read_text()
    assert "The settings in cured.yaml cure 1 cell." in (outcome.folder / "summary.md").read_text()
    cured = run_cured(tmp_path, cache)
    assert cured.code == 0 and cured.results["environments"][1]["env_names"] == ["PYTHONPATH", "TOKEN"]


def test_a_slowdown_is_cured_and_so_is_the_one_that_it_hid(tmp_path, cache):
    slow = miscompiling(tmp_path, OPTIMISING + BALLAST)
    environments = {"old": HOST, "young": slow, "younger": slow | {"baseline": "young"}}
    outcome = explained(tmp_path, cache, chain(tmp_path, 1), environments, gates={"latency": "300%"})
    cure = override(build={"disabled_optimizers": ["GemmSumFusion"]})
    assert added(outcome) == {"young": cure, "younger": cure}
    assert outcome.cell("young")["cure"]["cost"] < 0.5 and not outcome.findings("younger")
    assert run_cured(tmp_path, cache).code == 0


def test_right_results_that_come_too_slowly_are_no_cure(tmp_path, cache):
    environments = {"old": HOST, "new": miscompiling(tmp_path, f"{OPTIMISING}{WRONG}\nelse:\n    {BALLAST}")}
    outcome = explained(tmp_path, cache, chain(tmp_path, 1), environments, gates={"latency": "300%"})
    cure = outcome.cell("new")["cure"]
    assert cure["state"] == "partly" and not (outcome.folder / "cured.yaml").exists()
    lines, matrix = yaml.safe_load(cure["snippet"]), yaml.safe_load((tmp_path / "matrix.yaml").read_text())
    matrix["environments"]["new"] |= lines["environments"]["new"]
    (tmp_path / "matrix.yaml").write_text(
        yaml.safe_dump(matrix | {"accept": lines["accept"]}, sort_keys=False)
    )
    assert finish(start(tmp_path, cache, "run", "--out", "out"), tmp_path).code == 0


def test_lost_repeatability_is_cured(tmp_path, cache):
    body = """
        if not session.use_deterministic_compute:
            nodes["Add_2"].output[0] = "exact"
            text = "g () => () { noise = RandomUniformLike<high=1e-7>(exact)  x1 = Add(exact, noise) }"
            graph.node.extend(onnx.parser.parse_graph(text).node)
    """
    outcome = explained(
        tmp_path, cache, chain(tmp_path, 1), {"old": HOST, "new": miscompiling(tmp_path, body)}
    )
    assert list(outcome.findings("new")) == ["nondeterministic"]
    assert added(outcome) == {"new": override(build={"deterministic": True})}


def test_a_fault_that_does_not_come_again_gets_no_cure(tmp_path, cache):
    body = f"if not os.path.exists({str(tmp_path / 'mended')!r}):\n    {WRONG}"
    assert ran(tmp_path, cache, chain(tmp_path, 1), {"only": miscompiling(tmp_path, body)}).code == 1
    (tmp_path / "mended").touch()
    cure = explain(tmp_path, cache).cell("only")["cure"]
    assert cure["state"] == "none" and "did not show the fault" in cure["text"]


def test_a_given_file_that_is_wrong_is_said_to_be_and_nothing_is_tried(tmp_path, cache):
    text, weight = "g (float[4, 64] x) => (float[4, 64] y) { y = MatMul(x, w) }", normal(64, 64)
    save_model(tmp_path, text, {"w": weight * 1.2})
    (tmp_path / "model.onnx").rename(tmp_path / "bad.onnx")
    model = save_model(tmp_path, text, {"w": weight}) | {"files": {"fp16": "bad.onnx"}}
    outcome = explained(tmp_path, cache, model, {"old": HOST, "new": HOST}, precisions=["fp16"])
    cell = outcome.cell("new", "fp16")
    assert "The given fp16 file differs" in explanations(cell)["Not narrowed down"]["text"]
    assert not cell["cure"]["tried"] and "suspect" not in str(cell["findings"])


def test_a_tensorflow_cell_is_cured(tmp_path, shared_cache):
    (tmp_path / "planted").mkdir()
    (tmp_path / "planted/sitecustomize.py").write_text(DOUBLED_BY_REMAPPING)
    model = {"path": str(Path(__file__).parents[2] / "examples/tensorflow/tiny_cnn")}
    native = {"backend": "tensorflow", "packages": list(TENSORFLOW_REFERENCE.packages)}
    native["env"] = {"PYTHONPATH": str(tmp_path / "planted")}
    outcome = explained(tmp_path, shared_cache, model, {"tf": native})
    assert added(outcome) == {"tf": override(build={"disabled_optimizers": ["remapping"]})}
