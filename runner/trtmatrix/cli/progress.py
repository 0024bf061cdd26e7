"""Progress on standard error: a live line on a terminal, plain lines in a log."""

import logging
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from trtmatrix.core.log import add_handler

_REPEAT_AFTER_S = 10
_WARNING = "warning: "


@contextmanager
def showing_progress(verbose: bool) -> Iterator[Callable[[str], None]]:
    if verbose:  # The log has every line of progress.
        add_handler(logging.StreamHandler())
        yield lambda text: None
        return
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _plain()
        return
    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as live:
        task = live.add_task("reading the matrix")

        def show(text: str) -> None:
            if _WARNING in text:  # It must outlast the next line.
                console.print(_printable(text), markup=False, highlight=False)
            live.update(task, description=_printable(text))

        yield show


def _plain() -> Callable[[str], None]:
    """Lines that differ only in their numbers, as those of a download do, are thinned out."""
    start = time.monotonic()
    shown: dict[str, float] = {}

    def show(text: str) -> None:
        subject, _, state = text.partition(":")
        now, kind = time.monotonic() - start, subject + re.sub(r"[\d.]+", "", state)
        if _WARNING in text or now - shown.get(kind, -_REPEAT_AFTER_S) >= _REPEAT_AFTER_S:
            shown[kind] = now
            sys.stderr.write(f"[{now:6.1f} s] {_printable(text)}\n")

    return show


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
