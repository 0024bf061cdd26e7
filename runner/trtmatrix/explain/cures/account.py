"""Puts the outcome of a search into words, and into lines for matrix.yaml."""

from typing import Any

import yaml

from trtmatrix.core import words
from trtmatrix.core.results import Attempt, Cell, Cure
from trtmatrix.explain.cures.matrix import ailments_of
from trtmatrix.explain.cures.search import Changes, CureSearch

_REASON = "no cure was found"


def account_of(search: CureSearch, stopped: str | None, bundle: str | None) -> Cure:
    """`stopped` says why the search ended early, or never began."""
    record = search.record
    tried = [Attempt(change=_named(changes), outcome=words.line(why)) for changes, why in search.tried]
    if not (search.cure or search.partial):
        if search.is_elusive:
            stopped = "A second run did not show the fault, so no change could be proven to cure it."
        text = stopped or (
            "None of the changes that were tried cures it." if tried else "No setting bears on this."
        )
        if record.status == "failed":
            text += " Accepting a failure leaves its cell undecided."
        return Cure(state="none", text=text, snippet=_lines(_accepting(record)), bundle=bundle, tried=tried)
    changes, cell = search.best.changes, search.best.cell
    overrides = {"overrides": search.matrix.scoped(cell.id, changes)}
    snippet = _lines({"environments": {cell.environment: overrides}} | _accepting(cell))
    if not search.cure:
        outcome = f"the results are right, but a run fails it as {words.some(sorted(ailments_of(cell)))}."
    elif cell.undecided:
        outcome = f"a run finds no fault, but leaves it undecided: {cell.undecided}"
    else:
        outcome = "it passes every check of a run."
    sentences = [f"With {_named(changes)}, {outcome}", _speed(cell, search.cost), not search.cure and stopped]
    return Cure(
        state="cured" if search.cure else "partly",
        text=" ".join(sentence for sentence in sentences if sentence),
        snippet=snippet,
        latency=cell.latency,
        cost=search.cost,
        bundle=bundle,
        tried=tried,
    )


def _speed(cell: Cell, cost: float | None) -> str:
    if not cell.latency:
        return ""
    parts = [f"It takes {words.times(cell.latency)}"]
    if compared := words.comparison(cell.latency):
        parts.append(f"{compared} against {cell.baseline}")
    if cost:
        parts.append(f"{words.change(cost)} against no change, in one quick timing")
    return "; ".join(parts) + "."


def _accepting(cell: Cell) -> dict[str, Any]:
    waivers = [{"kind": kind, **cell.id._asdict(), "reason": _REASON} for kind in sorted(ailments_of(cell))]
    return {"accept": waivers} if waivers else {}


def _named(changes: Changes) -> str:
    settings = (item for change in changes for item in change.get("build", change).items())
    return " and ".join(f"{key}: {_value(value)}" for key, value in settings)


def _value(value: object) -> str:
    if not isinstance(value, list):
        return str(value).lower()
    return f"[{', '.join(value[:4])}{f', and {len(value) - 4} more' * (len(value) > 4)}]"


def _lines(settings: dict[str, Any]) -> str:
    return yaml.safe_dump(settings, default_flow_style=None, allow_unicode=True, sort_keys=False, width=200)
