"""format-1-run.tar.xz is a real run of release 0.1, with its matrix. Never make it again."""

import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest

import trtmatrix
from tests.explain.helpers import blamed
from tests.matrix.harness import CASES, finish, start
from tests.store.test_runs import is_within
from trtmatrix.report.render import write_reports
from trtmatrix.store.runs import open_run, remove_run


@pytest.fixture
def stored(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "store/format-1-run.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return (tmp_path / "run").rename(tmp_path / "out")


def test_it_opens_whole_and_renders(stored):
    run = trtmatrix.load(stored)
    assert is_within(json.loads((stored / "results.json").read_bytes()), run.results.model_dump(mode="json"))
    assert (run.verdict, len(run.frame())) == ("fail", 18)
    write_reports(run.results, stored)
    assert "Do not move from good to bad" in (stored / "summary.md").read_text()
    assert "AveragePool_21" in (stored / "report.html").read_text()


@pytest.mark.parametrize("resumed", [False, True])
def test_removing_it_spares_what_the_user_added_or_changed(stored, resumed):
    bundle = "repro/pad_bad_fp32_default_055e78"
    mine = {"cells/notes.txt", "repro/mine_123456/model.onnx", f"{bundle}/repro.py", f"{bundle}/old.txt"}
    for name in mine:
        (stored / name).parent.mkdir(exist_ok=True)
        (stored / name).write_text("mine")
        saved = (stored / "results.json").stat().st_mtime
        os.utime(stored / name, (0, saved + 1 if name.endswith(".py") else 0))
    if resumed:
        with open_run(stored, stored.parent, True):
            os.utime(stored / "results.json", (0, saved + 2))
    remove_run(stored)
    assert {str(file.relative_to(stored)) for file in stored.rglob("*") if file.is_file()} == mine


def test_it_can_be_explained_again(stored, tmp_path, shared_cache):
    for case in ("pad-avgpool-fusion", "batchnorm-1d-abort"):
        shutil.copytree(CASES / case, tmp_path / case)
    pointer = json.loads((stored / "settings.json").read_text()) | {"matrix": str(tmp_path / "matrix.yaml")}
    (stored / "settings.json").write_text(json.dumps(pointer | {"copy": "gone"}))
    (notes := stored / "repro/pad_bad_fp32_default_055e78/notes.txt").write_text("mine")
    outcome = finish(start(tmp_path, shared_cache, "explain", "out"), tmp_path)
    assert (outcome.code, notes.read_text(), list(stored.glob("repro/*-2"))) == (0, "mine", [])
    assert [
        blamed(cell) for cell in outcome.results["cells"] if cell["precision"] == "fp32" and blamed(cell)
    ] == [
        {"Pad_20", "AveragePool_21"},
        {"BatchNormalization_16"},
    ]
