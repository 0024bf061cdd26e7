"""Tells the files of a run that has no list of them, as those of release 0.1 have not."""

import json
from pathlib import Path

_IN_A_CELL: tuple[str, ...] = ("worker.log", "layers.json")
_IN_A_BUNDLE = (
    *("README.md", "repro.py", "harness/**/*.py", "case.json", "versions.json"),
    *("model.onnx", "*.data", "inputs.npz", "expected.npz", "timing.cache"),
)


def unlisted_outputs(results: Path) -> list[Path]:
    """Those with our names, in the folders that the results name, and not changed since they were saved."""
    try:
        saved, cells = results.stat().st_mtime_ns, json.loads(results.read_bytes())["cells"]
        folders = [(cell.get("folder"), _IN_A_CELL) for cell in cells]
        folders += [(each.get("bundle"), _IN_A_BUNDLE) for cell in cells for each in cell["explanations"]]
        return [
            file
            for folder, patterns in folders
            if folder and folder.startswith(("cells/", "repro/"))
            for pattern in patterns
            for file in (results.parent / folder).glob(pattern)
            if file.is_file() and file.stat().st_mtime_ns <= saved
        ]
    except OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError:
        return []  # What cannot be told apart from the user's files stays.
