"""Compares each cell's layers with its baseline's, and says where a slower cell lost its time."""

from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

from trtmatrix.core import words
from trtmatrix.core.pairs import baseline_finder
from trtmatrix.core.results import Cell, Explanation, Layer, LayerChange
from trtmatrix.judge.layer_changes import LOST_FUSION, SLOWER, Change, changes_between
from trtmatrix.judge.layers import total_ms
from trtmatrix.store.runs import load_layers

_MOST_PASSING_CELLS, _MOST_CHANGES, _MOST_NAMES, _MOST_BLAMED = 100, 25, 60, 3
# The changes that are blamed cover this much of what all changes lost...
_COVERED = 0.8
# ...and none is blamed unless together they come to this much of what the timed rounds found.
_LEAST_EXPLAINED = 0.25


def compare_layers(cells: Sequence[Cell], run_folder: Path) -> list[Cell]:
    """The cells with `layer_changes`, and `slower` findings explained. Of the passing ones, the slowest."""
    read, baseline_of = lru_cache(maxsize=32)(partial(load_layers, run_folder)), baseline_finder(cells)
    passing = [c for c in cells if c.baseline and c.folder and c.verdict == "pass" and not _is_slower(c)]
    passing.sort(key=lambda cell: -(_slowdown(cell) or 0))
    left_out = set(map(id, passing[_MOST_PASSING_CELLS:]))

    def compared(cell: Cell) -> Cell:
        baseline = baseline_of(cell)
        if id(cell) not in left_out and baseline and read(baseline.folder) and read(cell.folder):
            return _compare(cell, read(baseline.folder), read(cell.folder))
        return cell

    return list(map(compared, cells))


def _compare(cell: Cell, old: list[Layer], new: list[Layer]) -> Cell:
    timed = total_ms(old) > 0 < total_ms(new)
    changes = changes_between(old, new, _slowdown(cell) if timed else None)
    cell = cell.replace(layer_changes=[_record(change, timed) for change in changes[:_MOST_CHANGES]])
    if not _is_slower(cell):
        return cell
    blamed, text = _blame(cell, changes, total_ms(old) if timed else None)
    if len(old) != len(new):
        text += f" It runs as {words.count(len(new), 'layer')}, and as {len(old):,} in {cell.baseline}."
    nodes = _listed([node for change in blamed for node in change.nodes])
    return cell.replace(
        findings=[each.replace(nodes=nodes) if each.kind == "slower" else each for each in cell.findings],
        explanations=[*cell.explanations, Explanation(title="Where the time went", text=text, nodes=nodes)],
    )


def _blame(cell: Cell, changes: list[Change], old_ms: float | None) -> tuple[list[Change], str]:
    if (ratio := _slowdown(cell)) is None:
        return [], "The layers are not measurably slower, so look at copies and launches."
    if old_ms is None:
        return [], "This runtime does not time its layers, so none can be blamed."
    losses = sorted((change for change in changes if change.lost_ms > 0), key=lambda change: -change.lost_ms)
    lost = sum(change.lost_ms for change in losses)
    if lost < _LEAST_EXPLAINED * old_ms * (ratio - 1):
        return [], "No layer stands out: the loss is spread over many, or lies between them."
    blamed: list[Change] = []
    for change in losses[:_MOST_BLAMED]:
        if sum(each.lost_ms for each in blamed) < _COVERED * lost:
            blamed.append(change)
    return blamed, " ".join(_sentence(change, change.lost_ms / lost) for change in blamed)


def _sentence(change: Change, share: float) -> str:
    first, places = change.places[0], len(change.places)
    names = _listed(change.nodes[: -(-len(change.nodes) // places)])
    subject = words.some(names or [layer.name for layer in first.new], 3)
    repeats = f", and likewise in {words.count(places - 1, 'more place')}" if places > 1 else ""
    what = "the same layer is slower" if change.kind == SLOWER else _label(change)
    times = words.ms(change.new_ms) + (f" instead of {words.ms(change.old_ms)}" if change.old_ms else "")
    text = f"{share:.0%} of the time that layers lost is at {subject}{repeats} ({what}): {times}."
    if change.kind == LOST_FUSION:
        text += f" They were part of {words.some([words.line(layer.name, 40) for layer in first.old], 2)}."
    return text


def _record(change: Change, timed: bool) -> LayerChange:
    """Times and nodes cover all places. The layers are those of the first."""
    first, places = change.places[0], len(change.places)
    return LayerChange(
        change=_label(change) + f", in {places} places" * (places > 1),
        nodes=_listed(change.nodes),
        baseline=[layer.name for layer in first.old[:_MOST_NAMES]],
        candidate=[layer.name for layer in first.new[:_MOST_NAMES]],
        baseline_ms=change.old_ms if timed and first.old else None,
        candidate_ms=change.new_ms if timed and first.new else None,
    )


def _label(change: Change) -> str:
    return f"{change.kind}: {change.detail}" if change.detail else change.kind


def _listed(nodes: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(nodes))[:_MOST_NAMES]


def _is_slower(cell: Cell) -> bool:
    return any(finding.kind == "slower" for finding in cell.findings)


def _slowdown(cell: Cell) -> float | None:
    """The cell's time over its baseline's, if the timed rounds show that it is above 1."""
    latency = cell.latency
    return latency.ratio if latency and latency.interval and latency.interval[0] > 1 else None
