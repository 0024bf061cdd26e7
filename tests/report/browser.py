"""Opens pages in the system's Chromium. Import the fixtures, and mark the tests `browser`."""

import shutil
from contextlib import contextmanager

import pytest

from tests.report import samples
from trtmatrix.report.render import write_reports

DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 375, "height": 740}
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def launched():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        path = shutil.which("chromium") or shutil.which("chromium-browser")
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture(scope="module")
def chromium():
    with launched() as browser:
        yield browser


@pytest.fixture
def written(tmp_path):
    def write(results, prefix=""):
        samples.write_layers(results, tmp_path, count=3, prefix=prefix)
        write_reports(results, tmp_path)
        return tmp_path / "report.html"

    return write


@pytest.fixture
def visit(chromium):
    """`visit(path, **context_options)` gives the page. A request, console message or dialog fails."""
    contexts, problems = [], []

    def open_page(path, viewport=DESKTOP, path_hash="", **options):
        contexts.append(chromium.new_context(viewport=viewport, offline=True, **options))
        page = contexts[-1].new_page()
        page.on("request", lambda request: is_own(request) or problems.append(request.url))
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri() + path_hash)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []


def is_own(request):
    return request.is_navigation_request() and request.url.startswith("file:")


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")
