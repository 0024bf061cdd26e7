import csv
import io
import json
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from tests.report import samples
from tests.report.samples import change
from trtmatrix.report.junit import junit
from trtmatrix.report.markdown import summary
from trtmatrix.report.schema import schema_text
from trtmatrix.report.table import COLUMNS, csv_text, frame, rows
from trtmatrix.report.terminal import print_summary

SCHEMA = Path(__file__).parents[2] / "docs/results.schema.json"


def outcomes(results):
    root = ElementTree.fromstring(junit(results))
    return root, {case.get("name"): [child.tag for child in case] for case in root.iter("testcase")}


def printed(results):
    console = Console(file=io.StringIO(), width=80, force_terminal=False)
    print_summary(results, console)
    return console.file.getvalue()


def test_junit_tells_failures_from_undecided_cells():
    root, cases = outcomes(samples.failing())
    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["18", "3", "1", "0"]
    assert cases["encoder/trt-10.13/fp32/default"] == ["error"]
    assert cases["encoder/trt-11.0/tf32/default"] == ["failure"]
    assert cases["encoder/trt-10.3/fp32/default"] == ["system-out"]


def test_junit_skips_what_did_not_run_unless_it_was_required():
    results = samples.without_gpu()
    change(results.cells[0], undecided="The driver is too old.")
    root, _ = outcomes(results)
    assert (root.get("errors"), root.get("skipped")) == ("1", "10")


@pytest.mark.parametrize("change", [{"cells": []}, {"complete": False}, {}])
def test_junit_of_an_undecided_run_never_passes(change):
    root, cases = outcomes(samples.passing().model_copy(update={"verdict": "undecided", **change}))
    assert (root.get("errors"), cases["verdict"]) == ("1", ["error"])


def test_junit_is_well_formed_with_control_characters():
    _, cases = outcomes(samples.hostile())
    assert len(cases) == 18
    assert all("<script>alert(1)</script>" in name and r"\x00" in name for name in cases)


def test_rows_are_flat_and_match_the_frame():
    results = samples.failing()
    table = rows(results)
    assert all(tuple(row) == COLUMNS for row in table)
    slow = frame(results).query("findings == 'fail:slower'").iloc[0]
    assert (slow.environment, slow.ratio, slow.verdict, slow.runtime) == ("trt-11.0", 1.15, "fail", "11.0.0")
    assert tuple(frame(results.model_copy(update={"cells": []})).columns) == COLUMNS


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "\n =1", samples.HOSTILE])
def test_csv_holds_no_formula(name):
    results = samples.passing()
    change(results.cells[0], model=name)
    change(results.cells[0].accuracy.outputs[0], cosine=-0.5)
    table = list(csv.DictReader(io.StringIO(csv_text(results))))
    assert len(table) == 12
    assert table[0]["model"].startswith("'")
    assert table[0]["cosine"] == "-0.5"
    assert rows(results)[0]["model"] == name


def test_markdown_keeps_names_as_text():
    text = summary(samples.hostile())
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close"}
    assert any("<script>alert(1)</script>" in child.content for child in inline)
    assert sum(token.type == "html_block" for token in tokens) == 2  # The fold around the table.
    assert sum(token.tag == "h1" for token in tokens) == 0
    assert "@team" not in text
    assert "#1" not in text


def test_markdown_fits_a_comment_at_any_size():
    environments = [samples.environment(f"trt-{n}") for n in range(300)]
    findings = [samples.finding("failed", "誤" * 5000)]
    results = samples.run(
        environments, [samples.cell("m", e, "fp32", findings=findings) for e in environments]
    )
    text = summary(results)
    assert len(text.encode()) < 65_536
    assert text.startswith("## trtmatrix: FAIL")
    assert "Cut short" in text


def test_notices_reach_the_summary_and_stand_just_before_the_verdict():
    results = samples.without_gpu()
    assert summary(results).startswith("## trtmatrix: PASS, without TensorRT")
    assert results.notices[0] in summary(results)
    *_, notice, verdict = printed(results).splitlines()
    assert notice == results.notices[0]
    assert verdict.startswith("PASS")


def test_the_closing_table_fits_80_columns():
    table, rest = printed(samples.failing()).split("\n\n", 1)
    assert len(table.splitlines()) == 2 + 2 + 18  # The head, the models and the cells.
    assert max(map(len, table.splitlines())) <= 80
    assert "The build aborted" in rest


def test_the_terminal_stays_short_and_keeps_the_failures():
    results = samples.large(1000)
    lines = printed(results).splitlines()
    assert len(lines) < 100
    assert sum(" fail " in line for line in lines) == sum(cell.verdict == "fail" for cell in results.cells)


def test_the_terminal_prints_markup_and_escape_codes_as_text():
    text = printed(samples.hostile())
    assert "[red]x[/b]" in text
    assert text.replace("\n", "").isprintable()


def test_the_published_schema_is_current():
    assert SCHEMA.read_text() == schema_text(), (
        "Run: python -m trtmatrix.report.schema > docs/results.schema.json"
    )


def test_results_match_the_published_schema():
    schema, stored = json.loads(SCHEMA.read_text()), json.loads(samples.failing().model_dump_json())
    jsonschema.validate(stored, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(stored | {"verdict": "fine"}, schema)
