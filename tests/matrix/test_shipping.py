import shutil

import numpy as np
import onnx
import pytest

from tests.matrix.harness import HOST, finish, normal, planted, run, save_model, small_network, start


def test_a_fault_at_the_end_of_a_second_profile(tmp_path, cache):
    model = small_network(tmp_path)
    ends = (1, 4, 8), (16, 16, 40)
    model["profile"] = [{"x": {"min": [a, 64], "opt": [b, 64], "max": [c, 64]}} for a, b, c in ends]
    sides = {"old": HOST, "new": planted(tmp_path, "outputs[0][32:] = 0")}
    outcome = run(tmp_path, cache, model, sides)
    assert "largest shape (x 40x64)" in outcome.findings("new")["inaccurate"]
    assert {"name": "profile", "state": "made", "reason": None, "count": 4} in outcome.cell("old")["checks"]


def test_an_environments_graph_is_run_and_exported_as_it_was(tmp_path, cache):
    model, other = small_network(tmp_path), onnx.load(tmp_path / "model.onnx")
    other.graph.node[1].op_type = "Relu"
    onnx.save(other, tmp_path / "other.onnx")
    sides = {"old": HOST, "new": HOST | {"files": {"m": {"fp32": "other.onnx"}}, "build": {"sparsity": True}}}
    outcome = run(tmp_path, cache, model, sides)
    assert "inaccurate" in outcome.findings("new")
    assert "sparsity" in outcome.findings("new", severity="warning")["setting-ignored"]

    def export(cell, to):
        return finish(start(tmp_path, cache, "export", "out", cell, "--to", to), tmp_path)

    shutil.copy(tmp_path / "model.onnx", tmp_path / "other.onnx")
    assert (export("new", "a").code, (tmp_path / "a").stat().st_mode & 0o077) == (0, 0)
    assert onnx.load(tmp_path / "a/model.onnx").graph.node[1].op_type == "Relu"
    assert "in use" in export("old", "a").output
    assert "matches 2 cells" in export("fp32", "b").output
    shutil.copy(tmp_path / "model.onnx", cache.root / outcome.cell("new")["tested"]["model.onnx"][0])
    assert (export("new", "b").code, list(tmp_path.glob("b/*"))) == (2, [])


def with_batch(folder, rows, tied=False):
    """The small network for one batch size: declared so, or else tied to it by a Reshape."""
    other = onnx.load(folder / "model.onnx")
    if tied:
        other.graph.initializer.append(
            onnx.helper.make_tensor("size", onnx.TensorProto.INT64, [2], [rows, 64])
        )
        other.graph.node.insert(0, onnx.helper.make_node("Reshape", ["x", "size"], ["fixed"]))
        other.graph.node[1].input[0] = "fixed"
    else:
        other.graph.input[0].type.tensor_type.shape.dim[0].dim_value = rows
    onnx.save(other, folder / "other.onnx")
    return {"fp32": "other.onnx"}


@pytest.mark.parametrize("tied", [False, True])
def test_a_given_graph_with_a_fixed_batch_is_not_fed_one_row(tmp_path, cache, tied):
    model = small_network(tmp_path, rows=4)
    sides = {"old": HOST, "new": HOST | {"files": {"m": with_batch(tmp_path, 4, tied)}}}
    outcome = run(tmp_path, cache, model, sides)
    assert (outcome.code, outcome.cell("old")["determinism"]["row-alone"]["runs"] > 0) == (0, True)


def test_shapes_that_a_given_graph_rejects_are_bad_input(tmp_path, cache):
    model = small_network(tmp_path, rows=4)
    files = with_batch(tmp_path, 1)
    outcome = run(tmp_path, cache, model, {"old": HOST | {"files": {"m": files}}, "new": HOST})
    assert outcome.code == 2
    assert "old.files.m.fp32: its input 'x' is (1, 64), but a batch has (4, 64)" in outcome.output

    profile = {"x": {"min": [1, 64], "opt": [4, 64], "max": [4, 64]}}
    outcome = run(
        tmp_path, cache, model | {"files": with_batch(tmp_path, 4), "profile": profile}, {"a": HOST}
    )
    assert outcome.code == 2
    assert "models.m.files.fp32: its input 'x' is (4, 64), but `profile` reaches (1, 64)" in outcome.output


def test_an_unknown_extra_output_is_refused_before_the_run_starts(tmp_path, cache):
    outcome = run(tmp_path, cache, small_network(tmp_path), {"a": HOST | {"build": {"extra_outputs": "zz"}}})
    assert (outcome.code, outcome.folder.exists()) == (2, False)
    assert "no inner tensor 'zz'" in outcome.output


def test_data_that_the_model_rejects_is_named_in_the_summary(tmp_path, cache):
    text = "g (int64[N] ids) => (float[N, 8] y) { y = Gather(table, ids) }"
    model = save_model(tmp_path, text, {"table": normal(4, 8)}, {"ids": np.array([1, 9])})
    outcome = run(tmp_path, cache, {"path": model["path"], "data": {"long": model["inputs"]}}, {"a": HOST})
    assert outcome.code == 2
    assert "models.m.data.long.inputs: the model rejects" in (outcome.folder / "summary.md").read_text()
