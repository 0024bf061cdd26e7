"""report.html. The most pressing cells get their details first, so that the file stays small at any size."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from trtmatrix.core import words
from trtmatrix.core.grouping import grouped
from trtmatrix.core.pairs import baseline_finder
from trtmatrix.core.results import Cell, Results
from trtmatrix.report.decision import decisions, headline, passed_without_tensorrt, target_verdicts
from trtmatrix.report.differences import Difference, differences
from trtmatrix.report.html import macros, render
from trtmatrix.report.links import cell_anchor, command, file_link, index_link
from trtmatrix.report.network import network_rows
from trtmatrix.report.overview import COLUMNS, row, urgency
from trtmatrix.report.panels import panels, tried_cells
from trtmatrix.report.points import sentence
from trtmatrix.report.reasons import opening, reasons
from trtmatrix.store.runs import LAYERS_FILE, WORKER_LOG, load_layers

_DETAIL_BYTES = 4_500_000
_NETWORK_BYTES = 2_000_000
_SEARCHED_NODES = 50


@dataclass(frozen=True)
class Entry:
    """A cell with what the page knows about it."""

    cell: Cell
    anchor: str
    baseline: Cell | None
    differences: list[Difference]
    command: str
    link: Callable[[str], str | None]
    """To a place in the run folder, if a file is there."""

    @property
    def files(self) -> dict[str, str]:
        """Links to the files in the cell's folder, by name."""
        names = (WORKER_LOG, LAYERS_FILE) if self.cell.folder else ()
        return {name: link for name in names if (link := self.link(f"{self.cell.folder}/{name}"))}

    @property
    def keywords(self) -> str:
        """What the filter finds it by."""
        cell = self.cell
        nodes = [node for each in cell.findings for node in each.nodes]
        nodes += [node for each in cell.explanations for node in each.nodes]
        name = f"{cell.id}{words.on(cell.target)}"
        speed = (cell.latency.verdict or "") if cell.latency else ""
        found = [name, words.state(cell), *words.kinds(cell), words.determinism(cell), speed]
        return " ".join(filter(None, found + list(dict.fromkeys(nodes))[:_SEARCHED_NODES]))

    @property
    def pressing(self) -> bool:
        return words.state(self.cell) in ("fail", "undecided", "warning")


def report_page(
    results: Results, folder: Path, layers_in: Path | None = None, network_bytes: int = _NETWORK_BYTES
) -> str:
    """`layers_in` is the original run, for a copy that holds no layers.json."""
    tried = {id(cell) for cell in tried_cells(results) if words.state(cell) != "skipped"}
    measured = [entry for entry in _entries(results, folder) if id(entry.cell) in tried]
    measured.sort(key=lambda entry: urgency(entry.cell))
    anchors = {id(entry.cell): entry.anchor for entry in measured}
    return render(
        "report.html",
        results=results,
        headline=headline(results),
        without_tensorrt=passed_without_tensorrt(results),
        targets=target_verdicts(results),
        decisions=decisions(results),
        reasons=reasons,
        opening=opening,
        index=index_link(folder),
        panels=panels(results),
        entries=measured,
        anchor=lambda cell: anchors.get(id(cell)),
        details=_within(_DETAIL_BYTES, measured, macros("measurements.html").measurements),
        networks=_networks(measured, layers_in or folder, network_bytes),
        start_logs={
            (cell.target, cell.environment): cell.log_excerpt
            for cell in results.cells
            if cell.log_excerpt and id(cell) not in tried
        },
        other_differences=_other_differences(measured),
        sentence=sentence,
        columns=COLUMNS,
        row=row,
    )


def _entries(results: Results, folder: Path) -> list[Entry]:
    baseline_of, link = baseline_finder(results.cells), cache(partial(file_link, folder))

    def entry(position: int, cell: Cell) -> Entry:
        baseline = baseline_of(cell)
        repeat = command("trtmatrix run", results.matrix, "--only", str(cell.id))
        changed = differences(baseline, cell, results.environments) if baseline else []
        return Entry(cell, cell_anchor(position), baseline, changed, repeat, link)

    return [entry(position, cell) for position, cell in enumerate(results.cells)]


def _other_differences(entries: list[Entry]) -> dict[tuple[str | None, str], list[str]]:
    """By target and environment, the names of what differs from the baseline besides the release."""
    return {
        key: [what for entry in alike for what, *_ in entry.differences if what not in ("source", "runtime")]
        for key, alike in grouped(entries, lambda entry: (entry.cell.target, entry.cell.environment)).items()
    }


def _networks(entries: list[Entry], folder: Path, budget: int) -> dict[str, str]:
    read = cache(partial(load_layers, folder))

    def view(entry: Entry) -> str:
        network = read(entry.cell.folder)
        baseline = read(entry.baseline.folder) if network and entry.baseline else []
        rows = network_rows(network, baseline)
        markup: str = macros("layers.html").network(rows, entry.baseline if baseline else None)
        return markup

    stored = [entry for entry in entries if file_link(folder, f"{entry.cell.folder}/{LAYERS_FILE}")]
    return _within(budget, stored, view)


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
