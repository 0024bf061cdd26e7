"""Compares each cell's layers with its baseline's, and says where a slower cell lost its time."""

from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

from trtmatrix.core import words
from trtmatrix.core.pairs import baseline_finder
from trtmatrix.core.results import Cell, Explanation, Layer, LayerChange
from trtmatrix.judge.blame import Account, account_for
from trtmatrix.judge.layer_changes import LOST_FUSION, SLOWER, Change, changes_between
from trtmatrix.judge.layer_words import is_subgraph
from trtmatrix.judge.layers import total_ms
from trtmatrix.store.runs import load_layers

_MOST_PASSING_CELLS, _MOST_CHANGES, _MOST_NAMES = 100, 25, 60


def compare_layers(cells: Sequence[Cell], run_folder: Path) -> list[Cell]:
    """The cells with `layer_changes`, and `slower` findings explained. Of the passing ones, the slowest."""
    read, baseline_of = lru_cache(maxsize=32)(partial(load_layers, run_folder)), baseline_finder(cells)
    passing = [c for c in cells if c.baseline and c.folder and c.verdict == "pass" and not _is_slower(c)]
    passing.sort(key=lambda cell: -(_slowdown(cell) or 0))
    left_out = set(map(id, passing[_MOST_PASSING_CELLS:]))

    def compared(cell: Cell) -> Cell:
        baseline = baseline_of(cell)
        if id(cell) not in left_out and baseline and read(baseline.folder) and read(cell.folder):
            return _compare(cell, baseline, read(baseline.folder), read(cell.folder))
        return cell

    return list(map(compared, cells))


def _compare(cell: Cell, baseline: Cell, old: list[Layer], new: list[Layer]) -> Cell:
    timed, ratio = total_ms(old) > 0 < total_ms(new), _layers_slowdown(cell, baseline)
    changes = changes_between(old, new, ratio if timed else None)
    cell = cell.replace(layer_changes=[_record(change, timed) for change in changes[:_MOST_CHANGES]])
    if not _is_slower(cell):
        return cell
    nodes: list[str] = []
    if not (ratio and cell.latency):
        text = "The layers are not measurably slower, so look at copies and launches."
    elif not timed:
        text = "This runtime does not time its layers, so none can be blamed."
    else:
        account = account_for(changes, total_ms(old), total_ms(new), ratio)
        lost = words.ms(cell.latency.median_ms * (1 - 1 / ratio))
        text = f"It takes {lost} longer than in {cell.baseline}. {_told(account)}"
        nodes = _listed([node for change, _ in account.shares if account.adds_up for node in change.nodes])
    if len(old) != len(new):
        text += f" It runs as {words.count(len(new), 'layer')}, and as {len(old):,} in {cell.baseline}."
    return cell.replace(
        findings=[each.replace(nodes=nodes) if each.kind == "slower" else each for each in cell.findings],
        explanations=[*cell.explanations, Explanation(title="Where the time went", text=text, nodes=nodes)],
    )


def _told(account: Account) -> str:
    if not account.shares:
        return "No layer stands out: the loss is spread over many, or lies between them."
    if not account.adds_up:
        seen = "; ".join(_where(change) for change, _ in account.shares)
        return f"The layers' times do not add up to that, so none is blamed. The most was lost {seen}."
    sentences = [f"{share:.0%} of that is {_where(change)}." for change, share in account.shares]
    rest = 100 - sum(round(100 * share) for _, share in account.shares)
    if rest:
        sentences.append(f"The other layers {'lose' if rest > 0 else 'win back'} {abs(rest)}%.")
    return " ".join(sentences)


def _where(change: Change) -> str:
    first, places = change.places[0], len(change.places)
    if subgraph := next(filter(is_subgraph, (*first.old, *first.new)), None):
        return f"within {words.line(subgraph.name, 60)}, a subgraph whose inside the runtime does not show"
    names = _listed(change.nodes[: -(-len(change.nodes) // places)])
    subject = words.some(names or [layer.name for layer in first.new], 3)
    repeats = f", and likewise in {words.count(places - 1, 'more place')}" if places > 1 else ""
    what = ["the same layer" if change.kind == SLOWER else _label(change)]
    if change.kind == LOST_FUSION:
        what.append(f"they were in {words.some([words.line(layer.name, 40) for layer in first.old], 2)}")
    if change.old_ms:
        what.append(f"{words.change(change.new_ms / change.old_ms)} in the profile")
    return f"at {subject}{repeats} ({'; '.join(what)})"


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


def _layers_slowdown(cell: Cell, baseline: Cell) -> float | None:
    """A side without GPU time is compared end to end, and the copies in that are no layer's."""
    ratio, new, old = _slowdown(cell), cell.latency, baseline.latency
    if ratio and new and old and new.basis != old.basis:
        return new.median_ms / old.median_ms if new.median_ms > old.median_ms else None
    return ratio
