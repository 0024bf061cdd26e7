"""What `explain` promises whatever the fault: its budget, its refusals, and no change to a verdict."""

import numpy as np
import pytest

from tests.explain.helpers import (
    SWAP,
    blamed,
    chain,
    examined,
    explain,
    explained,
    explanations,
    miscompiling,
    ran,
)
from tests.matrix.harness import HOST, normal, planted
from trtmatrix.core.log import logging_to

WRONG = SWAP.format("Tanh_13", "Cos")

pytestmark = pytest.mark.slow


def test_run_explains_by_itself_and_explaining_again_replaces(tmp_path, cache):
    environments = {"old": HOST, "new": miscompiling(tmp_path, WRONG)}
    outcome = ran(tmp_path, cache, chain(tmp_path), environments, explain="5m")
    first = outcome.results
    assert outcome.code == 1 and blamed(outcome.cell("new")) == {"Tanh_13"}
    again = explain(tmp_path, cache)
    assert [cell | {"cure": None} for cell in again.results["cells"]] == first["cells"]
    assert "Faulty nodes: Tanh_13" in again.output
    assert len(list((again.folder / "repro").iterdir())) == 1


def test_a_probe_that_hangs_costs_the_budget_and_not_what_was_found(tmp_path, cache):
    body = """
        if len(nodes) < 5:
            time.sleep(3600)
        if "Add_2" in nodes:
            os.abort()
    """
    ran(tmp_path, cache, chain(tmp_path), {"old": HOST, "new": miscompiling(tmp_path, body)})
    outcome = explain(tmp_path, cache, "--budget", "20s")
    found = explanations(outcome.cell("new"))["Narrowed so far"]
    assert (outcome.code, outcome.results["verdict"]) == (0, "fail")
    assert "Add_2" in found["nodes"] and len(found["nodes"]) == 6
    assert (outcome.folder / found["bundle"] / "model.onnx").exists()


def test_a_runtime_that_fails_any_model_blames_no_node(tmp_path, cache):
    environments = {"old": HOST, "new": planted(tmp_path, "return [output + 1 for output in outputs]")}
    cell = examined(tmp_path, cache, chain(tmp_path, 2), environments).cell("new")
    assert not blamed(cell) and list(explanations(cell)) == ["No node is to blame"]


def test_wrong_expected_outputs_blame_no_node(tmp_path, cache):
    np.savez(tmp_path / "expected.npz", x2=normal(4, 32, seed=5))
    model = chain(tmp_path, 2) | {"expected": "expected.npz"}
    cell = examined(tmp_path, cache, model, {"only": HOST}).cell("only")
    assert not blamed(cell) and "expected outputs" in explanations(cell)["Not narrowed down"]["text"]


def test_the_values_of_env_reach_no_file(tmp_path, cache):
    body = "if 'Tanh_1' in nodes: raise RuntimeError('refused ' + os.environ['TOKEN'])"
    environments = {"old": HOST, "new": miscompiling(tmp_path, body, TOKEN="hunter2-secret")}
    outcome = explained(tmp_path, cache, chain(tmp_path, 2), environments)
    assert blamed(outcome.cell("new")) == {"Tanh_1"}
    assert "refused $TOKEN" in outcome.output
    assert not [f for f in outcome.folder.rglob("*") if f.is_file() and b"hunter2" in f.read_bytes()]


def test_refuses_what_has_changed_and_loses_nothing(tmp_path, cache):
    before = ran(
        tmp_path, cache, chain(tmp_path), {"only": miscompiling(tmp_path, WRONG)}, explain="5m"
    ).results
    np.savez(tmp_path / "inputs.npz", x0=normal(4, 32, seed=9))
    outcome = explain(tmp_path, cache)
    assert outcome.code == 2 and "the inputs or expected outputs of m (default) changed" in outcome.output
    chain(tmp_path, 7)
    outcome = explain(tmp_path, cache)
    assert outcome.code == 2 and "the model m changed" in outcome.output
    assert "not a length of time" in explain(tmp_path, cache, "--budget", "soon").output
    assert outcome.results == before


def test_a_passing_run_and_a_folder_that_is_no_run(tmp_path, cache):
    (tmp_path / "out").mkdir()
    assert explain(tmp_path, cache).code == 2
    assert ran(tmp_path, cache, chain(tmp_path, 1), {"only": HOST}).code == 0
    assert "nothing to explain" in explain(tmp_path, cache).output


def test_a_bug_in_the_search_leaves_the_verdict_and_its_traceback_in_the_log(tmp_path, cache, monkeypatch):
    monkeypatch.setattr("trtmatrix.explain.trace.find_culprit", lambda *_: 1 / 0)
    with logging_to(tmp_path):
        outcome = examined(tmp_path, cache, chain(tmp_path), {"only": miscompiling(tmp_path, WRONG)})
    assert outcome.code == 1
    assert "in <lambda>" in (tmp_path / "run.log").read_text()
