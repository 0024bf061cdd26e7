"""matrix.yaml to settings, or to a list of everything that is wrong with it."""

import os
import re
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from trtmatrix.config import derived, document, paths
from trtmatrix.config.conflicts import check
from trtmatrix.config.settings import Settings
from trtmatrix.core.errors import InputError
from trtmatrix.core.redaction import without_credentials

MAX_PROBLEMS = 100

_MODEL_SUFFIXES = (".onnx", ".keras", ".h5", ".pb")
_EXPECTED = {
    "bool": "`true` or `false`",
    "dict": "a mapping of `key: value`",
    "finite": "a finite number",
    "float": "a number",
    "int": "a whole number",
    "model": "a mapping of `key: value`",
    "path": "one path",
    "literal": "a single value",
    "string": "a single value",
    "tuple": "a list",
}


def load_settings(path: Path) -> Settings:
    """Raises one InputError with every problem, each as `file:line: what is wrong and what to do`."""
    source = document.Source(Path(os.path.realpath(path.parent)))
    if re.search(r"[\ud800-\udfff]", f"{path}{source.folder}"):  # results.json could not hold it.
        raise InputError(f"The path {source.folder / path.name} is not UTF-8 text. Rename it.")
    if path.suffix.lower() in _MODEL_SUFFIXES:
        raise InputError(f"{path} is a model, not a matrix. `trtmatrix init MODEL` writes a matrix.yaml.")
    settings = None
    try:
        tree = document.read(_content(path), source)
        if isinstance(tree, dict) and isinstance(origin := tree.get(derived.ORIGIN), str):
            file = paths.absolute(origin, source.folder)
            source.folder = file.parent
            derived.reveal(tree, cache(lambda: typed_matrix(file)))
        settings = _validate(tree, source)
    except document.UnreadableError as error:
        source.report(*error.args)
    if settings and not source.problems:
        return settings
    problems = [f"{path}:{line}: {without_credentials(text)}" for line, text in sorted(source.problems)]
    if len(problems) > MAX_PROBLEMS:
        problems[MAX_PROBLEMS:] = [f"{path}: {len(problems) - MAX_PROBLEMS} more problems follow."]
    raise InputError(*problems)


def typed_matrix(path: Path) -> Any:
    """As it was typed, but with its keys spelt as the settings spell them."""
    source = document.Source(path.parent)
    try:
        _validate(tree := document.read(_content(path), source), source)
    except document.UnreadableError as error:
        raise InputError(f"{path}:{error.args[0]}: {error.args[1]}") from None
    return tree


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(document.MAX_BYTES + 1)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. `trtmatrix init MODEL` writes a matrix.yaml.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def _validate(tree: Any, source: document.Source) -> Settings | None:
    if not isinstance(tree, dict):
        message = "Expected `models:` and `environments:`. `trtmatrix init MODEL` writes an example."
        raise document.UnreadableError(1, message)
    settings, problems = None, []
    try:
        settings = Settings.model_validate(tree, context=source)
    except ValidationError as error:
        problems = [(details["loc"], _explain(details)) for details in error.errors()]
    for location, message in [*problems, *check(tree)]:
        shown = location[:3] if location[2:3] == ("env",) else location  # `NAME=secret` may be a key.
        keys = ".".join(part for part in shown if isinstance(part, str) and part != "[key]")
        source.report(document.line_of(tree, location), f"{keys}: {message}")
    return settings


def _explain(error: ErrorDetails) -> str:
    kind, value, location = error["type"], error["input"], error["loc"]
    if location[2:3] == ("env",):  # The value may be a secret.
        return (
            "Write each variable as `NAME: value`, with a space after the colon. "
            "Put a value in quotes if it is empty or holds `,` or `#`."
        )
    if kind == "value_error":
        return str(error["ctx"]["error"])
    if kind == "missing":
        return f"This is missing or empty. Add `{location[-1]}:` with a value."
    if kind in ("too_short", "string_too_short"):
        return "This is empty. Give it a value, or remove it."
    if location[2:3] == ("shapes",) and location[4:5] in (("inputs",), ("expected",)):
        return "Expected whole numbers. A shape's files go under `data: {SHAPE: {inputs: FILE}}`."
    if location[2:3] == ("shapes",) and len(location) <= 4:
        return "Name each shape, then give its inputs: `shapes: {b8: {input_name: [8, 128]}}`."
    if expected := _EXPECTED.get(kind.partition("_")[0]):
        return f"Expected {expected}, not {_describe(value)}."
    return f"{error['msg'].replace('Input should', 'This must')}, not {_describe(value)}."


def _describe(value: object) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return "an empty value" if value in (None, "") else f"`{without_credentials(str(value))[:80]}`"
