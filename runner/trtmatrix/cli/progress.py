"""Progress on standard error: a live display on a terminal, plain lines in a log."""

import logging
import re
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from trtmatrix.core.board import Board, BoardLine
from trtmatrix.core.log import add_handler
from trtmatrix.core.words import roughly

_REPEAT_AFTER_S = 10
_LONGEST_SILENCE_S = 30
_CELLS_SHOWN = 12
_WARNING = "warning: "


@contextmanager
def showing_progress(verbose: bool) -> Iterator[Callable[[str], None]]:
    if verbose:  # The log has every line of progress.
        add_handler(logging.StreamHandler())
        yield lambda text: None
        return
    console = Console(stderr=True)
    with _live(console) if console.is_terminal else _plain() as show:
        yield show


class _State:
    def __init__(self) -> None:
        self._start = time.monotonic()
        self.board: Board | None = None
        self.latest = "reading the matrix"

    def take(self, text: str) -> None:
        self.latest = _printable(text)
        if isinstance(text, BoardLine):
            self.board = text.board

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    def summary(self) -> str:
        if not (self.board and self.board.cells):
            return ""
        counts = Counter(self.board.activities().values())
        parts = [f"{self.board.done} of {len(self.board.cells)} cells checked"]
        parts += [f"{number} {activity}" for activity, number in sorted(counts.items())]
        left = self.board.seconds_left()
        return ", ".join(parts) + (f"; {roughly(left)} left" if left else "")


@contextmanager
def _live(console: Console) -> Iterator[Callable[[str], None]]:
    state = _State()

    def render() -> Group:
        busy = state.board.activities() if state.board else {}
        cells = sorted(busy, key=lambda cell: (busy[cell] == "queued", busy[cell]))[:_CELLS_SHOWN]
        minutes, seconds = divmod(int(state.seconds), 60)
        lines = [
            Text(f"{minutes}:{seconds:02}  {state.summary()}", "bold"),
            *(
                Text(f"  {busy[cell]:<15} {_printable(str(cell))}", "dim" * (busy[cell] == "queued"))
                for cell in cells
            ),
            Text(state.latest),
        ]
        for line in lines:
            line.truncate(console.width, overflow="ellipsis")
        return Group(*lines)

    def show(text: str) -> None:
        state.take(text)
        if _WARNING in text:  # It must outlast the next line.
            console.print(_printable(text), markup=False, highlight=False)

    with Live(console=console, get_renderable=render, transient=True, refresh_per_second=4):
        yield show


@contextmanager
def _plain() -> Iterator[Callable[[str], None]]:
    """Lines that differ only in their numbers, as those of a download do, are thinned out."""
    state, ended = _State(), threading.Event()
    shown: dict[str, float] = {}

    def write(text: str) -> None:
        sys.stderr.write(f"[{state.seconds:6.1f} s] {text}\n")

    def show(text: str) -> None:
        state.take(text)
        subject, _, rest = text.partition(":")
        kind = subject + re.sub(r"[\d.]+", "", rest)
        if _WARNING in text or state.seconds - shown.get(kind, -_REPEAT_AFTER_S) >= _REPEAT_AFTER_S:
            shown[kind] = state.seconds
            write(_printable(text))

    def sum_up() -> None:
        pause = _REPEAT_AFTER_S
        while not ended.wait(pause):
            if state.board and state.board.seconds_left():
                write(state.summary())
                pause = _LONGEST_SILENCE_S

    threading.Thread(target=sum_up, daemon=True).start()
    try:
        yield show
    finally:
        ended.set()


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
