"""Five real ONNX Runtime defects, on the releases that have them."""

import json

import pytest

from tests.matrix.harness import CASES, release, run

KINDS = {"wrong": "inaccurate", "crash": "failed", "slow": "slower"}


@pytest.mark.parametrize("expected", [True, False], ids=["expected", "reference"])
@pytest.mark.parametrize("case", sorted(path.name for path in CASES.iterdir() if path.is_dir()))
def test_going_in_fails_and_coming_out_passes(tmp_path, shared_cache, case, expected):
    facts = json.loads((CASES / case / "case.json").read_text())
    model = {"path": str(CASES / case / "model.onnx"), "inputs": str(CASES / case / "inputs.npz")}
    model |= {"expected": str(CASES / case / "expected.npz")} if expected else {}
    good, bad = release(facts["good"]), release(facts["bad"])
    gates = {"latency": "5%" if facts["kind"] == "slow" else "off"}

    going_in = run(tmp_path, shared_cache, model, {"good": good, "bad": bad}, gates=gates)
    assert (going_in.code, going_in.results["verdict"]) == (1, "fail")
    assert KINDS[facts["kind"]] in going_in.findings("bad")
    assert not going_in.findings("good")

    coming_out = run(tmp_path, shared_cache, model, {"bad": bad, "good": good}, gates={"latency": "5%"})
    assert (coming_out.code, coming_out.results["verdict"]) == (0, "pass")
    if facts["kind"] == "slow":
        assert coming_out.cell("good")["latency"]["verdict"] == "faster"
    else:
        assert "judged against" in coming_out.findings("good", severity="warning")["fixed"]


def test_a_defect_in_both_releases_fails_once_another_runtime_has_backed_the_reference(
    tmp_path, shared_cache
):
    case = CASES / "avgpool-ceil-mode"
    model = {"path": str(case / "model.onnx"), "inputs": str(case / "inputs.npz")}
    outcome = run(tmp_path, shared_cache, model, {"old": release("1.20.1"), "new": release("1.21.1")})
    assert outcome.code == 1
    assert "also in the baseline" in outcome.findings("new")["inaccurate"]
    assert "reference-suspect" not in outcome.findings("new", severity="warning")
    assert "asking other runtimes" in outcome.output


def test_the_only_environment_fails_when_wrong_and_passes_when_waived(tmp_path, shared_cache):
    case = CASES / "avgpool-asymmetric-pads"
    model = {"path": str(case / "model.onnx"), "inputs": str(case / "inputs.npz")}
    assert run(tmp_path, shared_cache, model, {"only": release("1.21.1")}).code == 1
    accept = [{"kind": "inaccurate", "environment": "only", "reason": "known"}]
    waived = run(tmp_path, shared_cache, model, {"only": release("1.21.1")}, accept=accept)
    assert waived.code == 0
    assert [f["accepted"] for f in waived.cell("only")["findings"] if f["kind"] == "inaccurate"] == ["known"]
