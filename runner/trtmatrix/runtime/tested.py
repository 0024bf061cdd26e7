"""Notes the files that a cell runs, so that `export` can tell them from any that took their place."""

from functools import lru_cache
from pathlib import Path

from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.store.cache import Cache, content_digest


def tested_files(cell: ReadyCell, built: Path | None, cache: Cache) -> dict[str, tuple[str, str]]:
    model, files = Path(cell.job.model), {}
    if model.is_dir():
        files = {f"saved_model/{file.relative_to(model)}": file for file in model.rglob("*")}
    elif not cell.job.prebuilt:
        files = {file.name: file for file in (model, *model.parent.glob("*.data"))}
    if built and built != cell.scratch:
        files |= {str(file.relative_to(built)): file for file in built.rglob("*") if file.suffix != ".json"}
    return {
        name: (str(file.relative_to(cache.root)), _digest(file, file.stat().st_mtime_ns))
        for name, file in sorted(files.items())
        if file.is_file() and not file.name.startswith(".")
    }


@lru_cache(maxsize=4096)
def _digest(file: Path, modified: int) -> str:
    return content_digest(file)
