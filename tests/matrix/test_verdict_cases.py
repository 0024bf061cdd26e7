"""Real releases on small models whose right verdict is known. Each case.json gives the truth."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.matrix.harness import CASES, HOST, Outcome, finish, normal, release, run, save_model, start

VERDICTS = Path(__file__).parents[1] / "verdicts"
WITHOUT_VNNI = ["valgrind", "-q", "--tool=none", "--trace-children=yes", "--trace-children-skip=*/uv"]
needs_vnni = pytest.mark.skipif("vnni" not in Path("/proc/cpuinfo").read_text(), reason="sums saturate here")

_WITHOUT_TVM = """
import sys
if "trtmatrix" in sys.orig_argv:
    from trtmatrix.runtime import references
    references._ENVIRONMENTS[references.TVM] = (references._HOST, "tvm")
"""


def model_of(folder):
    return {"path": str(folder / "model.onnx"), "inputs": str(folder / "inputs.npz")}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("empty-kv-cache", "ort-1.32.0 can replace ort-1.26.0"),
        ("int64-reducesum-hash", "Apache TVM at reducesum_hash"),
        ("token-outside-the-table", "sample 0 (counting from 0) of in.npz, at the node Gather_0"),
        pytest.param("int8-constant-branch", "new can replace old", marks=needs_vnni),
        pytest.param("qdq-conv-u8s8", "ort-1.32.0 can replace ort-1.23.2", marks=needs_vnni),
        pytest.param("quantize-dynamic-default", "ort-1.32.0 can replace ort-1.23.2", marks=needs_vnni),
    ],
)
def test_a_case_gets_its_verdict(tmp_path, shared_cache, name, words):
    matrix = str(VERDICTS / name / "matrix.yaml")
    outcome = finish(start(tmp_path, shared_cache, "run", matrix, "--out", "out"), tmp_path)
    assert outcome.code == json.loads((VERDICTS / name / "case.json").read_text())["want_exit"]
    assert words in outcome.output


@pytest.mark.skipif(not os.environ.get("TRTMATRIX_TEST_BIG"), reason="set TRTMATRIX_TEST_BIG=1")
def test_releases_that_saturate_without_vnni_both_fail(tmp_path, cache):
    """valgrind's processor has no VNNI. This takes minutes."""
    matrix = VERDICTS / "qdq-conv-u8s8-without-vnni/matrix.yaml"
    command = [*WITHOUT_VNNI, sys.executable, "-m", "trtmatrix", "run", matrix, "--out", "out"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"TRTMATRIX_CACHE": str(cache.root)})
    assert done.returncode == 1
    assert "also in the baseline" in Outcome(1, "", tmp_path / "out").findings("ort-1.32.0")["inaccurate"]


def test_a_release_that_mends_the_references_defect_is_not_blamed(tmp_path, shared_cache):
    """The baseline is the reference's own release, and as wrong."""
    model = model_of(VERDICTS / "int64-reducesum-hash")
    outcome = run(tmp_path, shared_cache, model, {"old": HOST, "new": release("1.26.0")})
    assert outcome.code == 0
    assert "fixed" in outcome.findings("new", severity="warning")
    assert outcome.cell("new")["accuracy"]["corrected_at"] == ["reducesum_hash"]


# The reference's own release sums such integers wrongly, and 1.21.1 gets this pool wrong.
LARGE, AXES = np.random.default_rng(0).integers(2**55, 2**57, (2, 8)), {"axes": np.array([1])}
POOL = "AveragePool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1, count_include_pad = 1>"


@pytest.mark.parametrize("exact", ["old", "new"])
@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_the_reference_is_overruled_at_every_node_that_it_gets_wrong(
    tmp_path, shared_cache, exact, precision
):
    text = """g (int64[2, 8] x) => (float[2, 1, 16] y) {
        a = ReduceSum(x, axes) b = Sub(x, a) c = ReduceSum(b, axes) row = Mod(c, rows)
        found = Gather(table, row) y = MatMul(found, w) }"""
    weights = AXES | {"rows": np.array(97), "table": normal(97, 16), "w": np.diag(normal(16))}
    model = save_model(tmp_path, text, weights, {"x": LARGE // 16})
    environments = {"old": HOST, "new": HOST} | {exact: release("1.26.0")}
    outcome = run(tmp_path, shared_cache, model, environments, precisions=[precision])
    assert outcome.code == (exact == "old")
    accuracy = outcome.cell(exact, precision)["accuracy"]
    assert (accuracy["outputs"][0]["passed"], len(accuracy["corrected_at"])) == (True, 2)


def in_a_branch(node, kind):
    branch = f"branch () => ({kind}[] result) {{ result = {node} }}"
    return f"If(yes)<then_branch = {branch}, else_branch = {branch}>"


@pytest.mark.parametrize("wrap", [lambda node, kind: node, in_a_branch], ids=["plain", "branches"])
def test_one_fault_of_the_baseline_does_not_vouch_for_the_reference_elsewhere(tmp_path, shared_cache, wrap):
    """Only the second batch has integers that are large enough."""
    text = f"""g (float[1, 2, 6, 6] p, int64[1, 8] x) => (float[1, 2, H, W] a, int64[1, 1] y) {{
        a = {wrap(f"{POOL}(p)", "float")} y = {wrap("ReduceSum(x, axes)", "int64")} }}"""
    inputs = {"p": normal(2, 2, 6, 6), "x": LARGE // [[2**50], [1]]}
    model = save_model(tmp_path, text, AXES | {"yes": np.array(True)}, inputs, opset=19)
    outcome = run(tmp_path, shared_cache, model, {"old": release("1.21.1"), "new": HOST})
    assert outcome.code == 1
    assert "Output 'y'" in outcome.findings("new")["inaccurate"]


def test_a_dispute_that_nothing_settles_is_undecided_and_names_the_node(tmp_path, shared_cache, monkeypatch):
    """The old release and ONNX's own implementation share this mistake, and TVM is made to fail."""
    model, environments = model_of(CASES / "avgpool-ceil-mode"), {"old": release("1.21.1"), "new": HOST}
    assert run(tmp_path, shared_cache, model, environments).code == 0
    (tmp_path / "sitecustomize.py").write_text(_WITHOUT_TVM)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    outcome = run(tmp_path, shared_cache, model, environments)
    assert (outcome.code, outcome.findings("new", severity="warning")) == (3, {})
    assert "AveragePool_20" in outcome.cell("new")["undecided"]


def test_a_first_matrix_runs_with_and_without_real_inputs(tmp_path, cache):
    model = VERDICTS / "init-with-a-kv-cache/model.onnx"
    assert finish(start(tmp_path, cache, "init", str(model)), tmp_path).code == 0
    command = ("run", "--out", "out", "--only", "cpu/fp32")
    assert finish(start(tmp_path, cache, *command), tmp_path).code == 0
    feed = {"k": normal(3, 2, 5, 8), "past_key": normal(3, 2, 7, 8), "attention_mask": normal(3, 12)}
    np.savez(tmp_path / "inputs.npz", **feed)
    matrix = tmp_path / "matrix.yaml"
    matrix.write_text(matrix.read_text().replace("# inputs:", "inputs:"))
    outcome = finish(start(tmp_path, cache, *command), tmp_path)
    assert (outcome.code, outcome.results["models"][0]["synthetic_inputs"]) == (0, False)
