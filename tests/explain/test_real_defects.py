"""Real ONNX Runtime defects, traced to their nodes on the releases that have them."""

import json

import pytest

from tests.explain.helpers import blamed, explained, explanations, operators, reproduce, run_cured
from tests.matrix.harness import CASES, release
from trtmatrix.config.settings import Environment
from trtmatrix.launch.provision import provision


def python_of(cache, version):
    return provision(Environment(**release(version)), cache, lambda _: None).python


@pytest.mark.parametrize("case", sorted(path.name for path in CASES.iterdir() if path.is_dir()))
def test_names_the_faulty_nodes_and_bundles_a_script_that_shows_the_fault(tmp_path, shared_cache, case):
    facts = json.loads((CASES / case / "case.json").read_text())
    model = {"path": str(CASES / case / "model.onnx"), "inputs": str(CASES / case / "inputs.npz")}
    environments = {"good": release(facts["good"]), "bad": release(facts["bad"])}
    slow = facts["kind"] == "slow"
    outcome = explained(
        tmp_path, shared_cache, model, environments, gates={"latency": "5%" if slow else "off"}
    )

    cell = outcome.cell("bad")
    found = explanations(cell)["The slow nodes, cut out" if slow else "Faulty nodes"]
    assert blamed(cell) >= set(facts["faulty_nodes"])
    assert len(blamed(cell)) <= len(facts["faulty_nodes"]) + (2 if slow else 0)
    assert slow or "It passes in good." in found["text"]
    assert ("Workaround" in explanations(cell)) == facts["needs_optimizer"]
    assert found["bundle"] in (outcome.folder / "report.html").read_text()

    cure = cell["cure"]
    assert (outcome.folder / "cured.yaml").exists() == facts["needs_optimizer"] == (cure["state"] == "cured")
    if facts["needs_optimizer"]:
        assert "disabled_optimizers: [Pad_Fusion]" in cure["snippet"]
        assert run_cured(tmp_path, shared_cache).code == 0
    else:
        assert cure["tried"] and cure["bundle"] == found["bundle"] and cure["snippet"].startswith("accept:")

    bundle = (outcome.folder / found["bundle"]).rename(tmp_path / "sent away")
    assert operators(bundle)
    assert "contains weights" in (bundle / "README.md").read_text()
    versions = json.loads((bundle / "versions.json").read_text())
    assert versions["failing"]["versions"]["runtime"] == facts["bad"]
    on_bad, on_good = (reproduce(bundle, python_of(shared_cache, facts[end])) for end in ("bad", "good"))
    if slow:
        assert "median time" in on_bad.stdout and "median time" in on_good.stdout
    else:
        assert (on_bad.returncode, on_good.returncode) == (-6 if facts["kind"] == "crash" else 1, 0)
        assert "Traceback" not in on_bad.stderr
