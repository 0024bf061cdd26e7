"""A decision's points as one short line each, for the first screen. The whole sentences are in the cells."""

import textwrap
from typing import NamedTuple

from trtmatrix.core import words
from trtmatrix.core.results import Cell, Finding
from trtmatrix.report.decision import Decision
from trtmatrix.report.points import BLOCKS, UNDECIDED, Point

_CHARACTERS = 100
_LINES = 8
"""For all decisions together: more would push the grid off the first screen."""


class Reason(NamedTuple):
    heading: str
    point: Point
    text: str


def reasons(decision: Decision, among: int) -> tuple[list[Reason], list[Reason]]:
    """Those to show and those to fold away, for one of `among` decisions."""
    every = [
        Reason(heading, point, _text(heading, point))
        for heading, points in decision.points.items()
        for point in points
    ]
    deciding = sum(reason.heading in (BLOCKS, UNDECIDED) for reason in every)
    shown = min(deciding or len(every), max(1, _LINES // among))
    return every[:shown], every[shown:]


def _text(heading: str, point: Point) -> str:
    cell, finding = point.cells[0], point.finding
    if finding is None:
        noisy = heading == UNDECIDED and cell.latency and cell.latency.verdict == "inconclusive"
        return f"inconclusive, {change}" if noisy and (change := _latency(cell)) else opening(point.text)
    if finding.accepted:
        return f"{finding.kind}: {opening(finding.accepted)}"
    text = _figures(cell, finding) or opening(finding.message)
    if finding.nodes and finding.kind != "slower":  # A slowdown is spread over too many to name here.
        text += f", at {words.line(words.some(finding.nodes, 2), _CHARACTERS)}"
    return text


def _figures(cell: Cell, finding: Finding) -> str | None:
    """Only where the cell's main figure is itself beyond its limit: a finding may rest on another one."""
    if finding.kind == "slower" and (timed := cell.latency) and timed.interval and timed.allowance:
        return f"slower, {_latency(cell)}" if timed.interval[0] > 1 + timed.allowance else None
    if finding.kind == "inaccurate" and cell.accuracy:
        for out in cell.accuracy.outputs:
            error, limit = out.rel_l2, out.limit_rel_l2
            if finding.output in (None, out.name) and not out.passed and error and limit and error > limit:
                name = words.line(out.name, 40)
                return f"inaccurate, error {words.error(error)} in '{name}' (limit {words.error(limit)})"
    if finding.kind == "nondeterministic":
        for probe in cell.determinism.values():
            if probe.distinct > 1:
                return f"nondeterministic, {probe.distinct} different results in {probe.runs} runs"
    return None


def _latency(cell: Cell) -> str | None:
    timed = cell.latency
    if not (timed and timed.ratio and timed.interval and timed.allowance):
        return None
    limit = f"{words.percent(timed.allowance)} allowed"
    return (
        f"{words.change(timed.ratio)}{words.basis(timed)} ({words.change_interval(timed.interval)}; {limit})"
    )


def opening(text: str, limit: int = _CHARACTERS) -> str:
    first, *rest = textwrap.wrap(words.line(text), limit, break_on_hyphens=False) or [""]
    return first.rstrip(".,:;") + "…" * bool(rest)
