"""Loads a metric from the user's Python file."""

import runpy
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from trtmatrix.core.errors import InputError


def load_function(file: Path, name: str) -> Callable[..., Any]:
    try:
        function: object = _namespace(file, file.read_bytes()).get(name)
    except (Exception, SystemExit) as error:
        raise InputError(f"The metric's file {file} does not load: {error!r}") from error
    if not callable(function):
        raise InputError(f"The metric's file {file} has no function {name}.")
    return function


@cache
def _namespace(file: Path, content: bytes) -> dict[str, Any]:
    """By content too: a program that runs two matrices may edit the file in between."""
    return runpy.run_path(str(file))
