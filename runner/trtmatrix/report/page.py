"""report.html. The most pressing cells get their details first, so that the file stays small at any size."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from urllib.parse import quote

from trtmatrix.core import words
from trtmatrix.core.grouping import grouped
from trtmatrix.core.pairs import baseline_finder
from trtmatrix.core.results import Cell, Results
from trtmatrix.report.decision import decisions, headline, passed_without_tensorrt, target_verdicts
from trtmatrix.report.differences import Difference, differences
from trtmatrix.report.html import macros, render
from trtmatrix.report.network import network_rows
from trtmatrix.report.overview import COLUMNS, row, urgency
from trtmatrix.report.panels import panels
from trtmatrix.report.points import sentence
from trtmatrix.store.runs import LAYERS_FILE, WORKER_LOG, load_layers

_DETAIL_BYTES = 4_500_000
_NETWORK_BYTES = 2_000_000


@dataclass(frozen=True)
class Entry:
    """A cell with what the page knows about it."""

    cell: Cell
    anchor: str
    baseline: Cell | None
    differences: list[Difference]
    command: str
    files: dict[str, str]
    """Links to the files in the cell's folder, by name."""

    @property
    def pressing(self) -> bool:
        return words.state(self.cell) in ("fail", "undecided", "warning")


def report_page(results: Results, folder: Path) -> str:
    entries = sorted(_entries(results, folder), key=lambda entry: urgency(entry.cell))
    measured = [entry for entry in entries if entry.cell.status != "skipped" or entry.cell.verdict != "pass"]
    anchors = {id(entry.cell): entry.anchor for entry in measured}
    return render(
        "report.html",
        results=results,
        headline=headline(results),
        without_tensorrt=passed_without_tensorrt(results),
        targets=target_verdicts(results),
        decisions=decisions(results),
        panels=panels(results),
        entries=measured,
        anchor=lambda cell: anchors.get(id(cell)),
        details=_within(_DETAIL_BYTES, measured, macros("measurements.html").measurements),
        networks=_networks(measured, folder),
        other_differences=_other_differences(measured),
        sentence=sentence,
        columns=COLUMNS,
        row=row,
    )


def _entries(results: Results, folder: Path) -> list[Entry]:
    baseline_of = baseline_finder(results.cells)
    matrix = "./" * results.matrix.startswith("-") + results.matrix

    def entry(number: int, cell: Cell) -> Entry:
        baseline = baseline_of(cell)
        command = shlex.join(["trtmatrix", "run", matrix, "--only", str(cell.id)])
        changed = differences(baseline, cell, results.environments) if baseline else []
        return Entry(cell, f"cell-{number}", baseline, changed, command, _files(cell, folder))

    return [entry(number, cell) for number, cell in enumerate(results.cells, 1)]


def _other_differences(entries: list[Entry]) -> dict[tuple[str | None, str], list[str]]:
    """By target and environment, the names of what differs from the baseline besides the release."""
    return {
        key: [what for entry in alike for what, *_ in entry.differences if what not in ("source", "runtime")]
        for key, alike in grouped(entries, lambda entry: (entry.cell.target, entry.cell.environment)).items()
    }


def _files(cell: Cell, folder: Path) -> dict[str, str]:
    if cell.folder is None:
        return {}
    names = (name for name in (WORKER_LOG, LAYERS_FILE) if (folder / cell.folder / name).is_file())
    return {name: "./" + quote(f"{cell.folder}/{name}") for name in names}


def _networks(entries: list[Entry], folder: Path) -> dict[str, str]:
    read = cache(partial(load_layers, folder))

    def view(entry: Entry) -> str:
        network = read(entry.cell.folder)
        baseline = read(entry.baseline.folder) if network and entry.baseline else []
        rows = network_rows(network, baseline)
        markup: str = macros("layers.html").network(rows, entry.baseline if baseline else None)
        return markup

    return _within(_NETWORK_BYTES, [entry for entry in entries if LAYERS_FILE in entry.files], view)


def _within(budget: int, entries: list[Entry], make: Callable[[Entry], str]) -> dict[str, str]:
    """Markup by anchor, for as many entries as fit."""
    made = {}
    for entry in entries:
        markup = make(entry)
        budget -= len(markup.encode(errors="replace"))
        if budget < 0:
            break
        made[entry.anchor] = markup
    return made
