"""Whole runs whose verdict rests on the numeric rules. Each case.json gives the truth."""

import json
import shutil

import numpy as np
import pytest

from tests.matrix.harness import finish, normal, save_model, small_network, start, upgrade
from tests.matrix.test_verdict_cases import VERDICTS


def run_case(folder, cache, name):
    outcome = finish(
        start(folder, cache, "run", str(VERDICTS / name / "matrix.yaml"), "--out", "out"), folder
    )
    assert outcome.code == json.loads((VERDICTS / name / "case.json").read_text())["want_exit"]
    return outcome


def test_an_overflow_that_the_cpu_hides_is_a_warning(tmp_path, shared_cache):
    outcome = run_case(tmp_path, shared_cache, "fp16-overflow-in-the-graph")
    assert "conversion to fp16 itself" in outcome.findings("new", "fp16", "warning")["conversion-loss"]


def test_a_metric_that_calibration_ruins_fails_and_says_so(tmp_path, shared_cache):
    outcome = run_case(tmp_path, shared_cache, "int8-ruined-by-calibration")
    message = outcome.findings("new", "int8")["inaccurate"]
    assert "top-1 agreement is 0.6" in message
    assert "The calibration data is the cause" in message


def test_noise_that_is_switched_off_is_compared(tmp_path, shared_cache):
    outcome = run_case(tmp_path, shared_cache, "noise-switched-off")
    assert [output["name"] for output in outcome.cell("new")["accuracy"]["outputs"]] == ["y"]


def test_a_given_file_that_differs_is_the_only_one_blamed(tmp_path, shared_cache):
    outcome = run_case(tmp_path, shared_cache, "one-column-off")
    (finding,) = (each for each in outcome.cell("new", "fp16")["findings"] if each["severity"] != "note")
    assert "The given fp16 file differs from the model" in finding["message"]


def test_an_output_that_rounding_decides_is_judged_by_a_metric(tmp_path, shared_cache):
    outcome = run_case(tmp_path, shared_cache, "rounding-decides-the-output")
    assert "Give a metric" in outcome.cell("new")["undecided"]
    shutil.copytree(VERDICTS / "rounding-decides-the-output", tmp_path, dirs_exist_ok=True)
    (tmp_path / "m.py").write_text("def loudness(got, *_): return got['y'].std()")
    matrix = tmp_path / "matrix.yaml"
    matrix.write_text(matrix.read_text().replace("seed: 0", "metrics: 'm.py:loudness'"))
    assert finish(start(tmp_path, shared_cache, "run", "--out", "out"), tmp_path).code == 0


def tokens(folder):
    text = "g (int64[1, 16] ids) => (float[1, 16, 8] y) { y = Gather(table, ids) }"
    return save_model(folder, text, {"table": normal(100, 8)}, {"ids": np.arange(16)[None]})


@pytest.mark.parametrize("model", [lambda folder: small_network(folder, 1), tokens], ids=["floats", "ids"])
def test_stale_outputs_show_with_one_batch_of_one_row(tmp_path, cache, model):
    outcome = upgrade(tmp_path, cache, model(tmp_path), "return vars(fault).setdefault('first', outputs)")
    assert "is stale" in outcome.findings("new")["inaccurate"]
    assert not outcome.findings("old", severity="warning")
