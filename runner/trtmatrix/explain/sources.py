"""Makes sure that a run is explained with the data that it was made from."""

import json
from collections.abc import Sequence
from pathlib import Path

from trtmatrix.config.paths import is_engine
from trtmatrix.core.errors import InputError
from trtmatrix.core.results import Cell
from trtmatrix.prepare.materials import Materials
from trtmatrix.store.files import write_atomically

_FILE = "cells/sources.json"


def note_sources(materials: Materials, cells: Sequence[Cell], run_folder: Path) -> None:
    digests = _noted(run_folder)
    for cell in cells:
        if cell.findings and cell.ran:
            digests |= _digests(materials, cell)
    if digests:
        (run_folder / _FILE).parent.mkdir(exist_ok=True)
        write_atomically(run_folder / _FILE, json.dumps(digests, indent=1))


def refuse_changed_sources(materials: Materials, cells: Sequence[Cell], run_folder: Path) -> None:
    noted = _noted(run_folder)
    now = {what: content for cell in cells for what, content in _digests(materials, cell).items()}
    if changed := [what for what, content in now.items() if noted.get(what, content) != content]:
        raise InputError(*(f"Since this run, {what} changed. Run the matrix again." for what in changed))


def _noted(run_folder: Path) -> dict[str, str]:
    file = run_folder / _FILE
    try:
        return dict(json.loads(file.read_bytes())) if file.exists() else {}
    except (ValueError, TypeError) as error:
        raise InputError(f"{file} is damaged. Run the matrix again.") from error


def _digests(materials: Materials, cell: Cell) -> dict[str, str]:
    name, shape, model = cell.model, cell.shape, materials.settings.models[cell.model]
    dataset, digests = materials.dataset(name, shape), {}
    if not dataset.synthetic:  # Those follow from the model and the stored settings.
        digests[f"the inputs or expected outputs of {name} ({shape})"] = dataset.digest
    if file := materials.settings.environments[cell.environment].files.get(name, {}).get(cell.precision):
        if not is_engine(file):
            digests[f"the file {Path(file).name} of {cell.environment}"] = materials.given(name, file).digest
    elif cell.precision in model.files:
        digests[f"the {cell.precision} file of {name}"] = materials.variant(
            name, cell.precision, shape
        ).digest
    elif cell.precision == "int8" and model.calibration:
        digests[f"the calibration data of {name} ({shape})"] = materials.calibration(name, shape).digest
    return digests
