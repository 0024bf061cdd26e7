"""The way from a run back to its settings.

Run folders are passed around, and settings may hold secrets in `env:`, URLs and hooks. So a run keeps only
a pointer to a private copy in the cache, and to its matrix file for when that copy is gone.
"""

import json
import os
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from trtmatrix.config.loading import load_settings, typed_matrix
from trtmatrix.config.paths import absolute
from trtmatrix.config.settings import Settings
from trtmatrix.core.errors import InputError
from trtmatrix.store.cache import Cache, digest
from trtmatrix.store.files import write_atomically

_FILE, _TYPED = "settings.json", "typed.json"
_SCHEMA = digest(version("trtmatrix"))


def save_settings(settings: Settings, matrix: Path, folder: Path) -> None:
    _refuse_another_matrix(matrix, folder)
    text = settings.model_dump_json()
    key = digest(text)
    Cache.default().entry("settings", key, lambda entry: (entry / _FILE).write_bytes(text.encode()))

    def keep_as_typed(entry: Path) -> None:
        named = absolute(str(matrix), Path.cwd())  # A link's paths are relative to the link.
        (entry / _TYPED).write_text(json.dumps([typed_matrix(matrix), str(named)]))

    with suppress(InputError):  # It has changed since it was loaded, or was a pipe.
        Cache.default().entry("settings", (key, matrix.resolve()), keep_as_typed)
    write_atomically(
        folder / _FILE, json.dumps({"matrix": str(matrix.resolve()), "copy": key, "of": _SCHEMA})
    )


def load_typed_matrix(folder: Path) -> tuple[Any, Path]:
    """The run's matrix as it was typed, and where it lay. Call `load_stored_settings` first."""
    pointer = _pointer(folder)
    assert pointer
    matrix, key, _ = pointer
    if entry := Cache.default().find("settings", (key, matrix)):
        tree, named = json.loads((entry / _TYPED).read_bytes())
        return tree, Path(named)
    return typed_matrix(matrix), matrix


def load_stored_settings(folder: Path) -> Settings:
    if (pointer := _pointer(folder)) is None:
        raise InputError(f"{folder} does not say which matrix it ran: {_FILE} is missing or damaged.")
    matrix, key, schema = pointer
    if entry := Cache.default().find("settings", key):
        return Settings.model_validate_json((entry / _FILE).read_bytes())
    settings = load_settings(matrix)
    # Another release has other keys, so the same file gives another digest.
    if schema == _SCHEMA and digest(settings.model_dump_json()) != key:
        raise InputError(f"{matrix} has changed since this run. Run it again.")
    return settings


def matrix_of(folder: Path) -> Path | None:
    pointer = _pointer(folder)
    return pointer and pointer[0]


def _refuse_another_matrix(matrix: Path, folder: Path) -> None:
    """Only a resumed run has a pointer already. If its file is gone, the project may just have moved."""
    earlier = matrix_of(folder) or matrix
    if os.access(earlier, os.R_OK) and earlier.resolve() != matrix.resolve():
        raise InputError(
            f"The run in {folder} is of {earlier}, and resuming it with {matrix} would replace it. "
            "Name that file, or the right run with --out."
        )


def _pointer(folder: Path) -> tuple[Path, str, str | None] | None:
    try:
        pointer = json.loads((folder / _FILE).read_bytes())
        return Path(pointer["matrix"]), pointer["copy"], pointer.get("of")
    except OSError, ValueError, KeyError, TypeError:
        return None
