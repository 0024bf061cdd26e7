"""Runs whose verdict, or a cell's, is not that of the run before. Unlike a step, this needs only two runs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from trtmatrix.checks.history.series import History, Point
from trtmatrix.checks.history.steps import changed_facts
from trtmatrix.core import words
from trtmatrix.core.grouping import grouped
from trtmatrix.store.catalog import StoredRun, matrix_name

WITHOUT_TENSORRT = "pass, without TensorRT"
_URGENCY = ["fail", "undecided", "no result"]

_Cells = dict[tuple[str, str], Point]
"""By target and name."""


class CellChange(NamedTuple):
    name: str
    before: Point | None
    after: Point | None

    @property
    def states(self) -> list[str]:
        return [point.outcome.state for point in (self.before, self.after) if point]


@dataclass(frozen=True)
class VerdictChange:
    run: str
    previous: str
    cells: list[CellChange]
    changes: dict[str, list[str]]
    """What differs between the two runs, by the environments of those cells and their baselines."""


def verdicts_of(history: History, runs: Sequence[StoredRun]) -> dict[str, str]:
    """By folder name, for the runs that history has read."""
    by_run, verdicts = _by_run(history), {}
    for run in runs:
        if run.heading and (cells := by_run.get(run.folder.name)):
            tested = run.heading.verdict != "pass" or any(each.outcome.tensorrt for each in cells.values())
            verdicts[run.folder.name] = run.heading.verdict if tested else WITHOUT_TENSORRT
    return verdicts


def verdict_changes(history: History, runs: Sequence[StoredRun]) -> list[VerdictChange]:
    """Newest first. Each whole run is held against the last of its matrix, on its machine if there is one."""
    by_run, verdicts = _by_run(history), verdicts_of(history, runs)
    last: dict[tuple[str, ...], str] = {}
    found = []
    for run in runs:
        if not (run.heading and run.heading.whole and (name := run.folder.name) in verdicts):
            continue
        anywhere = (matrix_name(run.heading.matrix, run.folder.parent),)
        here = (*anywhere, *sorted(host.name for host in run.heading.hosts))
        if previous := last.get(here) or last.get(anywhere):
            before, after = by_run[previous], by_run[name]
            cells = _changed_cells(before, after, verdicts[previous] != verdicts[name])
            if cells or verdicts[previous] != verdicts[name]:
                found.append(VerdictChange(name, previous, cells, _changes(cells, before, after)))
        last[here] = last[anywhere] = name
    return found[::-1]


def _by_run(history: History) -> dict[str, _Cells]:
    by_run: dict[str, _Cells] = defaultdict(dict)
    for key, points in history.items():
        for point in points:
            by_run[point.run][key.target, key.cell] = point
    return by_run


def _changed_cells(before: _Cells, after: _Cells, verdict_changed: bool) -> list[CellChange]:
    """Failing ones first. A sound cell that came or went is news only if that moved the verdict."""
    pairs = (CellChange(key[1] + words.on(key[0]), before.get(key), after.get(key)) for key in after | before)
    changed = [each for each in pairs if len(each.states) == 1 or len(set(each.states)) == 2]
    news = [each for each in changed if len(each.states) == 2 or each.states[0] in _URGENCY]
    ranked = sorted(news, key=lambda each: [not each.after or each.states[-1] != state for state in _URGENCY])
    return ranked or (changed if verdict_changed else [])


def _changes(cells: list[CellChange], before: _Cells, after: _Cells) -> dict[str, list[str]]:
    places = defaultdict(list)
    for cell in cells:
        for environment, change in _changes_of(cell, before, after):
            places[change].append(environment)
    return grouped(places, lambda change: words.some(places[change]))


def _changes_of(cell: CellChange, before: _Cells, after: _Cells) -> Iterator[tuple[str, str]]:
    if not (cell.before and cell.after):
        point = cell.after or cell.before
        assert point
        release = f" with runtime {point.facts['runtime']}" if "runtime" in point.facts else ""
        yield point.outcome.environment, f"cells {'added' if cell.after else 'removed'}{release}"
        return
    baseline = cell.after.outcome.baseline
    for old, new in (cell.before, cell.after), (before.get(baseline), after.get(baseline)):
        if old and new:
            was, now = (each.outcome.settings | each.facts for each in (old, new))
            # What one run never got as far as recording is unknown, not different. The release comes first.
            known = [name for name in ("runtime", *now) if was.get(name) and now.get(name)]
            for change in changed_facts(*({name: facts[name] for name in known} for facts in (was, now))):
                yield new.outcome.environment, change
