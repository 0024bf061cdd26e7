"""The user's own data in a first matrix.yaml."""

import os
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from trtmatrix.commands.starter import BATCHES, Given, batch_shapes
from trtmatrix.config.document import Source
from trtmatrix.config.settings import Function, Model
from trtmatrix.config.tensor_files import TensorFiles
from trtmatrix.core.errors import InputError
from trtmatrix.graph.staged import StagedModel
from trtmatrix.prepare.inputs import stage_inputs
from trtmatrix.prepare.inputs.pictures import list_pictures
from trtmatrix.prepare.inputs.samples import SampleReader
from trtmatrix.prepare.inputs.sources import list_files
from trtmatrix.store.cache import Cache


def with_inputs(given: Given, typed: str, path: str, staged: StagedModel, folder: Path) -> Given:
    """Reads the data as a run will. `typed` is relative to the current folder, and the rest to `folder`."""
    named = ":" in typed and ".py:" not in typed and not os.path.lexists(typed)
    model = _loaded({"path": ".", "inputs": {"files": typed} if named else typed}, Path.cwd())
    inputs, is_rows = _setting(model, staged, folder)
    table = {"inputs": inputs, "shapes": batch_shapes(staged.inputs) if is_rows else {}} | given.model
    model = _loaded({"path": path, **table}, folder)
    for shape in model.shapes or [""]:
        stage_inputs(Path(path).stem, model, staged, shape, Cache.default())
    return given._replace(model=table)


def _setting(model: Model, staged: StagedModel, folder: Path) -> tuple[Any, bool]:
    """`inputs` as it is typed, and whether it holds rows to make batches from, rather than batches."""

    def near(path: Path) -> str:
        return str(path.relative_to(folder) if path.is_relative_to(folder) else path)

    if isinstance(data := model.inputs, TensorFiles):
        return {"files": {name: near(file.path) for name, file in data.files.items()}}, False
    if isinstance(data, Function):
        return f"{near(data.python)}:{data.function}", False
    assert isinstance(data, Path)
    listing = list_files(data, "input", [spec.name for spec in staged.inputs], model)
    if not listing and list_pictures(data):
        return {"images": near(data)}, True
    arrays = {name: files for name, files in listing.items() if files[0].suffix.lower() in (".npy", ".npz")}
    samples = SampleReader("input", staged.inputs, set()).read(data, arrays)
    return near(data), any(a.shape[:1] > BATCHES[-1:] for sample in samples for a in sample.arrays.values())


def _loaded(table: Any, folder: Path) -> Model:
    try:
        return Model.model_validate(table, context=Source(folder))
    except ValidationError as error:
        raise InputError(
            *(str(each.get("ctx", {}).get("error", each["msg"])) for each in error.errors())
        ) from None
