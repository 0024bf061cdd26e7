"""Hands over the very files that one cell of a run was tested with, or none."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from trtmatrix.config.plan import matches
from trtmatrix.core.errors import InputError
from trtmatrix.core.results import Cell
from trtmatrix.core.words import some
from trtmatrix.store.cache import Cache, content_digest
from trtmatrix.store.runs import load_standing_results


def export_cell(run: Path, pattern: str, folder: Path) -> Cell:
    cell, cache = _one_cell(load_standing_results(run).cells, pattern), Cache.default()
    if not cell.tested:
        raise InputError(f"The run kept no files of {cell.id}: {cell.reason or 'it is from release 0.1.'}")
    if any(
        Path(path).is_absolute() or ".." in Path(path).parts
        for name, (source, _) in cell.tested.items()
        for path in (name, source)
    ):
        raise InputError(f"The results in {run} are damaged: they name files outside the cache.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"--to {folder} is in use, and is left as it is. Name a new or empty folder.")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # It will hold weights.
        with TemporaryDirectory(dir=folder) as partial:
            for name, (source, digest) in cell.tested.items():
                (copy := Path(partial, name)).parent.mkdir(parents=True, exist_ok=True)
                file = cache.root / source
                if not file.is_file() or content_digest(shutil.copyfile(file, copy)) != digest:
                    raise InputError(
                        f"The {name} that was tested is no longer in the cache at {cache.root}, so nothing "
                        f"was exported. Run again on this machine, with --only {cell.id}, and export that."
                    )
            for file in Path(partial).iterdir():
                file.rename(folder / file.name)
    except OSError as error:
        raise InputError(f"Cannot export to {folder}: {error.strerror}.") from None
    return cell


def _one_cell(cells: list[Cell], pattern: str) -> Cell:
    found = [cell for cell in cells if matches(cell.id, pattern)]
    if len(found) != 1:
        names = some([str(cell.id) for cell in found or cells], limit=8)
        raise InputError(f"{pattern} matches {len(found)} cells of this run. Name one of {names}.")
    return found[0]
