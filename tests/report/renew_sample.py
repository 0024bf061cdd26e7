"""`make sample RUN=FOLDER`: makes reports/sample and the README's picture from a run."""

import html
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path
from urllib.parse import unquote

from PIL import Image

from tests.report.browser import launched
from trtmatrix.core.errors import InputError
from trtmatrix.core.results import Results
from trtmatrix.report.page import report_page
from trtmatrix.report.render import write_reports
from trtmatrix.store.runs import LAYERS_FILE, WORKER_LOG, folder_of, load_results, save_results

ROOT = Path(__file__).parents[2]
SAMPLE, PICTURE = ROOT / "reports/sample", ROOT / "docs/report.png"
# Logs are linked. Layers are only embedded, as network views, and for the most pressing cells.
FILE_BYTES, NETWORK_BYTES = 25_000, 75_000
# Node names look like paths too, so a path is known by its first folder.
_TOP_FOLDERS = ("home", "root", "tmp", "var", "srv", "mnt", "media", "opt", "work", "workspace", "Users")


def machine_paths(results):
    sources = [results.matrix, *(each.source for each in [*results.models, *results.environments])]
    tops = {*_TOP_FOLDERS, *(source.split("/")[1] for source in sources if source.startswith("/"))}
    return re.compile(rf"(?<![\w./<-])/(?:{'|'.join(map(re.escape, tops))})/[^\s\"'\\<>:,;)\]]*")


def linked_files(page):
    return [unquote(html.unescape(link)) for link in dict.fromkeys(re.findall(r'href="\./(.*?)"', page))]


def write_sample(run, sample):
    original, run = load_results(run), folder_of(run)
    paths = machine_paths(original)

    def portable(text):
        """A path keeps its part in this repository, or else its last name."""
        return paths.sub(lambda path: re.search(r"(?<=/)examples/.*|[^/]*/?$", path[0])[0], text)

    results = Results.model_validate_json(portable(original.model_dump_json()))
    room = FILE_BYTES
    for place in sorted(linked_files(report_page(results, run)), key=lambda each: each.endswith(WORKER_LOG)):
        text = "" if place.endswith(LAYERS_FILE) else portable((run / place).read_text(errors="replace"))
        if 0 < len(text) <= room:
            room -= len(text)
            (sample / place).parent.mkdir(parents=True, exist_ok=True)
            (sample / place).write_text(text)
    save_results(results, sample)
    write_reports(results, sample)
    page = report_page(results, sample, layers_in=run, network_bytes=NETWORK_BYTES)
    (sample / "report.html").write_text(page, encoding="utf-8")


def picture_of(browser, report):
    """From the top to the end of the grids. A palette makes it a third of the size."""
    page = browser.new_context(viewport={"width": 1140, "height": 800}, offline=True).new_page()
    page.goto(report.as_uri())
    grids = page.locator(".grids").bounding_box()
    clip = {"x": 0, "y": 0, "width": 1140, "height": min(grids["y"] + grids["height"] + 2, 1200)}
    shot = Image.open(io.BytesIO(page.screenshot(clip=clip, full_page=True))).convert("RGB")
    return shot.quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)


def main(run):
    # The sample may itself be the run, and stays as it is unless all of this works.
    with tempfile.TemporaryDirectory() as staged, launched() as browser:
        write_sample(run, Path(staged))
        picture_of(browser, Path(staged, "report.html")).save(PICTURE, optimize=True)
        shutil.rmtree(SAMPLE, ignore_errors=True)
        SAMPLE.mkdir(parents=True)
        for each in Path(staged).iterdir():
            shutil.move(each, SAMPLE)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except InputError as error:
        sys.exit(str(error))
