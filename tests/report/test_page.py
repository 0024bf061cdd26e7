import html
import re
import shlex
import subprocess
import sys

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from tests.report import samples
from tests.report.samples import change
from trtmatrix.cli.report import command
from trtmatrix.core.errors import InputError
from trtmatrix.core.results import Layer, LayerChange
from trtmatrix.report import charts
from trtmatrix.report.decision import decisions
from trtmatrix.report.differences import differences
from trtmatrix.report.links import file_link
from trtmatrix.report.network import network_rows
from trtmatrix.report.page import report_page
from trtmatrix.report.panels import panels
from trtmatrix.report.reasons import reasons
from trtmatrix.store.runs import save_results

FILES = {"report.html", "results.csv", "junit.xml", "summary.md", "results.json"}


def report(*arguments):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.mark.parametrize("given_as", [".", "results.json"])
def test_the_command_renders_a_stored_run(tmp_path, given_as):
    save_results(samples.failing(), tmp_path)
    report(tmp_path / given_as)
    result = report(tmp_path / given_as)
    assert result.exit_code == 0
    assert result.output.splitlines()[-1].startswith("FAIL")
    assert {path.name for path in tmp_path.iterdir()} == FILES


def test_the_command_writes_nothing_into_another_folder(tmp_path):
    assert isinstance(report(tmp_path).exception, InputError)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", sorted(FILES - {"results.json"}))
def test_the_command_keeps_a_users_file_beside_copied_results(tmp_path, name):
    save_results(samples.failing(), tmp_path)
    (tmp_path / name).write_text("mine")
    assert name in str(report(tmp_path / "results.json").exception)
    assert {path.name for path in tmp_path.iterdir()} == {name, "results.json"}
    assert (tmp_path / name).read_text() == "mine"


def test_rendering_imports_nothing_heavy(tmp_path):
    save_results(samples.failing(), tmp_path)
    script = (
        "import pathlib, sys; from trtmatrix.cli.report import command; command(pathlib.Path(sys.argv[1]));"
        "assert not {'pandas', 'numpy', 'matplotlib', 'onnx'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True).returncode == 0


def test_the_page_holds_the_evidence(tmp_path):
    results = samples.failing()
    samples.write_layers(results, tmp_path)
    page = report_page(results, tmp_path)
    for evidence in (
        "+14.2% to +15.8%",
        "keep_fp32: [/layer.7/MatMul]",
        "lost fusion",
        "2 distinct outputs in 3 runs",
        "Not measured: too little free memory",
        "top-1 agreement",
        "CUDA_MODULE_LOADING",
        "[TRT] [E] Error Code 10: no implementation for node</pre>",
        "the clock fell by 41%",
        "fp16[8×128×384]",
    ):
        assert evidence in page


def test_the_repeat_command_survives_a_shell(tmp_path):
    results = samples.passing().model_copy(update={"matrix": "-my matrix.yaml"})
    change(results.cells[0], model="it's $(x)")
    shown = re.search(r'<pre class="command">(.*?)</pre>', report_page(results, tmp_path))[1]
    expected = ["trtmatrix", "run", "./-my matrix.yaml", "--only", "it's $(x)/trt-10.3/fp32/default"]
    assert shlex.split(html.unescape(shown)) == expected


@pytest.mark.slow
def test_a_thousand_failing_cells_stay_under_ten_megabytes(tmp_path):
    results = samples.large(1000)
    changes = [LayerChange(change="slower", nodes=["n" * 60] * 9)] * 600
    for cell in results.cells:
        change(cell, findings=[samples.finding(kind, "Wrong. " * 40) for kind in ("inaccurate", "slower")])
        change(cell, log_excerpt="line\n" * 2000, layer_changes=changes)
    samples.write_layers(results.model_copy(update={"cells": results.cells[:60]}), tmp_path, count=600)
    page = report_page(results, tmp_path)
    assert len(page.encode()) < 10_000_000
    assert page.count('<pre class="command">') == 1000
    assert "only in results.json" in page


def test_a_damaged_layer_file_does_not_stop_the_report(tmp_path):
    results = samples.passing()
    samples.write_layers(results, tmp_path)
    (tmp_path / results.cells[0].folder / "layers.json").write_text("[{")
    assert report_page(results, tmp_path).count("empty or damaged") == 1


@pytest.mark.parametrize("value", [0.0, float("nan"), float("inf"), 1e-300, 1e300])
def test_extreme_figures_are_drawn(tmp_path, value):
    results = samples.failing()
    cell = results.cells[3]
    change(cell.accuracy.outputs[0], rel_l2=value)
    change(cell.latency, median_ms=value, ratio=value)
    change(cell.latency, interval=(0.0, value))
    assert not re.search(r"(nan|inf)%\"", report_page(results, tmp_path))


def test_gpu_time_is_not_ranked_against_wall_clock_time():
    results = samples.passing()
    change(results.cells[2].latency, median_ms=0.6, end_to_end_ms=0.6)
    change(results.cells[5].latency, median_ms=0.5, end_to_end_ms=0.7)
    assert panels(results)[0].fastest == (results.cells[2], 0.6, True)


def test_a_cell_that_the_host_holds_back_can_be_the_fastest():
    results = samples.passing()
    fastest = panels(results)[0].fastest.cell
    change(fastest, findings=[samples.finding("launch-bound", "").replace(severity="warning")])
    assert panels(results)[0].fastest.cell.id == fastest.id


def test_a_large_change_that_is_allowed_is_not_called_the_same(tmp_path):
    results = samples.passing()
    change(results.cells[3].latency, ratio=1.407, allowance=0.5, verdict="same")
    assert "+40.7% (within 50%)" in re.sub(r"<.*?>", "", report_page(results, tmp_path))


def test_a_reason_quotes_no_figure_that_is_within_its_limit():
    results = samples.passing()
    change(results.cells[3], findings=[samples.finding("slower", "Some calls stall.")])
    change(results.cells[9], findings=[samples.finding("inaccurate", "One column is off.")])
    shown, _ = reasons(decisions(results)[0], 1)
    assert [each.text for each in shown] == ["Some calls stall", "One column is off"]


@pytest.mark.parametrize("place", ["../secret", "empty", "missing", "x" * 300, "a\0b"])
def test_a_link_needs_something_to_open_in_the_run_folder(tmp_path, place):
    (tmp_path / "secret").write_text("x")
    (tmp_path / "run").mkdir()
    (tmp_path / "run/empty").touch()
    assert file_link(tmp_path / "run", place) is None


def test_targets_never_share_a_chart():
    assert [{cell.target for cell in panel.cells} for panel in panels(samples.fleet())] == [
        {"orin"},
        {"h100"},
    ]


def test_differences_list_all_that_changed_and_nothing_unknown():
    results = samples.failing()
    baseline, crashed, slow = results.cells[11], results.cells[16], results.cells[17]
    of_environment = {"source", "runtime", "cuda", "env names"}
    assert {each.what for each in differences(baseline, crashed, results.environments)} == of_environment
    found = differences(baseline, slow, results.environments)
    assert [each for each in found if each.what not in of_environment] == [
        ("precision method", "flags", "graph"),
        ("build: optimization_level", "3", "4"),
    ]


def test_a_renamed_layer_without_nodes_is_no_change():
    networks = ([Layer(name=name, type="Reorder")] for name in ("Reorder_token_49", "Reorder_token_3"))
    assert [row.change for row in network_rows(*networks)] == [""]


def test_layers_that_swap_places_are_no_change():
    layers = [Layer(name=name, nodes=[name]) for name in "abc"]
    assert [row.change for row in network_rows(layers[::-1], layers)] == [""] * 3


def test_the_network_view_lines_layers_up_by_their_nodes():
    def layers(*specs):
        return [Layer(name=name, nodes=list(nodes), precision=kind) for name, nodes, kind in specs]

    old = layers(("first", "a", "fp16"), ("fused", "bc", "fp16"), ("last", "d", "fp16"))
    new = layers(("renamed", "a", "fp16"), ("b", "b", "fp16"), ("c", "c", "fp16"), ("last", "d", "fp32"))
    assert [(row.change, row.name, row.precision) for row in network_rows(new, old)] == [
        ("", "renamed", "fp16"),
        ("gone", "fused", "fp16"),
        ("new", "b", "fp16"),
        ("new", "c", "fp16"),
        ("changed", "last", "fp32 (was fp16)"),
    ]


@given(st.lists(st.floats(1e-12, 1e12), min_size=1), st.booleans())
def test_an_axis_covers_its_values_and_has_ticks(values, log):
    axis = charts.axis(values, log)
    assert all(0 < axis.share(value) < 1 for value in values)
    assert 1 <= len(axis.ticks(4)) <= 5


@given(st.dictionaries(st.integers(-45, 38), st.integers(1, 10**9), min_size=1))
def test_a_histogram_loses_no_element(counts):
    bars = charts.histogram(counts)
    assert len(bars) <= 8
    assert sum(bar.elements for bar in bars) == sum(counts.values())
