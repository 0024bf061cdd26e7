"""Python 3.11 before 3.11.8 can raise SystemError when two threads are inside `ast.parse` (gh-106905)."""

import ast
import sys
import threading
from functools import wraps
from typing import Any


def parse_in_turns() -> None:
    """For the whole process: NumPy parses the header of every .npy file, wherever it is read."""
    if not (3, 11) <= sys.version_info < (3, 11, 8):
        return
    parse, turn = ast.parse, threading.RLock()

    @wraps(parse)
    def in_turn(*arguments: Any, **options: Any) -> Any:
        with turn:
            return parse(*arguments, **options)

    ast.parse = in_turn
