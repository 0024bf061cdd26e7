import json
from datetime import timedelta

import pytest

from tests.checks.nights import night, store
from tests.report import samples
from tests.report.browser import PHONE, chromium, scrolls_sideways, visit  # noqa: F401
from tests.report.samples import change
from trtmatrix.checks.history.series import read_history
from trtmatrix.checks.history.verdicts import verdict_changes
from trtmatrix.report.history.index import write_index
from trtmatrix.report.render import write_reports
from trtmatrix.store.catalog import stored_runs
from trtmatrix.store.runs import open_run, remove_run

# ruff: noqa: F811


def index_of(reports):
    write_index(reports)
    return reports / "index.html"


def upgraded(number, **host):
    """A night on which the candidate is a newer release, and one of its cells crashes."""
    results = night(number, **host)
    results.environments[1].versions["runtime"] = "10.14.1"
    findings = [samples.finding("failed", "It aborted.")]
    results.cells[5] = samples.not_run(
        "resnet50", results.environments[1], "fp16", "failed", "It aborted.", findings=findings
    )
    return results.replace(verdict="fail")


def changes_in(reports, *runs):
    for results in runs:
        store(reports, results)
    stored = stored_runs(reports)
    return verdict_changes(read_history(stored)[0], stored)[::-1]


def test_a_verdict_is_held_against_whole_runs_of_its_matrix_and_machine(tmp_path):
    others = [upgraded(1).replace(only="x"), upgraded(2).replace(matrix="other.yaml")]
    others += [upgraded(3).replace(complete=False), upgraded(4, name="orin")]
    (change,) = changes_in(tmp_path, night(0), *others, night(5), upgraded(6, name="orin"))
    assert (change.previous[:10], change.run[:10]) == ("2025-01-01", "2025-01-05")


def test_a_change_names_what_changed_in_the_baseline_and_what_was_added(tmp_path):
    slower, added = night(1), upgraded(2)
    slower.environments[0].versions["cuda"] = "12.9"
    change(slower.cells[3], findings=[samples.finding("slower", "Slower.")])
    first, second = changes_in(
        tmp_path, night(0), slower.replace(verdict="fail", cells=slower.cells[:5]), added
    )
    assert first.changes == {"trt-10.3": ["cuda 12.6 → 12.9"]}
    assert [cell.states for cell in second.cells] == [["fail"], ["fail", "pass"]]
    assert second.changes["trt-10.13"][0] == "cells added with runtime 10.14.1"


@pytest.mark.browser
def test_pass_fail_fail_marks_the_second_run_with_its_cell_and_release(tmp_path, visit):
    for results in night(0), upgraded(1), upgraded(2):
        folder = store(tmp_path, results)
        index = index_of(tmp_path)
        write_reports(results, folder)
    page = visit(index, PHONE)
    turn = " ".join(page.locator(".turn").inner_text().split())
    assert turn.startswith("2025-01-02") and ": pass → fail " in turn
    assert "resnet50/trt-10.13/fp16/default: pass → fail (no result)" in turn
    assert turn.endswith("What changed in trt-10.13: runtime 10.13.0 → 10.14.1.")
    card = page.locator(".card", has_text="resnet50/trt-10.13/fp16").inner_text()
    assert "fail (no result)" in card and card.count("latest: not measured") == 2
    page.locator(".turn li a").click()
    assert "It aborted." in page.locator(":target").inner_text()
    page.get_by_role("link", name="All runs").click()
    assert page.title() == "trtmatrix runs"


@pytest.mark.browser
def test_a_pass_without_tensorrt_is_not_green(tmp_path, visit):
    store(tmp_path, night(0))
    store(tmp_path, samples.without_gpu())
    page = visit(index_of(tmp_path))
    assert page.locator("td .badge").all_inner_texts() == ["pass, without TensorRT", "pass"]
    assert page.locator("td .badge.pass").count() == 1
    assert "pass → pass, without TensorRT" in page.locator(".turn").inner_text()


def test_a_report_links_to_no_index_but_ours(tmp_path):
    folder = store(tmp_path, night(0))
    (tmp_path / "index.html").write_text("mine")
    write_reports(night(0), folder)
    assert "index.html" not in (folder / "report.html").read_text()


def test_an_index_that_is_not_ours_stays(tmp_path):
    store(tmp_path, night(0))
    (tmp_path / "index.html").write_text("mine")
    assert index_of(tmp_path).read_text() == "mine"


def test_the_index_follows_the_runs(tmp_path):
    assert not index_of(tmp_path / "missing").exists()
    assert not index_of(tmp_path).exists()
    run = store(tmp_path, night(0))
    assert run.name in index_of(tmp_path).read_text()
    remove_run(run)
    assert "No runs are stored" in index_of(tmp_path).read_text()


def test_a_partial_run_is_marked_and_is_not_the_headline(tmp_path):
    store(tmp_path, night(1).replace(only="<old>"))
    assert index_of(tmp_path).read_text().count("partial: &lt;old&gt;") == 2
    store(tmp_path, night(0).replace(verdict="fail"))
    (headline,) = (line for line in index_of(tmp_path).read_text().splitlines() if "The latest" in line)
    assert "whole matrix" in headline and ">fail<" in headline


def test_a_copy_of_a_run_is_no_second_measurement(tmp_path):
    store(tmp_path, night(0))
    store(tmp_path, night(0), name="signed-off")
    assert {len(points) for points in read_history(stored_runs(tmp_path))[0].values()} == {1}


def test_damaged_runs_are_listed_and_foreign_folders_are_not(tmp_path):
    good = store(tmp_path, night(0)) / "results.json"
    good.write_text(json.dumps(json.loads(good.read_bytes()), sort_keys=True))
    for number, text in enumerate(
        [good.read_text()[:50], '{"format": 2}', night(3).model_dump_json()[:9000]]
    ):
        (store(tmp_path, night(number + 1)) / "results.json").write_text(text)
    store(tmp_path, night(4, name="elsewhere"), name="sample")
    store(tmp_path, night(5).model_copy(update={"complete": False}))
    (tmp_path / "holiday").mkdir()
    (tmp_path / "holiday" / "results.json").write_text("[1, 2]")
    (tmp_path / "cron.log").touch()
    (tmp_path / "dangling").symlink_to("nowhere")
    with open_run(None, tmp_path, False):
        page = index_of(tmp_path).read_text()
    assert "6 runs" in page and page.count(">unreadable<") == 3
    assert page.partition("<section>")[0].count(">pass<") == 1
    assert "holiday" not in page and "elsewhere" not in page


def test_the_page_is_bounded(tmp_path):
    results = night(0)
    change(results, cells=results.cells[:1])
    for number in range(1100):
        change(results, started=results.started + timedelta(days=1))
        change(results.cells[0].latency, median_ms=1 if number < 600 else 2)
        store(tmp_path, results)
    page = index_of(tmp_path).read_text()
    assert "100 older runs left out" in page and "Latency rose 100%" in page
    store(tmp_path, samples.large(600).model_copy(update={"started": night(2000).started}))
    page = index_of(tmp_path).read_text()
    assert "361 more cells not plotted" in page and len(page) < 1_500_000


@pytest.mark.browser
@pytest.mark.parametrize("scripts", [True, False])
def test_a_step_is_marked_and_explained(tmp_path, visit, scripts):
    for number in range(60):
        store(tmp_path, night(number, 1.15, driver="590.44") if number >= 40 else night(number))
    store(tmp_path, night(60, 3, name="orin"))
    page = visit(index_of(tmp_path), java_script_enabled=scripts)
    assert page.locator("section").count() == 2
    assert page.locator("polyline").count() == 2 * 24
    assert page.locator(".step").count() == 12
    assert "driver 580.65 → 590.44" in page.locator(".event").inner_text()
    page.locator("summary").click()
    assert page.locator("tbody tr:visible").count() == 61
    page.locator(".event b a").click()
    assert page.url.endswith("/2025-02-10_02-30-00/report.html")


@pytest.mark.browser
def test_hostile_names_stay_text_and_fit_a_phone(tmp_path, visit):
    results = samples.hostile()
    for number in range(8):
        change(results, started=results.started + timedelta(days=1))
        if number == 6:
            change(results.hosts[0], driver="<img src=x>")
            change(results.cells[0].latency, median_ms=results.cells[0].latency.median_ms + 2)
        store(tmp_path, results, name=f"javascript:\"'<b>#?%41 {number}")
    page = visit(index_of(tmp_path), viewport=PHONE)
    assert page.locator("img").count() == 0 and page.locator("script").count() == 1
    assert "<script>alert(1)</script>" in page.locator(".card h3").first.inner_text()
    assert page.locator(".event").count() == 1
    assert not scrolls_sideways(page)
    page.locator("tbody a").first.click()
    assert page.title() == "A report"
