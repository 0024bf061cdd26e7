"""Stored runs with made-up figures, one a night."""

from datetime import UTC, datetime, timedelta

from tests.report import samples
from tests.report.samples import change
from trtmatrix.store.outputs import RESULTS
from trtmatrix.store.runs import MARKER


def night(number, slowdown=1.0, error=1.0, **host):
    """Twelve passing cells, all of whose latencies and errors are scaled alike."""
    results = samples.passing()
    change(results, started=datetime(2025, 1, 1, 2, 30, tzinfo=UTC) + timedelta(days=number))
    change(results, hosts=[results.hosts[0].model_copy(update=host)])
    for cell in results.cells:
        change(cell.latency, median_ms=cell.latency.median_ms * slowdown)
        change(cell.accuracy.outputs[0], rel_l2=cell.accuracy.outputs[0].rel_l2 * error)
    return results


def store(reports, results, name=None):
    folder = reports / (name or f"{results.started:%Y-%m-%d_%H-%M-%S}")
    folder.mkdir(parents=True)
    (folder / MARKER).touch()
    (folder / RESULTS).write_text(results.model_dump_json(indent=1), encoding="utf-8")
    (folder / "report.html").write_text("<!doctype html><link rel=icon href=data:,><title>A report</title>")
    (folder / "summary.md").write_text(f"# {results.verdict} ✓\n", encoding="utf-8")
    return folder
