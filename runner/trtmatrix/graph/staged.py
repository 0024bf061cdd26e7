"""What preparation hands on: models and data sets that lie in the cache."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from trtmatrix.worker import tensors

ModelFormat = Literal["onnx", "saved-model", "keras", "frozen-graph"]


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: str
    """A NumPy name."""
    shape: tuple[int | str | None, ...] | None
    """A dynamic axis is its name, or None. An unknown rank is None."""


@dataclass(frozen=True)
class Graph:
    """An ONNX file, with any external data beside it. Every node has a unique name."""

    path: Path
    digest: str
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]


@dataclass(frozen=True)
class StagedModel:
    format: ModelFormat
    digest: str
    graph: Graph | None
    """None for a TensorFlow model that did not convert."""
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    saved_model: Path | None = None
    """A TensorFlow model as a SavedModel whose `serving_default` uses the same tensor names as `graph`."""
    conversion_error: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Batch:
    name: str
    """Where it came from, for messages: "inputs.npz[8:16]"."""
    inputs: Path
    """A tensor folder (see worker/tensors.py), in the model's own types."""
    expected: Path | None = None
    labels: Path | None = None
    """A .npy file with one entry per row."""
    rows: int | None = None
    """How many leading rows are real, where a last batch was filled up by repeating them."""

    @property
    def size(self) -> int:
        """Its rows, the filling included."""
        return next((len(array) for array in tensors.mapped(self.inputs).values() if array.ndim), 1)


@dataclass(frozen=True)
class Dataset:
    """The batches that one shape of a model is run on. The first is the one that is timed."""

    batches: tuple[Batch, ...]
    digest: str
    smallest: dict[str, tuple[int, ...]]
    largest: dict[str, tuple[int, ...]]
    """The extent of each input's axes over all batches."""
    synthetic: bool = False
    notes: tuple[str, ...] = ()


def model_files(model: Path) -> list[Path]:
    """Of a staged ONNX file with its external data, or of a SavedModel folder."""
    found = model.rglob("*") if model.is_dir() else (model, *model.parent.glob("*.data"))
    return [file for file in found if file.is_file()]


def model_bytes(model: Path) -> int:
    return sum(file.stat().st_size for file in model_files(model))
