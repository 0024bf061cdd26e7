"""Finds the files behind a model's `inputs`, `calibration` and `expected`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trtmatrix.config.settings import Data, Function, Images, Model
from trtmatrix.config.tensor_files import TensorFiles
from trtmatrix.core.errors import InputError
from trtmatrix.graph.staged import StagedModel
from trtmatrix.prepare.inputs.files import KINDS, Listing, list_samples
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
    if not (listing := list_files(data, "input", names, model)):
        raise InputError(
            f"{data.images} has no pictures." if isinstance(data, Images) else f"{data} has no {KINDS}"
        )
    yield listing


def list_files(data: Path | Images | TensorFiles, role: str, names: list[str], model: Model) -> Listing:
    """May be empty. Files that the model's other settings name are left to those."""
    if isinstance(data, Images):
        return list_pictures(data.images)
    if isinstance(data, TensorFiles):
        return {name: [file.path] for name, file in data.files.items()}
    others = (model.expected if role == "input" else model.inputs, model.labels)
    return list_samples(data, role, names, [other for other in others if isinstance(other, Path)])


def list_expected(model: Model, inputs: Listing, staged: StagedModel) -> Listing:
    """Without the setting, the outputs in ONNX's test_data_set folders count."""
    names = [spec.name for spec in staged.outputs]
    if model.expected:
        if listing := list_files(model.expected, "output", names, model):
            return listing
        raise InputError(
            f"{model.expected} is empty: it has no .npz, .npy, output_0.pb, .json or .bin files."
        )
    if isinstance(model.inputs, TensorFiles):
        return {}
    folders = {name: files[0].parent for name, files in inputs.items() if files[0].suffix == ".pb"}
    bare = [folder for folder in folders.values() if not any(folder.glob("output_[0-9]*.pb"))]
    if len(bare) == len(folders):
        return {}
    if bare:
        raise InputError(f"{bare[0]} has no output_0.pb, although other folders do.")
    return {name: list_samples(folder, "output", names)[folder.name] for name, folder in folders.items()}
