import pytest

from tests.report import samples
from tests.report.browser import DESKTOP, PHONE, chromium, scrolls_sideways, visit, written  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.browser

UNFOLD = "document.querySelectorAll('details').forEach(each => each.open = true)"


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
@pytest.mark.parametrize("sample", [samples.failing, samples.without_gpu, samples.fleet, samples.hostile])
def test_nothing_scrolls_sideways_and_every_link_has_a_target(visit, written, sample, viewport):
    page = visit(written(sample()), viewport)
    page.evaluate(UNFOLD)
    assert not scrolls_sideways(page)
    links = page.eval_on_selector_all("a[href^='#']", "links => links.map(link => link.hash.slice(1))")
    assert set(links) <= set(page.eval_on_selector_all("[id]", "all => all.map(each => each.id)"))


def test_a_pass_without_tensorrt_does_not_look_like_approval(visit, written):
    page = visit(written(samples.without_gpu()), PHONE)
    assert page.locator("h1").inner_text() == "Pass, without TensorRT"
    assert page.locator("header.pass").count() == 0
    assert page.get_by_text("No TensorRT release was tested").bounding_box()["y"] < PHONE["height"] / 2


def test_hostile_names_stay_text(visit, written):
    page = visit(written(samples.hostile(), prefix=samples.HOSTILE))
    page.evaluate(UNFOLD)
    assert page.locator("script").count() == 1
    assert page.locator("img, [onerror]").count() == 0
    for place in (
        ".decision h2",
        ".grid tbody th",
        ".scatter li",
        ".network td:nth-child(2)",
        ".explanation pre",
    ):
        assert "<script>alert(1)</script>" in page.locator(place).first.inner_text()


def test_without_scripts_a_link_opens_its_cell(visit, written):
    page = visit(written(samples.failing()), java_script_enabled=False)
    assert not page.get_by_label("Filter cells").is_visible()
    assert not page.get_by_text("lost fusion").is_visible()
    page.locator(".decision").get_by_role("link", name="encoder fp16").click()
    page.get_by_text("lost fusion").wait_for(timeout=10_000)
    assert page.get_by_text("--only encoder/trt-11.0/fp16/default").is_visible()


def test_filtering_reaches_folded_cells(visit, written):
    page = visit(written(samples.large(200)))
    assert page.locator(".cell:visible").count() == 7
    page.get_by_label("Filter cells").fill("model-2/ INT8/b8")
    assert page.locator(".cell:visible").count() == 5


def test_sorting_is_by_number_with_missing_figures_last(visit, written):
    page = visit(written(samples.failing()))
    page.get_by_text("Compare all cells").click()
    for _ in range(2):
        page.get_by_role("button", name="Error").click()
    errors = page.locator("#cell-table td:nth-child(5)").all_inner_texts()
    assert errors[-1] == "–"
    assert errors[:-1] == sorted(errors[:-1], key=float, reverse=True)


def test_dark_mode_is_dark_and_print_is_light_and_unfolded(visit, written):
    page = visit(written(samples.failing()), color_scheme="dark")
    red = "+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]"
    assert page.evaluate(red) < 40
    page.emulate_media(media="print")
    assert page.evaluate(red) == 255
    assert page.get_by_text("lost fusion").evaluate("element => element.checkVisibility()")
