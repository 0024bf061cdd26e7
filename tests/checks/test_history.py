from datetime import datetime

import numpy as np
import pytest

from tests.checks.nights import night, store
from tests.report.samples import change
from trtmatrix.checks.history.series import Point
from trtmatrix.checks.history.steps import fresh_steps, steps_of
from trtmatrix.commands.run import with_history
from trtmatrix.config.plan import plan_cells
from trtmatrix.config.settings import Settings

SEEDS = range(200)
NOISE = {
    "gpu": lambda random, runs: random.normal(1, 0.005, runs),
    "cpu": lambda random, runs: random.uniform(0.9, 1.1, runs),
    "busy cpu": lambda random, runs: random.uniform(0.8, 1.2, runs),
}


def steps_in(values, on_gpu=True):
    points = [
        Point(str(n), datetime.min, on_gpu, {"latency": value}, {}, None) for n, value in enumerate(values)
    ]
    return [int(step.first.run) for step in steps_of(points, "latency")]


def warnings(results, reports):
    return [finding.message for findings in fresh_steps(results, reports) for finding in findings]


@pytest.fixture
def reports(tmp_path):
    for number, noise in enumerate(NOISE["gpu"](np.random.default_rng(0), 60)):
        store(tmp_path / "reports", night(number, noise))
    return tmp_path / "reports"


@pytest.mark.parametrize("runs", [6, 12, 60])
@pytest.mark.parametrize("noise", NOISE)
def test_flat_noise_has_no_step(noise, runs):
    series = [NOISE[noise](np.random.default_rng(seed), runs) for seed in SEEDS]
    assert [steps for values in series if (steps := steps_in(values, noise == "gpu"))] == []


@pytest.mark.parametrize(
    ("noise", "factor", "blur"), [("gpu", 1.08, 0), ("gpu", 0.9, 0), ("cpu", 1.3, 3), ("busy cpu", 1.6, 4)]
)
def test_a_planted_step_is_found(noise, factor, blur):
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        values, place = NOISE[noise](random, 60), random.integers(15, 45)
        values[place:] *= factor
        assert steps_in(values, noise == "gpu") == [pytest.approx(place, abs=blur)], seed


@pytest.mark.parametrize(
    ("values", "on_gpu", "steps"),
    [
        ([1] * 30 + [3] + [1] * 30, True, []),
        ([3] + [1] * 30, True, []),
        ([1] * 30 + [1.03] * 30, True, []),
        ([1] * 4 + [2], True, []),
        ([1] * 5 + [2], True, [5]),
        ([1] * 500 + [1.1] * 4 + [1] * 496, True, [500, 504]),
        ([1] * 20 + [1.2] * 20 + [1.5] * 20, True, [20, 40]),
        ([1] * 30 + [1.4], False, []),
        ([1] * 30 + [1.4] * 2, False, [30]),
        ([1] * 30 + [2], False, [30]),
    ],
)
def test_what_counts_as_a_step(values, on_gpu, steps):
    assert steps_in(values, on_gpu) == steps


def test_all_releases_moving_together_is_a_warning_with_its_cause(reports):
    assert warnings(night(60, driver="590.44"), reports) == []
    results = night(60, 1.2, driver="590.44", power_mode="15W")
    messages = warnings(results, reports)
    assert len(messages) == len(results.cells)
    assert messages[0].startswith("Latency rose 20%")
    assert messages[0].endswith("What changed: driver 580.65 → 590.44; power mode none → 15W.")
    assert {cell.verdict for cell in results.cells} == {"pass"}


def test_a_step_in_error_names_a_new_image_and_model(reports):
    results = night(60, error=10)
    change(results.environments[0], digest="sha256:" + "a" * 64)
    change(results.models[0], digest="b" * 32)
    message = warnings(results, reports)[0]
    assert message.startswith("Error rose")
    assert "image digest sha256:" in message and "→ sha256:aaaaaaaaaaaa;" in message
    assert "model 5f0c5f0c5f0c → bbbbbbbbbbbb" in message


def test_the_warning_ends_once_the_new_level_is_history(reports):
    warned = []
    for number in range(60, 67):
        store(reports, night(number, 1.2))  # A resumed run is already stored, and is not its own history.
        warned.append(bool(warnings(night(number, 1.2), reports)))
    assert warned == [True] * 5 + [False] * 2


def test_history_belongs_to_one_machine_and_matrix(reports):
    assert warnings(night(60, 2, name="bench-2"), reports) == []
    assert warnings(night(60, 2, gpu="NVIDIA T4"), reports) == []
    assert warnings(night(60, 2).model_copy(update={"matrix": "other.yaml"}), reports) == []
    assert warnings(night(60, 2).model_copy(update={"matrix": str(reports.parent / "matrix.yaml")}), reports)


def test_a_first_run_has_no_history(tmp_path):
    assert warnings(night(0), tmp_path / "reports") == []


def test_a_step_can_be_accepted(reports):
    results = night(60, 1.2)
    accept = [{"kind": "history-step", "reason": "a new fan"}]
    models, environments = (
        {cell.model: "m.onnx" for cell in results.cells},
        {cell.environment: {} for cell in results.cells},
    )
    settings = Settings(models=models, environments=environments, accept=accept)
    cells = with_history(results, plan_cells(settings, [cell.id for cell in results.cells]), reports).cells
    assert {finding.accepted for cell in cells for finding in cell.findings} == {"a new fan"}
