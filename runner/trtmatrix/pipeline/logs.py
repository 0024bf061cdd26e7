"""Moves a cell's log and layers into the run folder, without the values of its `env:`."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from trtmatrix.core.redaction import without_values
from trtmatrix.core.results import Cell
from trtmatrix.store.outputs import add_output
from trtmatrix.store.runs import LAYERS_FILE, WORKER_LOG, folder_name

_EXCERPT_LINES, _EXCERPT_CHARACTERS = 25, 4000
_LOG_BYTES = 4 << 20


def with_files(cell: Cell, scratch: Path, run_folder: Path, env: Mapping[str, str]) -> Cell:
    if not (scratch / WORKER_LOG).exists():
        return cell
    with (scratch / WORKER_LOG).open("rb") as file:
        file.seek(max(0, (scratch / WORKER_LOG).stat().st_size - _LOG_BYTES))
        log = without_values(file.read().decode(errors="replace"), env)

    def write(folder: Path) -> None:
        folder.mkdir()
        (folder / WORKER_LOG).write_text(log, encoding="utf-8")
        if (scratch / LAYERS_FILE).exists():
            shutil.copy(scratch / LAYERS_FILE, folder)

    folder = add_output(run_folder, f"cells/{folder_name(cell.id)}", write)
    failing = cell.status == "failed" or cell.verdict == "fail"
    excerpt = "\n".join(log.splitlines()[-_EXCERPT_LINES:])[-_EXCERPT_CHARACTERS:] if failing else ""
    return cell.replace(folder=folder, log_excerpt=excerpt or None)
