"""The short table of cells in the terminal and in summary.md."""

from trtmatrix.core import words
from trtmatrix.core.results import Cell

COLUMNS = ("Cell", "Result", "Latency", "Change", "Error", "Varies")
_URGENCY = ["fail", "undecided", "warning", "pass", "unsupported", "skipped"]


def urgency(cell: Cell) -> int:
    """Lowest for the cells that a reader should see first."""
    return _URGENCY.index(words.state(cell))


def most_pressing(cells: list[Cell], limit: int) -> list[Cell]:
    """At most `limit` cells, in their own order. Skipped ones have no figures to show."""
    shown = [cell for cell in cells if cell.status != "skipped"]
    chosen = sorted(range(len(shown)), key=lambda index: urgency(shown[index]))[:limit]
    return [shown[index] for index in sorted(chosen)]


def row(cell: Cell) -> tuple[str, ...]:
    latency, causes = cell.latency, words.varying(cell)
    return (
        words.name(cell),
        words.state(cell),
        words.times(latency),
        words.change(latency.ratio) if latency and latency.ratio else words.MISSING,
        words.accuracy(cell),
        f"by {causes[0]}" if causes else words.determinism(cell).replace("repeatable", "no"),
    )
