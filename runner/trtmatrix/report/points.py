"""An environment's findings as a few sentences under headings, with repeats folded together."""

from typing import NamedTuple

from trtmatrix.core import words
from trtmatrix.core.cells import DEFAULT_SHAPE
from trtmatrix.core.grouping import grouped
from trtmatrix.core.results import Cell, Finding

BLOCKS, UNDECIDED, NOT_TESTED = "Blocks", "Undecided", "Not tested"
FIXED, WAIVED, WARNINGS = "Fixed", "Waived", "Warnings"


class Point(NamedTuple):
    """One sentence about the first of `cells`; the same kind of thing happened in the others."""

    cells: list[Cell]
    text: str
    shared: bool
    """Whether the sentence holds word for word for all of `cells`."""
    finding: Finding | None

    @property
    def where(self) -> str:
        return _where(self.cells if self.shared else self.cells[:1])

    @property
    def first(self) -> str:
        return _where(self.cells[:1])

    @property
    def others(self) -> str:
        return _where(self.cells[1:], self.cells[0].model) if self.cells[1:] else ""

    @property
    def sentence(self) -> str:
        return self.within(400)

    def within(self, limit: int) -> str:
        text = words.line(self.text, limit)
        text += "" if text.endswith((".", "…")) else "."
        return text if self.shared else f"{text} The same kind of result in {self.others}."


def points_of(cells: list[Cell]) -> dict[str, list[Point]]:
    headings = [BLOCKS, UNDECIDED, FIXED, WAIVED, "Faster", WARNINGS, NOT_TESTED]
    said: dict[str, list[tuple[object, Cell, Finding | str]]] = {heading: [] for heading in headings}
    for cell in cells:
        for finding in cell.findings:
            if finding.severity != "note":
                topic = (cell.model, finding.kind, finding.gate, finding.also_in_baseline, finding.accepted)
                said[_heading(finding)].append((topic, cell, finding))
        if cell.verdict == "undecided" and cell.undecided:
            said[UNDECIDED].append(((cell.model, cell.status), cell, cell.undecided))
        elif cell.status in ("unsupported", "skipped") and cell.verdict == "pass":
            said[NOT_TESTED].append((cell.reason, cell, cell.reason or cell.status))
        # A wrong answer is no gain, however fast.
        if (timed := cell.latency) and timed.verdict == "faster" and timed.ratio and cell.verdict != "fail":
            text = f"Takes {words.percent(1 - timed.ratio)} less time ({words.times(timed)})"
            said["Faster"].append((cell.model, cell, text))
    for heading in UNDECIDED, "Faster":
        said[heading].sort(key=lambda entry: _latency_change(entry[1]), reverse=True)
    points = {
        heading: [_point(group) for group in grouped(entries, lambda entry: entry[0]).values()]
        for heading, entries in said.items()
        if entries
    }
    # What blocks or leaves undecided keeps naming each model.
    return {
        heading: _folded(alike) if heading in (FIXED, WARNINGS) else alike
        for heading, alike in points.items()
    }


def _folded(points: list[Point]) -> list[Point]:
    """A sentence that holds word for word for several models is said once."""
    alike = grouped(points, lambda point: point.text if point.shared else id(point))
    return [
        alike[0]._replace(cells=[cell for point in alike for cell in point.cells]) for alike in alike.values()
    ]


def _latency_change(cell: Cell) -> float:
    return abs(cell.latency.ratio - 1) if cell.latency and cell.latency.ratio else 0


def _point(group: list[tuple[object, Cell, Finding | str]]) -> Point:
    firsts = [alike[0] for alike in grouped(group, lambda entry: entry[1].id).values()]
    _, cells, said = zip(*firsts, strict=True)
    texts = [sentence(each) if isinstance(each, Finding) else each for each in said]
    finding = said[0] if isinstance(said[0], Finding) else None
    return Point(list(cells), texts[0], len(set(texts)) == 1, finding)


def _heading(finding: Finding) -> str:
    if finding.severity == "fail":
        return BLOCKS
    if finding.accepted:
        return WAIVED
    return FIXED if finding.kind == "fixed" else WARNINGS


def sentence(finding: Finding) -> str:
    """The message, with what the finding's other fields add to it."""
    text = finding.message.rstrip(". ") + "."
    if finding.nodes and not all(node in text for node in finding.nodes):
        text += f" At {words.some(finding.nodes)}."
    return f"{text} Accepted: {finding.accepted}" if finding.accepted else text


def _where(cells: list[Cell], known_model: str | None = None) -> str:
    """Names the cells exactly, and leaves out what the reader already knows."""
    models = grouped(cells, lambda cell: cell.model)
    parts = {model: words.some([_variant(cell) for cell in alike]) for model, alike in models.items()}
    if list(parts) == [known_model]:
        return parts[cells[0].model]
    if len(parts) == 1:
        return f"{cells[0].model} {parts[cells[0].model]}"
    return f"{words.count(len(cells), 'cell')} in {words.some([cell.precision for cell in cells])}"


def _variant(cell: Cell) -> str:
    return cell.precision if cell.shape == DEFAULT_SHAPE else f"{cell.precision}/{cell.shape}"
