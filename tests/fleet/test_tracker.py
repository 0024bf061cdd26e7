from tests.matrix.harness import HOST, small_network, write_matrix
from tests.report.samples import change
from trtmatrix.config.loading import load_settings
from trtmatrix.config.plan import expand, plan_cells
from trtmatrix.core.results import Explanation
from trtmatrix.fleet.exchange import FileExchange
from trtmatrix.fleet.merging import not_measured
from trtmatrix.fleet.parts import Outcome, Part, orders_of
from trtmatrix.fleet.tracker import PartTracker
from trtmatrix.prepare.materials import Materials


def test_bundles_of_one_cell_stay_apart_by_target(tmp_path, cache):
    write_matrix(tmp_path, small_network(tmp_path), {"only": HOST})
    settings, folder = load_settings(tmp_path / "matrix.yaml"), tmp_path / "out"
    parts = [
        Part(target, "m", orders_of(settings, plan_cells(settings, expand(settings)))["m"])
        for target in ("a b", "a_20b")
    ]
    tracker = PartTracker(Materials(settings, cache, print), parts, folder, resume=False)

    def work():
        for attempt, part in enumerate(parts):
            FileExchange({}, tracker.incoming).append(
                attempt, "repro/x/repro.py", 0o644, part.target.encode()
            )
            measured = not_measured(settings, part, "")
            change(measured.cells[0], explanations=[Explanation(title="", text="", bundle="repro/x")])
            tracker.accept(part, Outcome(measured=measured), tracker.incoming / str(attempt))

    for cell in tracker.complete(work, print).cells:
        assert (folder / cell.explanations[0].bundle / "repro.py").read_text() == cell.target
    assert not tracker.incoming.exists()
