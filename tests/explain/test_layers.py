"""recorded-layers.json.xz holds what real releases reported on a GPU for the models of examples/gpu."""

import json
import lzma
import random
from collections import Counter
from pathlib import Path

import pytest

from tests.matrix.harness import CASES, release, run
from trtmatrix.core.results import LAYERS, Cell, Finding, Latency
from trtmatrix.explain.layers import compare_layers
from trtmatrix.report.network import network_rows
from trtmatrix.store.runs import load_results

RECORDED = json.loads(lzma.decompress(Path(__file__).with_name("recorded-layers.json.xz").read_bytes()))


def layer(name, ms=1.0, nodes=None, kind="Conv", precision="fp16", shape=(1, 8)):
    nodes = [name] if nodes is None else nodes
    outputs = [{"name": "", "shape": shape}]
    return {"name": name, "type": kind, "precision": precision, "nodes": nodes, "ms": ms, "outputs": outputs}


def chain(count, ms=1.0):
    return [layer(f"Conv_{index}", ms) for index in range(count)]


def pair(folder, old, new, ratio, target=None):
    cells = []
    for name, layers in (("old", old), ("new", new)):
        (folder / f"{name}{target}").mkdir()
        (folder / f"{name}{target}/layers.json").write_text(json.dumps(layers))
        identity = {"model": "m", "environment": name, "precision": "fp16", "shape": "s", "target": target}
        cells.append(Cell(**identity, status="ok", folder=f"{name}{target}"))
    figures = dict.fromkeys(("median_ms", "p90_ms", "p99_ms", "end_to_end_ms", "throughput", "rounds"), 1)
    latency = Latency(**figures, ratio=ratio, interval=(ratio - 0.01, ratio + 0.01))
    findings = [Finding(kind="slower", severity="fail", message="")] if ratio > 1.05 else []
    return [cells[0], cells[1].replace(baseline="old", latency=latency, findings=findings)]


def compared(folder, old, new, ratio):
    return compare_layers(pair(folder, old, new, ratio), folder)[1]


def changes(cell):
    return [(change.change, change.nodes) for change in cell.layer_changes]


def recorded(folder, old, new):
    cells = pair(folder, RECORDED[old]["layers"], RECORDED[new]["layers"], 2)
    timed = [
        cells[1].latency.replace(**{"basis": "compute"} | RECORDED[name]["latency"]) for name in (old, new)
    ]
    return compare_layers([c.replace(latency=t) for c, t in zip(cells, timed, strict=True)], folder)[1]


@pytest.mark.parametrize(
    ("old", "new", "marked"),
    [
        ("resnet50/rtx-1.4", "resnet50/rtx-1.5", {}),
        ("earlier/encoder/rtx-1.4/tf32", "earlier/encoder/rtx-1.6/tf32", {}),
        ("encoder/rtx-1.4", "encoder/rtx-1.5", {"gone": 12, "new": 24}),
        ("encoder/trt-8.6", "encoder/rtx-1.5", {"gone": 3, "new": 66}),
        ("resnet50/trt-8.6", "resnet50/rtx-1.4", {"changed": 13, "gone": 11, "new": 9}),
    ],
)
def test_other_words_for_the_same_layer_are_no_change(old, new, marked):
    rows = network_rows(*(LAYERS.validate_python(RECORDED[name]["layers"]) for name in (new, old)))
    assert Counter(row.change for row in rows if row.change) == marked


def test_a_layer_whose_old_copy_names_no_nodes_is_not_new(tmp_path):
    cell = recorded(tmp_path, "earlier/encoder/rtx-1.4/tf32", "earlier/encoder/rtx-1.6/tf32")
    assert (cell.findings[0].nodes, cell.layer_changes) == ([], [])
    assert "No layer stands out" in cell.explanations[0].text


def test_slower_layers_that_do_not_add_up_are_named_and_not_blamed(tmp_path):
    cell = recorded(tmp_path, "earlier/resnet50/rtx-1.4/fp16", "earlier/resnet50/rtx-1.6/fp16")
    assert not cell.findings[0].nodes
    assert "none is blamed" in cell.explanations[0].text and "+46.7%" in cell.explanations[0].text


def test_a_convolution_is_paired_with_its_like_and_not_with_the_copy_before_it(tmp_path):
    cell = recorded(tmp_path, "resnet50/trt-8.6", "resnet50/rtx-1.4")
    assert changes(cell)[0] == ("slower", ["/conv1/Conv", "/act1/Relu"])
    assert not [change for change in cell.layer_changes if change.change.startswith(("new layer", "new fus"))]
    assert "/conv1/Conv" in cell.findings[0].nodes and "0.119 ms longer" in cell.explanations[0].text


def test_no_node_is_blamed_inside_a_subgraph_that_one_release_does_not_show(tmp_path):
    old, new = (RECORDED[f"encoder/{name}"]["layers"] for name in ("trt-8.6", "rtx-1.4"))
    cell = compared(tmp_path, old, new, 1.45)
    assert (changes(cell), cell.findings[0].nodes) == ([("regrouped: 3 layers became 54", [])], [])
    assert "within {ForeignNode" in cell.explanations[0].text


def test_time_that_only_moved_to_another_layer_is_not_blamed(tmp_path):
    old, new = [layer("a", 3), *chain(9)], [*chain(9), layer("b", 3, kind="Relu")]
    assert not compared(tmp_path, old, new, 1.25).findings[0].nodes


def test_the_fusions_that_the_encoder_lost_read_as_one_change(tmp_path):
    cell = recorded(tmp_path, "encoder/rtx-1.4", "encoder/rtx-1.5")
    lost = cell.layer_changes[0]
    assert lost.change == "lost fusion: 2 layers became 4, in 6 places"
    assert {f"/{block}/self_attn/Mul_1" for block in range(6)} <= {*cell.findings[0].nodes}
    assert not [node for node in lost.nodes if node.endswith(("/fp16", "Softmax"))]
    assert "_gemm_mha_v2" in cell.explanations[0].text
    assert "66 layers, and as 54 in old" in cell.explanations[0].text


def test_a_real_slowdown_is_traced_to_its_node(tmp_path, shared_cache):
    case = CASES / "fp16-gemm-slow"
    model = {"path": str(case / "model.onnx"), "inputs": str(case / "inputs.npz")}
    environments = {"good": release("1.21.1"), "bad": release("1.29.0")}
    folder = run(tmp_path, shared_cache, model, environments, gates={"latency": "5%"}).folder
    cells = load_results(folder).cells
    assert [finding.nodes for finding in cells[1].findings if finding.kind == "slower"] == [["Gemm_21"]]
    assert changes(cells[1])[0] == ("changed type: fp32 became fp16", ["Gemm_21"])


def test_each_kind_of_change_is_named_and_ranked_by_time_lost(tmp_path):
    old = [*chain(8), layer("a+b", nodes=["a", "b"]), layer("c"), layer("d")]
    new = [*chain(8), layer("a"), layer("b", 2), layer("c", 5, precision="fp32"), layer("d", 2)]
    new.append(layer("copy", 0.5, [], "Reformat", shape=(3,)))
    cell = compared(tmp_path, old, new, 18.5 / 11)
    assert changes(cell) == [
        ("changed type: fp16 became fp32", ["c"]),
        ("lost fusion: 1 layer became 2", ["b"]),
        ("slower", ["d"]),
        ("new reformat", []),
    ]
    assert cell.findings[0].nodes == ["c", "b", "d"]


def test_layers_without_nodes_meet_by_type_and_shape(tmp_path):
    old = [layer(f"old {size}", 1, [], shape=(size,)) for size in range(6)]
    new = [layer(f"new {size}", 4 if size == 2 else 1, [], shape=(size,)) for size in reversed(range(6))]
    cell = compared(tmp_path, old, new, 1.5)
    assert [(own.baseline, own.candidate) for own in cell.layer_changes] == [(["old 2"], ["new 2"])]
    assert "new 2" in cell.explanations[0].text


def test_a_profile_taken_on_a_busy_device_blames_only_the_slower_layer(tmp_path):
    noise = random.Random(0)
    new = [own | {"ms": 1.8 * noise.uniform(0.85, 1.15)} for own in chain(50)]
    new[7]["ms"] *= 11
    assert compared(tmp_path, chain(50), new, 1.2).findings[0].nodes == ["Conv_7"]


def test_a_loss_in_every_layer_is_not_taken_for_noise(tmp_path):
    assert changes(compared(tmp_path, chain(10), chain(10, 2), 2))[0][0] == "slower, in 10 places"


def test_a_cell_that_is_no_slower_shows_only_its_structure(tmp_path):
    cell = compared(tmp_path, chain(3), [layer("Conv_0", 9), *chain(3)[1:], layer("x", kind="Relu")], 1)
    assert (changes(cell), cell.explanations) == ([("new layer", ["x"])], [])


def test_untimed_layers_show_changes_and_blame_none(tmp_path):
    cell = compared(tmp_path, [layer("a", None)], [layer("a", None, precision="fp32")], 2)
    assert changes(cell) == [("changed type: fp16 became fp32", ["a"])]
    assert not cell.findings[0].nodes


def test_targets_stay_apart(tmp_path):
    cells = pair(tmp_path, chain(1), chain(1, 3), 3, "x") + pair(tmp_path, chain(1, 3), chain(1, 3), 1, "y")
    cells = compare_layers(cells, tmp_path)
    assert (cells[1].findings[0].nodes, cells[3].layer_changes) == (["Conv_0"], [])


def test_damaged_layers_leave_the_cell_as_it_was(tmp_path):
    cell = compared(tmp_path, {"not": "layers"}, chain(2), 2)
    assert (cell.layer_changes, cell.explanations) == ([], [])
