"""What a run does as a whole: its files, statuses, exit codes and API."""

import json
import os

import numpy as np
import pytest

import trtmatrix
from tests.matrix.harness import (
    HOST,
    finish,
    normal,
    planted,
    run,
    save_model,
    small_network,
    start,
    upgrade,
    write_matrix,
)
from trtmatrix.launch.host import has_nvidia_hardware

without_gpu = pytest.mark.skipif(has_nvidia_hardware(), reason="needs a host without an NVIDIA GPU")


def test_a_healthy_upgrade_passes_with_everything_measured(tmp_path, cache):
    model = small_network(tmp_path, rows=16, sparse=True) | {"shapes": {"b8": {"x": [8, 64]}}}
    precisions = ["fp32", "tf32", "fp16", "int8"]
    outcome = run(tmp_path, cache, model, {"old": HOST, "new": HOST}, precisions=precisions)
    assert (outcome.code, outcome.results["verdict"], outcome.results["format"]) == (0, "pass", 1)
    assert outcome.cell("new", "tf32")["status"] == "unsupported"
    for precision in ("fp32", "fp16", "int8"):
        cell = outcome.cell("new", precision)
        assert cell["accuracy"]["samples"] == 16
        assert cell["accuracy"]["outputs"][0]["baseline_rel_l2"] == 0
        assert cell["latency"]["interval"][0] <= cell["latency"]["ratio"] <= cell["latency"]["interval"][1]
        assert cell["determinism"]["repeats"]["runs"] >= 30
        assert cell["determinism"]["processes"]["runs"] >= 2
        assert cell["determinism"]["row-alone"]["runs"] == 2
        assert (outcome.folder / cell["folder"] / "worker.log").exists()
    quantized = outcome.cell("new", "int8")["accuracy"]["outputs"][0]
    assert quantized["conversion_rel_l2"] > 1e-3
    assert quantized["conversion_rel_l2"] > quantized["runtime_rel_l2"]
    for name in ("report.html", "results.csv", "junit.xml", "summary.md"):
        assert (outcome.folder / name).stat().st_size
    assert not list((cache.root / "scratch").iterdir())


@without_gpu
def test_optional_gpu_environments_are_skipped_visibly(tmp_path, cache):
    environments = {"trt": {"image": "local/absent:1", "optional": True}, "cpu": HOST}
    outcome = run(tmp_path, cache, small_network(tmp_path), environments)
    assert (outcome.code, outcome.cell("trt")["status"]) == (0, "skipped")
    for text in (outcome.output, (outcome.folder / "report.html").read_text()):
        assert "No TensorRT release was tested: this host has no NVIDIA GPU" in text
    assert run(tmp_path, cache, small_network(tmp_path), {"trt": environments["trt"]}).code == 3


def test_an_environment_that_cannot_be_had_is_undecided_and_a_fail_outranks_it(tmp_path, cache):
    missing = {"backend": "onnxruntime", "packages": ["onnxruntime==0.0.1"]}
    model = small_network(tmp_path)
    assert run(tmp_path, cache, model, {"old": HOST, "new": missing}).code == 3
    wrong = planted(tmp_path, "outputs[0] += 1")
    assert run(tmp_path, cache, model, {"old": HOST, "new": missing, "wrong": wrong}).code == 1


def test_a_fault_in_one_late_sample_is_found_and_named(tmp_path, cache):
    model = small_network(tmp_path, rows=64) | {"shapes": {"b4": {"x": [4, 64]}}}
    marker = float(normal(64, 64)[41, 0])
    outcome = upgrade(
        tmp_path, cache, model, f"outputs[0][feed['x'][:, 0] == np.float32({marker}), 5] += 0.01"
    )
    assert "[1, 5] in inputs.npz[40:44]" in outcome.findings("new")["inaccurate"]
    assert outcome.cell("new")["failing_batch"] == 10


def test_a_runtime_that_spoils_int8_is_told_apart_from_quantizing(tmp_path, cache):
    outcome = upgrade(tmp_path, cache, small_network(tmp_path, 32), "outputs[0] *= 1.2", precisions=["int8"])
    assert "the runtime lost this" in outcome.findings("new", "int8")["inaccurate"]


def test_an_fp16_overflow_that_the_cpu_hides_is_reported(tmp_path, cache):
    text = "g (float[2, 64] x) => (float y) { a = Mul(x, x) b = ReduceMean<keepdims = 0>(a) y = Sqrt(b) }"
    model = save_model(tmp_path, text, inputs={"x": np.full((2, 64), 300, np.float32)})
    outcome = run(tmp_path, cache, model, {"only": HOST}, precisions=["fp16"])
    said = outcome.findings("only", "fp16") | outcome.findings("only", "fp16", "warning")
    assert "conversion" in "".join(said.values())


def test_task_metrics(tmp_path, cache):
    (tmp_path / "metric.py").write_text(
        "def mean(outputs, reference, labels):\n    return abs(outputs['y']).mean()\n"
    )
    model = save_model(
        tmp_path, "g (float[N, 5] x) => (float[N, 5] y) { y = Identity(x) }", {}, {"x": normal(40, 5)}
    )
    labels = normal(40, 5).argmax(1)
    labels[:10] = (labels[:10] + 1) % 5
    np.save(tmp_path / "labels.npy", labels)
    metrics = [{"kind": "accuracy"}, {"kind": "agreement", "k": 5}, {"kind": "cosine"}]
    metrics.append({"kind": "python", "python": "metric.py", "function": "mean"})
    model |= {"labels": "labels.npy", "metrics": metrics, "shapes": {"b16": {"x": [16, 5]}}}
    outcome = upgrade(tmp_path, cache, model, "outputs[0] *= -1")
    old, new = ([m["value"] for m in outcome.cell(name)["accuracy"]["metrics"]] for name in ("old", "new"))
    assert old == pytest.approx([0.75, 1, 1, np.abs(normal(40, 5)).mean()])
    assert new[1:] == pytest.approx([1, -1, old[3]])
    assert [m["passed"] for m in outcome.cell("new")["accuracy"]["metrics"]] == [False, True, False, True]


def test_padded_detections_are_matched_as_sets(tmp_path, cache):
    text = "g (float[1, 4, 4] x) => (float[1, 4, 4] boxes) { boxes = Identity(x) }"
    boxes = np.array([[[0, 0, 10, 10], [20, 20, 30, 30], [40, 40, 60, 60], [0, 0, 0, 0]]], np.float32)
    model = save_model(tmp_path, text, {}, {"x": boxes}) | {"metrics": ["detections"]}
    environments = {"old": HOST, "reordered": planted(tmp_path, "return [outputs[0][:, ::-1].copy()]")}
    environments["lossy"] = planted(tmp_path, "outputs[0][0, :2] = 0", "lossy")
    outcome = run(tmp_path, cache, model, environments)
    assert not outcome.findings("reordered")
    assert "does not match as a set" in outcome.findings("lossy")["inaccurate"]
    assert "matched detections is 0.5" in outcome.findings("lossy")["inaccurate"]


def test_outputs_that_prove_nothing_are_undecided(tmp_path, cache):
    model = save_model(
        tmp_path, "g (float[4] x) => (float[4] y) { y = Sqrt(x) }", {}, {"x": -np.ones(4, "f")}
    )
    assert run(tmp_path, cache, model, {"only": HOST}).code == 3


def test_values_of_env_reach_no_file(tmp_path, cache):
    leaky = planted(tmp_path, "raise RuntimeError('denied for ' + os.environ['TOKEN'])")
    leaky["env"]["TOKEN"] = "hunter2-secret"
    outcome = run(
        tmp_path, cache, small_network(tmp_path), {"old": HOST, "new": leaky}, budgets={"explain": 10}
    )
    assert "denied for $TOKEN" in outcome.findings("new")["failed"]
    files = [file for file in outcome.folder.rglob("*") if file.is_file()]
    assert not [file for file in files if b"hunter2" in file.read_bytes()]
    assert "hunter2" not in outcome.output


def test_the_runtimes_own_telemetry_is_off(tmp_path, cache, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    checks = planted(tmp_path, "assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'")
    model = small_network(tmp_path, sparse=True)
    assert run(tmp_path, cache, model, {"only": checks}, precisions=["int8"]).code == 0
    assert not list(tmp_path.glob("home/**/Microsoft"))


def test_a_changed_input_never_meets_a_stale_reference(tmp_path, cache):
    model = small_network(tmp_path)
    assert run(tmp_path, cache, model, {"only": HOST}).code == 0
    first = set((cache.root / "references").glob("*/y.npy"))
    before = (tmp_path / "inputs.npz").stat()
    np.savez(tmp_path / "inputs.npz", x=normal(4, 64, seed=9))
    os.utime(tmp_path / "inputs.npz", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run(tmp_path, cache, model, {"only": HOST}).code == 0
    assert len(set((cache.root / "references").glob("*/y.npy"))) == 2 * len(first) > 0


def test_bad_input_leaves_the_last_run_alone(tmp_path, cache):
    model = small_network(tmp_path)
    first = run(tmp_path, cache, model, {"only": HOST}).results
    (tmp_path / "model.onnx").write_bytes(b"not a model")
    second = run(tmp_path, cache, model, {"only": HOST})
    assert (second.code, second.results) == (2, first)


def test_the_default_folder_is_linked_as_latest_and_only_picks_cells(tmp_path, cache):
    write_matrix(tmp_path, small_network(tmp_path), dict.fromkeys("abc", HOST), precisions=["fp32", "fp16"])
    assert finish(start(tmp_path, cache, "run", "--only", "c/fp16"), tmp_path).code == 0
    cells = json.loads((tmp_path / "reports/latest/results.json").read_text())["cells"]
    assert [(cell["environment"], cell["precision"]) for cell in cells] == [("a", "fp16"), ("c", "fp16")]
    assert (tmp_path / "reports/index.html").exists()
    assert 'href="../index.html"' in (tmp_path / "reports/latest/report.html").read_text()


def test_the_python_api(tmp_path):
    write_matrix(tmp_path, small_network(tmp_path), {"only": HOST})
    assert trtmatrix.run(tmp_path / "matrix.yaml", out=tmp_path / "out").verdict == "pass"
    assert trtmatrix.load(tmp_path / "out").frame()["environment"].tolist() == ["only"]
    with pytest.raises(trtmatrix.InputError):
        trtmatrix.run(tmp_path / "absent.yaml")


def test_a_waived_inaccuracy_does_not_switch_the_latency_gate_off(tmp_path, cache):
    off = "outputs[0] *= 1.01"
    environments = {
        "old": planted(tmp_path, off),
        "new": planted(tmp_path, f"{off}; time.sleep(0.01)", "slow"),
    }
    accept = [{"kind": "inaccurate", "reason": "known"}]
    outcome = run(
        tmp_path, cache, small_network(tmp_path), environments, accept=accept, gates={"latency": "5%"}
    )
    assert list(outcome.findings("new")) == ["slower"]


def test_one_wild_result_among_many_last_bit_ones_fails(tmp_path, cache):
    jitter = "outputs[0] *= 1 + np.random.randint(0, 2, outputs[0].shape) * np.float32(1.2e-7)"
    wild = planted(tmp_path, f"{jitter}\nif call == 25: outputs[0][0, 0] = 1e6", "wild")
    outcome = run(tmp_path, cache, small_network(tmp_path), {"old": planted(tmp_path, jitter), "new": wild})
    assert "more than rounding explains" in outcome.findings("new")["nondeterministic"]


def test_quantizing_that_ruins_the_labels_fails(tmp_path, cache):
    text = "g (float[N, 64] x) => (int64[N] y) { a = MatMul(x, w) y = ArgMax<axis = 1, keepdims = 0>(a) }"
    model = save_model(tmp_path, text, {"w": normal(64, 64, seed=1)}, {"x": normal(16, 64)})
    np.savez(tmp_path / "calibration.npz", x=normal(16, 64, scale=1e4))
    model |= {"calibration": "calibration.npz"}
    outcome = run(tmp_path, cache, model, {"only": HOST}, precisions=["int8"])
    assert "Check the calibration data" in outcome.findings("only", "int8")["inaccurate"]


def test_expected_judges_a_model_that_is_already_quantized(tmp_path, cache):
    text = (
        "g (float[4, 8] x) => (float[4, 8] y) { q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }"
    )
    model = save_model(
        tmp_path, text, {"s": np.array(0.05, "f"), "z": np.array(0, "i1")}, {"x": normal(4, 8)}
    )
    np.savez(tmp_path / "expected.npz", y=normal(4, 8, seed=5))
    assert (
        run(tmp_path, cache, model | {"expected": "expected.npz"}, {"only": HOST}, precisions=["int8"]).code
        == 1
    )


def test_expected_outputs_saved_as_fp16_and_very_long_names(tmp_path, cache):
    name = "y" * 600
    text = f"g (float[4, 64] {name}x) => (float[4, 64] {name}) {{ {name} = Tanh({name}x) }}"
    model = save_model(tmp_path, text, {}, {f"{name}x": normal(4, 64)}) | {"expected": "expected.npz"}
    np.savez(tmp_path / "expected.npz", **{name: np.tanh(normal(4, 64)).astype(np.float16)})
    outcome = upgrade(tmp_path, cache, model, "outputs[0] *= 1.01")
    assert "inaccurate" in outcome.findings("new")
    assert not outcome.cell("old")["findings"]


@pytest.mark.parametrize(
    ("code", "cause"), [("def other(): ...", "has no function score"), ("import absent", "No module named")]
)
def test_a_broken_metric_is_refused_before_the_last_run_is_replaced(tmp_path, cache, code, cause):
    model = small_network(tmp_path)
    before = run(tmp_path, cache, model, {"only": HOST}).results
    (tmp_path / "metric.py").write_text(code)
    refused = run(tmp_path, cache, model | {"metrics": ["metric.py:score"]}, {"only": HOST})
    assert (refused.code, refused.results) == (2, before)
    assert cause in refused.output


@pytest.mark.parametrize("arguments", [("--verbose", "run"), ("run", "-v")])
def test_verbose_shows_the_log_that_the_run_keeps(tmp_path, cache, arguments):
    write_matrix(tmp_path, small_network(tmp_path), {"only": HOST})
    outcome = finish(start(tmp_path, cache, *arguments, "--out", "out"), tmp_path)
    lines = (outcome.folder / "run.log").read_text().splitlines()
    assert any("only: loaded" in line for line in lines)
    assert all(line in outcome.output for line in lines)
    assert {check["state"] for check in outcome.cell("only")["checks"]} == {"made"}
