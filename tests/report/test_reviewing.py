"""The report as a reviewer uses it: reading the top, following links, going back and searching."""

import shlex
import subprocess
import sys

import pytest

from tests.report import samples
from tests.report.browser import DESKTOP, PHONE, chromium, visit, written  # noqa: F401
from tests.report.samples import change
from trtmatrix.report.markdown import summary

# ruff: noqa: F811
pytestmark = pytest.mark.browser

SLOW, WRONG = "encoder/trt-11.0/fp16", "resnet50/trt-11.0/fp16"


def bottom(locator):
    box = locator.bounding_box()
    return box["y"] + box["height"]


def listed(page, name):
    return page.locator(".cell > summary", has_text=name)


def place(page):
    page.wait_for_timeout(250)  # The browser scrolls after it has said that the page is there.
    return page.evaluate("[Math.round(scrollY), document.documentElement.scrollHeight]")


@pytest.mark.parametrize("sample", [samples.failing, samples.without_gpu, lambda: samples.large(400)])
def test_the_first_screen_holds_one_line_for_each_reason_and_the_grid(visit, written, sample):
    results = sample()
    for cell in results.cells:
        for finding in cell.findings:
            change(finding, message=finding.message + " And so on." * 50)
    page = visit(written(results))
    heights = [each.bounding_box()["height"] for each in page.locator(".decision dd:visible").all()]
    assert heights and max(heights) < 25
    assert bottom(page.locator(".grid tbody tr").nth(1)) < DESKTOP["height"]


def test_a_phone_reaches_the_grid_on_its_first_screen(visit, written):
    page = visit(written(samples.failing()), {"width": 390, "height": 844})
    assert bottom(page.locator(".grid tbody tr").first) < 844


def test_intervals_are_labelled_with_their_confidence(visit, written):
    page = visit(written(samples.failing()), path_hash="#cell-18")
    for part in (".decision", ".timings .change", "#cell-18"):
        assert "97.5% interval +14.2% to +15.8%" in " ".join(page.locator(part).all_inner_texts())


def test_each_model_names_its_fastest_cell_that_can_be_trusted(visit, written):
    results = samples.failing()
    change(results.cells[8].latency, median_ms=0.1)  # Fails.
    change(results.cells[11], findings=[samples.finding("inaccurate", "Wrong.", "warning")])  # A baseline.
    page = visit(written(results))
    assert page.locator(".fastest a").all_inner_texts() == ["trt-10.13 fp16"] * 2
    assert page.locator(".grid mark").count() == 2
    page.locator(".fastest a").last.click()
    assert page.url.endswith("#cell-15")


def test_the_reproduction_is_linked_and_its_lines_can_be_pasted(visit, written, tmp_path):
    results = samples.failing()
    change(results.cells[8].explanations[0], bundle="repro/it's #1")
    assert visit(written(results)).get_by_role("link", name="repro.py").count() == 0
    samples.write_bundles(results, tmp_path)
    page = visit(written(results), permissions=["clipboard-read", "clipboard-write"])
    link = page.get_by_role("link", name="repro.py").evaluate("link => link.href")
    assert link == (tmp_path / "repro/it's #1/repro.py").as_uri()
    copied = []
    for button in page.locator(".explanation button").all():
        button.click()
        button.filter(has_text="Copied").wait_for()
        copied.append(page.evaluate("navigator.clipboard.readText()"))
    assert copied[0] == results.cells[8].explanations[0].snippet
    assert subprocess.check_output([sys.executable, *shlex.split(copied[1])[1:]], cwd=tmp_path) == b"ran\n"


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_back_and_forward_keep_the_readers_place(visit, written, viewport):
    page = visit(written(samples.failing()), viewport)
    places = []
    for link in (".grid a[href='#cell-18']", ".timings a[href='#cell-2']", ".grid a[href='#cell-10']"):
        page.locator(link).scroll_into_view_if_needed()
        places.append(place(page))
        page.locator(link).click()
    page.locator("#cell-10 .network summary").click()
    places.append(place(page))
    page.goto("about:blank")
    for earlier in reversed(places):
        page.go_back()
        assert place(page) == earlier
    page.go_forward()
    assert place(page) == places[1]


def test_the_address_names_the_cell_that_was_opened(visit, written):
    page = visit(written(samples.failing()), path_hash="#cell-9")
    listed(page, SLOW).click()
    page.wait_for_url("**#cell-18")
    assert visit(written(samples.failing()), path_hash="#cell-18").get_by_text("lost fusion").is_visible()
    listed(page, SLOW).click()
    page.wait_for_url("**/report.html")


def test_a_link_reaches_a_cell_that_the_filter_hides(visit, written):
    page = visit(written(samples.failing()))
    search = page.get_by_label("Filter cells")
    for _ in range(2):  # The second time, the address is already the link's.
        search.fill("inaccurate")
        page.locator(".grid a[href='#cell-18']").click()
        page.locator("#cell-18").wait_for()
        assert 0 < listed(page, SLOW).bounding_box()["y"] < 100
        assert search.input_value() == ""
    page.go_back()
    assert (search.input_value(), page.locator(".cell:visible").count()) == ("inaccurate", 1)


def test_the_filter_gives_the_list_the_table_and_the_count_the_same_cells(visit, written):
    page = visit(written(samples.failing()))
    page.get_by_text("Compare all cells").click()
    for text, names in {
        "slower": [SLOW, "resnet50/trt-10.13/tf32"],
        " Inaccurate ": [WRONG],
        "/layer.7/MatMul": [WRONG],
        "/layer.3/Add": [SLOW],
        "/layer.2/Add encoder/trt-11.0/fp16": [SLOW],
        f"{SLOW}/default": [SLOW],
        "#cell-1": ["resnet50/trt-10.3/fp32"],
        "non-finite": [],
    }.items():
        page.get_by_label("Filter cells").fill(text)
        assert page.locator(".cell:visible > summary b").all_inner_texts() == names
        assert page.locator("#cell-table tbody a:visible").all_inner_texts() == names
        assert page.get_by_role("status").inner_text() == (
            f"{len(names)} of 18 shown" if names else "No match"
        )


def test_a_phone_shows_every_column_with_its_name(visit, written):
    page = visit(written(samples.failing()), PHONE)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    hidden = page.eval_on_selector_all(".scroll", "all => all.map(box => box.scrollWidth - box.clientWidth)")
    assert hidden and not any(hidden)
    after = page.locator("#cell-18 td", has_text="0.0580 ms")
    assert "After" in after.evaluate("cell => getComputedStyle(cell, '::before').content")


@pytest.mark.parametrize("required", [False, True])
def test_a_skipped_environment_takes_one_line(visit, written, required):
    results = samples.without_gpu()
    for cell in results.cells[:9] * required:
        change(cell, undecided=cell.reason, log_excerpt="no such device")
    page = visit(written(results))
    assert sum("trt-11.0" in line for line in summary(results).splitlines()) == 1
    assert page.locator("#matrix, .cell, #cell-table").filter(has_text="trt-11.0").count() == 0
    line = page.locator(".decision", has_text="trt-11.0")
    assert "no NVIDIA GPU" in line.inner_text() and line.bounding_box()["height"] < 30
    assert page.get_by_text("no such device").count() == 3 * required
