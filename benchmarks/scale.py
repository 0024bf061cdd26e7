"""The commands on large inputs. No peer does these.

python -m benchmarks.scale [commands] [cells] [outputs]
"""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.timing import Row, seconds, seconds_and_megabytes, show
from tests.checks.nights import night, store
from tests.matrix.harness import HOST, normal, save_model, small_network, write_matrix
from tests.report import samples
from trtmatrix.store.runs import save_results

TRTMATRIX = Path(sys.executable).with_name("trtmatrix")


def row(work: str, ours: float, unit: str = "s") -> Row:
    return Row(work=work, ours=ours, peer=None, unit=unit)


def commands(folder: Path) -> list[Row]:
    def usual(*command: object) -> float:
        return median(seconds(command) for _ in range(5))

    model = small_network(folder)
    environments = {f"e{index}": HOST for index in range(10)}
    write_matrix(folder, None, environments, models={f"m{index}": model for index in range(100)})
    (run := folder / "run").mkdir()
    results = samples.large(1000)
    samples.write_layers(results, run, count=600)
    save_results(results, run)
    for number in range(1000):
        store(folder / "reports", night(number))
    index = "import sys, trtmatrix.report.history.index as i; i.write_index(i.Path(sys.argv[1]))"
    return [
        row("--help", usual(TRTMATRIX, "--help")),
        row("plan, 1,000 cells", usual(TRTMATRIX, "plan", folder / "matrix.yaml")),
        row("report, 1,000 cells of 600 layers", usual(TRTMATRIX, "report", run)),
        row("its size", (run / "report.html").stat().st_size / 1e6, "MB"),
        row("index, 1,000 runs", usual(sys.executable, "-c", index, folder / "reports")),
        row(
            "load(...).frame(), 1,000 cells",
            usual(sys.executable, "-c", f"import trtmatrix; trtmatrix.load('{run}').frame()"),
        ),
    ]


def cells(folder: Path) -> list[Row]:
    model, rows = small_network(folder), []
    for count in (2, 20):
        write_matrix(
            folder, None, {"old": HOST, "new": HOST}, models={f"m{index}": model for index in range(count)}
        )
        rows += _run(folder, f"{2 * count} small cells")
    return rows


def outputs(folder: Path) -> list[Row]:
    text = """g (float[1, 4096] x) => (float[16384, 4096] y) {
        shape = Constant<value = int64[2] {16384, 4096}>() a = Tanh(x) y = Expand(a, shape) }"""
    rows = []
    for batches in (4, 40):
        write_matrix(folder, save_model(folder, text, {}, {"x": normal(batches, 4096)}), {"only": HOST})
        rows += _run(folder, f"{batches / 4:.0f} GiB of outputs")
    return rows


def _run(folder: Path, work: str) -> list[Row]:
    """The memory is the orchestrator's own. Workers need what their model needs."""
    os.environ["TRTMATRIX_CACHE"] = tempfile.mkdtemp(dir=folder)
    taken, megabytes = seconds_and_megabytes(
        [TRTMATRIX, "run", folder / "matrix.yaml", "--out", folder / "out"]
    )
    return [row(f"run, {work}", taken), row("its peak memory", megabytes, "MB")]


def measure(*parts: str) -> list[Row]:
    rows = []
    for part in parts or ("commands", "cells", "outputs"):
        with tempfile.TemporaryDirectory() as scratch:
            rows += globals()[part](Path(scratch))
    return rows


if __name__ == "__main__":
    show(measure(*sys.argv[1:]))
