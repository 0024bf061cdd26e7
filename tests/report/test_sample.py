from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from tests.report import samples
from tests.report.browser import chromium, visit  # noqa: F401
from tests.report.renew_sample import SAMPLE, linked_files, machine_paths, write_sample
from tests.report.samples import change
from trtmatrix.report.page import report_page
from trtmatrix.store.runs import load_results, save_results

# ruff: noqa: F811


def texts_in(folder):
    return [file.read_text() for file in folder.rglob("*") if file.is_file()]


@pytest.mark.browser
def test_the_committed_sample_has_no_dead_link(visit):
    page = visit(SAMPLE / "report.html")
    ids = page.eval_on_selector_all("[id]", "all => all.map(each => each.id)")
    links = [urlsplit(link) for link in page.eval_on_selector_all("a[href]", "all => all.map(a => a.href)")]
    assert links
    for link in links:
        file = Path(unquote(link.path))
        assert file.is_file() and file.is_relative_to(SAMPLE)
        assert link.fragment in ("", *ids)


def test_the_committed_sample_names_no_folder_of_its_machine():
    assert not any(map(machine_paths(load_results(SAMPLE)).search, texts_in(SAMPLE)))


def test_a_new_sample_is_small_portable_and_whole(tmp_path):
    results, run, sample = samples.failing(), tmp_path / "run", tmp_path / "sample"
    change(results, matrix="/nfs/ada/trtmatrix/examples/gpu/matrix.yaml")
    change(results.models[0], source="/nfs/ada/resnet50.onnx")
    samples.write_layers(results, run, count=100)
    samples.write_bundles(results, run)
    for folder in filter(None, (cell.folder for cell in results.cells)):
        (run / folder / "worker.log").write_text("Read /home/ada/.cache/x.plan at /layer.7/MatMul\n" * 100)
    save_results(results, run)
    sample.mkdir()
    write_sample(run, sample)

    page = (sample / "report.html").read_text()
    linked = [sample / place for place in linked_files(page)]
    assert {file.name for file in linked} == {"worker.log", "repro.py"}
    assert set(linked) == {file for file in sample.glob("*/**/*") if file.is_file()}
    added = len(page) - len(report_page(results, tmp_path)) + sum(file.stat().st_size for file in linked)
    assert 50_000 < added < 105_000 and 'class="network"' in page
    assert not any("/ada" in text for text in texts_in(sample))
    assert "trtmatrix run examples/gpu/matrix.yaml" in page
    assert linked[-1].read_text().startswith("Read x.plan at /layer.7/MatMul")
