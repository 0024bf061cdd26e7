"""Identifies the code that builds a backend's engines, so that other updates leave them in the cache."""

import ast
from functools import cache
from pathlib import Path

from trtmatrix.launch.launcher import WORKER_FOLDER
from trtmatrix.store.cache import digest
from trtmatrix.worker.backends import module_of


@cache
def builder_code(backend: str, worker: Path = WORKER_FOLDER) -> str:
    """Of its `builder` package if it has one, and otherwise of the whole backend."""
    module = worker / "backends" / module_of(backend)
    files = [*module.glob("builder/*.py")] or [*module.glob("*.py")] or [module.with_suffix(".py")]
    return digest(
        sorted(map(_without_remarks, [*files, worker / "backends/feeds.py", worker / "build_options.py"]))
    )


def _without_remarks(file: Path) -> str:
    tree = ast.parse(file.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = None
    return ast.unparse(tree)
