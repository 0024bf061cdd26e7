"""Standard output and error that cannot change the exit code, which is the verdict."""

import io
import sys
from typing import Any


class _Outlet(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:  # As after `| head`. typer and rich would exit with 1, which means a fail.
            return len(data)
        except OSError as error:
            error.filename = "standard output" if self.fileno() == 1 else "standard error"
            raise


def make_forgiving() -> None:
    """A reader may leave early, and a character that the locale lacks is spelled out."""
    for name in ("stdout", "stderr"):
        if stream := getattr(sys, name):
            buffer = io.BufferedWriter(_Outlet(stream.fileno(), "w", closefd=False))
            text = io.TextIOWrapper(buffer, stream.encoding, errors="backslashreplace", line_buffering=True)
            setattr(sys, name, text)
