"""reports/index.html: the stored runs, what changed between them, and each cell over time."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from os import fsencode
from pathlib import Path
from urllib.parse import quote

from trtmatrix.checks.history.series import History, Key, Machine, Point, read_history
from trtmatrix.checks.history.steps import QUANTITIES, Step, steps_of
from trtmatrix.checks.history.verdicts import verdict_changes, verdicts_of
from trtmatrix.report.history.plots import Plot, plot
from trtmatrix.report.html import render
from trtmatrix.report.links import cell_anchor
from trtmatrix.store.catalog import INDEX, INDEX_SIGNATURE, StoredRun, has_index, matrix_name, stored_runs
from trtmatrix.store.files import write_atomically
from trtmatrix.store.flock import locked
from trtmatrix.store.outputs import RESULTS

# These bound the page's size, whatever is stored.
_RUNS = 1000
_CELLS = 240
_EVENTS = 40
_POINTS = 40_000


@dataclass(frozen=True)
class Row:
    name: str
    link: str | None
    started: datetime
    state: str
    """A verdict, or why there is none."""
    matrix: str = ""
    machines: list[str] = field(default_factory=list)
    seconds: float | None = None
    only: str | None = None
    tone: str = "note"
    """Neutral for a pass that tested no TensorRT, or that history did not read far enough back to tell."""


@dataclass(frozen=True)
class Card:
    key: Key
    anchor: str
    plots: list[Plot]
    latest: Point


@dataclass(frozen=True)
class Section:
    """The cells of one matrix on one machine. They share their horizontal axis."""

    machine: Machine
    matrix: str
    dates: list[datetime]
    cards: list[Card]


def write_index(reports: Path) -> None:
    """Leaves an index.html that is not ours as it is."""
    page = reports / INDEX
    if not reports.is_dir() or page.is_symlink() or (page.exists() and not has_index(reports)):
        return
    with locked(reports):  # Of two runs that end together, the later writer has seen both.
        runs = stored_runs(reports)
        if runs or page.exists():
            write_atomically(page, _page(runs))


def _page(runs: list[StoredRun]) -> str:
    history, damaged = read_history(runs)
    steps = {
        key: [s for each in QUANTITIES for s in steps_of(points, each)] for key, points in history.items()
    }
    # Where not all fit: the cells of the newest runs, and of those the ones that stepped.
    measured = [key for key in history if any(each.values for each in history[key])]
    ranked = sorted(measured, key=lambda key: (history[key][-1].started, bool(steps[key])), reverse=True)
    sections = _sections(history, steps, ranked[:_CELLS])
    events = _events(steps)
    listed = runs[-_RUNS:]
    verdicts, changes = verdicts_of(history, listed), verdict_changes(history, listed)
    return render(
        "history/index.html",
        signature=INDEX_SIGNATURE,
        rows={run.folder.name: _row(run, run.folder in damaged, verdicts) for run in listed[::-1]},
        runs=len(runs),
        changes=changes[:_EVENTS],
        more_changes=len(changes[_EVENTS:]),
        cell_anchor=cell_anchor,
        events=events[:_EVENTS],
        more_events=len(events[_EVENTS:]),
        sections=sections,
        anchors={card.key: card.anchor for section in sections for card in section.cards},
        more_cells=len(ranked[_CELLS:]),
    )


def _row(run: StoredRun, damaged: bool, verdicts: dict[str, str]) -> Row:
    name, heading = run.folder.name, run.heading
    link = f"./{quote(fsencode(name))}/report.html" if (run.folder / "report.html").is_file() else None
    if heading is None or damaged:
        return Row(name, link, run.started, "unreadable" if (run.folder / RESULTS).exists() else "unfinished")
    state = verdicts.get(name, heading.verdict) if heading.complete else "unfinished"
    tone = state if state in ("fail", "undecided") or verdicts.get(name) == "pass" else "note"
    matrix = matrix_name(heading.matrix, run.folder.parent)
    machines = [host.name for host in heading.hosts]
    return Row(name, link, run.started, state, matrix, machines, heading.seconds, heading.only, tone)


def _sections(history: History, steps: dict[Key, list[Step]], keys: list[Key]) -> list[Section]:
    groups = defaultdict(list)
    for key in keys:
        groups[key.machine, key.matrix].append(key)
    room = min(300, _POINTS // (sum(len(history[key][-1].values) for key in keys) or 1))
    sections: list[Section] = []
    for (machine, matrix), members in groups.items():
        dates = sorted({(point.started, point.run) for key in members for point in history[key]})
        places = {run: place for place, (_, run) in enumerate(dates)}
        cards = []
        for number, key in enumerate(members):
            plots = [plot(history[key], each, steps[key], places, room) for each in QUANTITIES]
            anchor = f"cell-{len(sections)}-{number}"
            cards.append(Card(key, anchor, [each for each in plots if each], history[key][-1]))
        sections.append(Section(machine, matrix, [date for date, _ in dates], cards))
    return sections


def _events(steps: dict[Key, list[Step]]) -> list[list[tuple[Key, Step]]]:
    """Steps that share a run, a machine and a cause, newest first. A new driver is one event, not fifty."""
    events = defaultdict(list)
    for key, found in steps.items():
        for step in found:
            events[step.first.started, step.first.run, key.machine, step.changes].append((key, step))
    return [events[event] for event in sorted(events, reverse=True)]
