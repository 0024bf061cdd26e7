"""The gates' figures on a real GPU. These need it to themselves: no xdist. `-s` shows the figures."""

import pytest

from tests.gpu import UNDER_TEST
from tests.matrix.harness import normal, save_model, write_matrix
from trtmatrix.checks.timing.alone import measure_alone
from trtmatrix.checks.timing.cell import GLANCE, MEMORY, Series
from trtmatrix.checks.timing.groups import TimingGroup
from trtmatrix.checks.timing.rounds import time_wave
from trtmatrix.config.loading import load_settings
from trtmatrix.config.plan import expand, plan_cells
from trtmatrix.core.gates import GAUGES, as_cost
from trtmatrix.judge.speed import figures
from trtmatrix.pipeline.group import Group
from trtmatrix.prepare.materials import Materials
from trtmatrix.runtime.context import open_context
from trtmatrix.store.cache import Cache

pytestmark = pytest.mark.gpu

BUFFER_BYTES = 16 << 20  # Large, so that the GPU's side sets the pace and not Python.


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gauges")
    text = "g (float[4096, 1024] x) => (float[4096, 1024] y) { y = MatMul(x, w) }"
    model = save_model(folder, text, {"w": normal(1024, 1024, scale=0.03)}, {"x": normal(4096, 1024)})
    write_matrix(folder, model, {"gpu": UNDER_TEST}, precisions=["tf32"], determinism={"builds": 1})
    settings = load_settings(folder / "matrix.yaml")
    with open_context(Materials(settings, Cache(folder / "cache"), print), folder) as context:
        group = Group(context, plan_cells(settings, expand(settings)), folder)
        group.check()
        assert group.to_time, group.cells()[0].reason
        (cell,) = TimingGroup(context, group.to_time, among=1).cells
        time_wave(context, {cell: {Series("latency", cell.captures)}}, 0)
        for index in (1, 2):
            busy = {Series(name, cell.captures) for name in ("throughput", "energy")}
            print(time_wave(context, {cell: busy}, index))
            measure_alone(context, {cell: {MEMORY}}, index)
    print(cell.failure, cell.passing_failures, cell.unmeasurable, cell.unsteady)
    return cell


def values(cell, series):
    return [sample.values("value")[0] for sample in cell.series[series].values()]


@pytest.mark.parametrize("gate", ["memory", "throughput", "energy"])
def test_it_repeats_within_its_stated_noise(cell, gate):
    found = values(cell, Series(gate, cell.captures and gate != "memory"))
    print(gate, [GAUGES[gate].show(as_cost(gate, each)) for each in found])
    assert len(found) == 2
    assert max(found) / min(found) < 1 + GAUGES[gate].spread


def test_the_figures_agree_with_what_else_is_known(cell):
    ms, estimate = (
        figures(cell.rounds, cell.captures).end_to_end_ms,
        cell.checked.execution.facts.memory_bytes,
    )
    glance, peak = (max(values(cell, series), default=0) for series in (GLANCE, MEMORY))
    joules, busy_ms = (max(values(cell, Series(name, cell.captures))) for name in ("energy", "throughput"))
    print(f"{estimate=} {glance=} {peak=} end to end {ms=:.3f} {busy_ms=:.3f} watts={joules / ms * 1e3:.0f}")
    assert 2 * BUFFER_BYTES < glance < 1.25 * peak < 2.5 * glance
    assert ms / 4 < busy_ms < 1.5 * ms
    assert 2 < joules / ms * 1e3 < 1500
