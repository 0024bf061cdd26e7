"""Finds the files behind a model's `inputs`, `calibration` and `expected`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trtmatrix.config.settings import Data, Function, Images, Model
from trtmatrix.core.errors import InputError
from trtmatrix.graph.staged import StagedModel
from trtmatrix.prepare.inputs.files import Listing, list_samples
from trtmatrix.prepare.inputs.generator import spooled
from trtmatrix.prepare.inputs.pictures import list_pictures
from trtmatrix.store.cache import Cache


@contextmanager
def list_inputs(data: Data, model: Model, staged: StagedModel, cache: Cache) -> Iterator[Listing]:
    """A generator's files last only as long as the block."""
    names = [spec.name for spec in staged.inputs]
    if isinstance(data, Function):
        with spooled(data, cache) as folder:
            yield list_samples(folder, "input", names)
        return
    if isinstance(data, Images):
        listing, problem = list_pictures(data.images), f"{data.images} has no pictures."
    else:
        listing = list_samples(data, "input", names, skip=(model.expected, model.labels))
        problem = f"{data} has no .npz, .npy or input_0.pb files. For pictures, write {{images: FOLDER}}."
    if not listing:
        raise InputError(problem)
    yield listing


def list_expected(model: Model, inputs: Listing, staged: StagedModel) -> Listing:
    """Without the setting, the outputs in ONNX's test_data_set folders count."""
    names = [spec.name for spec in staged.outputs]
    if model.expected:
        skip = (model.labels, model.inputs if isinstance(model.inputs, Path) else None)
        if listing := list_samples(model.expected, "output", names, skip):
            return listing
        raise InputError(f"{model.expected} is empty: it has no .npz, .npy or output_0.pb files.")
    folders = {name: files[0].parent for name, files in inputs.items() if files[0].suffix == ".pb"}
    bare = [folder for folder in folders.values() if not any(folder.glob("output_[0-9]*.pb"))]
    if len(bare) == len(folders):
        return {}
    if bare:
        raise InputError(f"{bare[0]} has no output_0.pb, although other folders do.")
    return {name: list_samples(folder, "output", names)[folder.name] for name, folder in folders.items()}
