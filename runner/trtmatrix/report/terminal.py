"""The end of a run in the terminal. Everything is printed as Text, so names are never read as markup."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from trtmatrix.core import words
from trtmatrix.core.grouping import grouped
from trtmatrix.core.results import Cell, Results
from trtmatrix.report.decision import Decision, decisions, headline, target_verdicts
from trtmatrix.report.overview import COLUMNS, most_pressing, row
from trtmatrix.report.points import BLOCKS, UNDECIDED

_MAX_ROWS = 40
_MAX_DECISIONS = 10
_MAX_POINTS = 3
_ERROR_CHARACTERS = 3000
_STYLES = {"fail": "bold red", "undecided": "bold yellow", "warning": "yellow", "pass": "green"}


def print_summary(results: Results, console: Console) -> None:
    if shown := most_pressing(results.cells, _MAX_ROWS):
        console.print(_table(shown))
        if hidden := sum(cell.status != "skipped" for cell in results.cells) - len(shown):
            console.print(Text(f"and {words.count(hidden, 'more cell')} in the report", "dim"))
        console.print()
    made = decisions(results)
    for decision in made[:_MAX_DECISIONS]:
        _print_decision(decision, console)
    if hidden := len(made[_MAX_DECISIONS:]):
        console.print(Text(f"and {words.count(hidden, 'more environment')} in the report", "dim"))
    console.print()
    for notice in results.notices:
        _say(console, (words.line(notice, _ERROR_CHARACTERS), "yellow"))
    for target, verdict in target_verdicts(results).items():
        _say(console, f"{words.line(target)}: ", (verdict, _STYLES.get(verdict, "")))
    verdict_style = f"bold {_STYLES[results.verdict]}"
    _say(console, (results.verdict.upper(), verdict_style), f": {words.line(headline(results))}")


def _table(cells: list[Cell]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    table.add_column(COLUMNS[0], overflow="fold")
    for column in COLUMNS[1:]:
        table.add_column(column, no_wrap=True, justify="left" if column in ("Result", "Varies") else "right")
    for model, alike in grouped(cells, lambda cell: cell.model).items():
        table.add_row(Text(words.line(model, 120), "bold"))
        for cell in alike:
            name, state, *figures = row(cell)
            name = "  " + words.line(name.removeprefix(f"{model}/"), 120)
            table.add_row(Text(name), Text(state, _STYLES.get(state, "dim")), *map(Text, figures))
    return table


def _print_decision(decision: Decision, console: Console) -> None:
    title = (words.line(decision.title), _STYLES.get(decision.state, "bold"))
    _say(console, title, f". {words.line(decision.scope, _ERROR_CHARACTERS)}")
    for heading, points in decision.points.items():
        limit = _MAX_POINTS if heading in (BLOCKS, UNDECIDED) else 1
        for point in points[:limit]:
            sentence = point.within(_ERROR_CHARACTERS) if heading in (BLOCKS, UNDECIDED) else point.sentence
            _say(console, (f"  {heading}", "bold"), f" ({words.line(point.where)}): {sentence}")
        if len(points) > limit:
            _say(console, (f"  {heading}: {len(points) - limit:,} more in the report", "dim"))


def _say(console: Console, *parts: str | tuple[str, str]) -> None:
    """Leaves wrapping to the terminal, so that a log holds each sentence on one line."""
    console.print(Text.assemble(*parts), soft_wrap=True)
