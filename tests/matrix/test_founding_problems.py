"""Faults that users have really met, planted in the real runtime and caught under default settings."""

import numpy as np
import pytest

from tests.matrix.harness import HOST, normal, run, save_model, small_network, upgrade

LOGITS = [8.879764, -8.72452, -10.623482, -11.822342, -12.868923, -11.805139, -13.092369, -11.573037]
LOGITS += [-11.112819, -11.025951]


def test_small_probabilities_that_are_three_times_too_large(tmp_path, cache):
    text = "g (float[1, 10] x) => (float[1, 10] y) { y = Sigmoid(x) }"
    model = save_model(tmp_path, text, inputs={"x": np.array([LOGITS], np.float64)})
    shifted = "return [(1 / (1 + np.exp(-1.0 - feed['x']))).astype(np.float32)]"
    outcome = upgrade(tmp_path, cache, model, shifted, precisions=["fp32", "fp16"])
    assert outcome.code == 1
    for precision in ("fp32", "fp16"):
        assert "inaccurate" in outcome.findings("new", precision)
        assert not outcome.findings("old", precision) | outcome.findings("old", precision, "warning")
        assert outcome.cell("new", precision)["audit"]["layer_share"]
    assert "float64" in " ".join(outcome.results["models"][0]["notes"])


def convolutions(folder, rows=2):
    text = """g (float[N, 3, 16, 16] x) => (float[N, 4, 16, 16] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, w) b = Relu(a) y = Conv<pads = [1, 1, 1, 1]>(b, v) }"""
    weights = {"w": normal(8, 3, 3, 3, scale=0.2), "v": normal(4, 8, 3, 3, scale=0.2)}
    return save_model(folder, text, weights, {"x": normal(rows, 3, 16, 16)})


def test_right_values_in_the_wrong_order(tmp_path, cache):
    scrambled = "return [outputs[0].transpose(0, 2, 3, 1).reshape(outputs[0].shape)]"
    outcome = upgrade(tmp_path, cache, convolutions(tmp_path), scrambled)
    assert "NHWC instead of NCHW" in outcome.findings("new")["inaccurate"]


ON_A_THREAD = "threading.current_thread() is not threading.main_thread()"
STRESS = {"determinism": {"threads": 20, "rounds": 100}}


def test_threads_that_differ_in_the_last_bits(tmp_path, cache):
    fault = f"if {ON_A_THREAD}: outputs[0][0, 0] += 1e-6 * (call % 3)"
    outcome = upgrade(tmp_path, cache, small_network(tmp_path), fault, **STRESS)
    assert "within rounding" in outcome.findings("new")["nondeterministic"]
    probes = outcome.cell("new")["determinism"]
    assert (probes["threads"]["runs"], probes["threads"]["distinct"]) == (2000, 3)
    assert 0 < probes["threads"]["classes"][1]["max_abs"] < 3e-6
    assert probes["repeats"]["distinct"] == probes["processes"]["distinct"] == 1


def test_odd_results_are_tied_to_failed_executions(tmp_path, cache):
    now = "next(vars(fault).setdefault('calls', itertools.count())) % 32 == 0"
    fault = f"if {ON_A_THREAD} and {now}: raise RuntimeError('Cuda Error in execute: 77')"
    outcome = upgrade(tmp_path, cache, small_network(tmp_path), fault, **STRESS)
    assert "Cuda Error in execute" in outcome.findings("new")["nondeterministic"]
    usual, odd = outcome.cell("new")["determinism"]["threads"]["classes"]
    assert (usual["errors"], odd["errors"]) == (0, odd["count"])
    assert odd["count"] == 63


def test_threads_that_get_each_others_results(tmp_path, cache):
    fault = """
        fault.shared = outputs[0].copy()
        time.sleep(0.02)
        return [fault.shared]"""
    findings = upgrade(tmp_path, cache, small_network(tmp_path), fault).findings("new")
    assert findings.keys() & {"nondeterministic", "failed"}


def test_results_that_go_wrong_only_after_many_calls(tmp_path, cache):
    outcome = upgrade(tmp_path, cache, small_network(tmp_path), "if call > 100: outputs[0][:] = 0")
    assert "more than rounding explains" in outcome.findings("new")["nondeterministic"]


def test_only_the_first_call_differs(tmp_path, cache):
    outcome = upgrade(tmp_path, cache, small_network(tmp_path), "if call == 0: outputs[0][0, 0] += 1e-6")
    assert "Only the first call differs" in outcome.findings("new")["nondeterministic"]


def test_last_bits_that_differ_between_processes_are_a_note(tmp_path, cache):
    outcome = upgrade(tmp_path, cache, small_network(tmp_path), "outputs[0] *= 1 + os.getpid() % 29 * 1.2e-7")
    assert outcome.code == 0
    assert "fresh processes" in outcome.findings("new", severity="note")["nondeterministic"]


def test_identical_rows_that_come_out_differently(tmp_path, cache):
    outcome = upgrade(tmp_path, cache, convolutions(tmp_path), "outputs[0][1:, :, -1, :8] = 0")
    assert "96.88% of its values agree" in outcome.findings("new")["batch-dependent"]


def test_a_fault_that_only_a_single_row_shows(tmp_path, cache):
    outcome = upgrade(tmp_path, cache, convolutions(tmp_path), "if len(outputs[0]) == 1: outputs[0] *= 1.01")
    assert list(outcome.findings("new")) == ["batch-dependent"]


def test_a_model_that_mixes_its_rows_gets_no_batch_check(tmp_path, cache):
    text = "g (float[N, 8] x) => (float[N, 8] y) { y = Softmax<axis = 0>(x) }"
    outcome = run(tmp_path, cache, save_model(tmp_path, text, inputs={"x": normal(4, 8)}), {"only": HOST})
    assert outcome.code == 0
    assert outcome.cell("only")["determinism"]["identical-rows"]["not_measured"]


def test_rows_that_depend_on_each_other_ever_so_slightly_blame_no_runtime(tmp_path, cache):
    text = """g (float[N, 8] x) => (float[N, 8] y) { m = ReduceMean<axes = [0]>(x)
        slight = Constant<value = float {0.0001}>() d = Mul(m, slight) y = Add(x, d) }"""
    assert (
        run(tmp_path, cache, save_model(tmp_path, text, inputs={"x": normal(4, 8)}), {"only": HOST}).code == 0
    )


def test_elements_that_were_never_written(tmp_path, cache):
    outcome = upgrade(tmp_path, cache, convolutions(tmp_path), "outputs[0].view(np.uint8)[-1, -1] = 0xFF")
    assert "256 were never written" in outcome.findings("new")["non-finite"]


IDENTITY = "g ({0}[4] x) => ({0}[4] y, {0}[4] z) {{ y = Identity(x) z = Neg(x) }}"


@pytest.mark.parametrize(
    ("kind", "value", "fault"),
    [
        ("float", np.float32(3e-6), "outputs[0][:] = 1e-6"),
        ("float", np.float32(3e-6), "outputs[0][:] = 0"),
        ("int64", np.int64(128000), "outputs[0][2] += 1"),
        ("int64", np.int64(2**60), "outputs[0][2] += 1"),
        ("float", np.float32(1), "return outputs[:1]"),
    ],
    ids=["tiny", "zeros", "off-by-one", "off-by-one-beyond-float64", "missing-output"],
)
def test_what_absolute_tolerances_let_through(tmp_path, cache, kind, value, fault):
    model = save_model(tmp_path, IDENTITY.format(kind), inputs={"x": np.full(4, value)})
    outcome = upgrade(tmp_path, cache, model, fault)
    assert outcome.code == 1
    assert "inaccurate" in outcome.findings("new")


@pytest.mark.parametrize("rows", [0, 1], ids=["empty", "1-of-64"])
def test_an_incomplete_reference_is_refused(tmp_path, cache, rows):
    np.savez(tmp_path / "expected.npz", **({"y": normal(rows, 64)} if rows else {}))
    outcome = run(tmp_path, cache, small_network(tmp_path, 64) | {"expected": "expected.npz"}, {"only": HOST})
    assert outcome.code == 2
    assert "expected" in outcome.output


def test_synthetic_tokens_reach_the_whole_embedding(tmp_path, cache):
    text = "g (int64[2, 16] ids) => (float[2, 16, 8] y) { y = Gather(table, ids) }"
    model = save_model(tmp_path, text, {"table": normal(1000, 8)})
    outcome = upgrade(tmp_path, cache, model, "outputs[0][feed['ids'] > 1] = 0")
    assert "inaccurate" in outcome.findings("new")
    assert outcome.results["models"][0]["synthetic_inputs"]
