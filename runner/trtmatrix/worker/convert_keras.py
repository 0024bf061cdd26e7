"""A .keras or .h5 file as a SavedModel."""

from __future__ import annotations

import json
import zipfile
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tensorflow as tf

from . import convert_old_keras
from .backends.tf import SIGNATURE

_KERAS_MODULES = ("keras", "tf_keras")


class NeedsKeras2Error(Exception):
    """Keras 2 wrote the file, and Keras 3 cannot read it."""


def export(source: Path, order: dict[str, Any], target: Path) -> None:
    writer, config = _header(source)
    json.loads(config, object_hook=_refuse_code)
    keras = import_module("tf_keras" if order["keras_2"] else "keras")
    try:
        with TemporaryDirectory(dir=target.parent) as scratch:
            if order["keras_2"] and convert_old_keras.is_old(source, writer):
                source = convert_old_keras.updated_copy(source, Path(scratch))
            model = keras.models.load_model(str(source), compile=False, safe_mode=True)
    except Exception as error:
        if writer.startswith("2.") and not order["keras_2"]:
            raise NeedsKeras2Error from error
        raise
    if not getattr(model, "inputs", None):
        raise ValueError("the model does not declare its inputs. Export it as a SavedModel")

    structure = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
    names = _names(structure, getattr(model, "input_names", None) or [i.name for i in model.inputs])
    specs = [tf.TensorSpec(i.shape, i.dtype, name) for name, i in zip(names, tf.nest.flatten(structure))]

    def serve(*tensors: Any) -> dict[str, Any]:
        results = model(tf.nest.pack_sequence_as(structure, tensors), training=False)
        layers = getattr(model, "output_names", None) or [model.layers[-1].name]
        return dict(zip(_names(results, layers), tf.nest.flatten(results)))

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint(SIGNATURE, serve, input_signature=specs)
    archive.write_out(str(target))


def _header(source: Path) -> tuple[str, str | bytes]:
    """The Keras release that wrote the file, and the model's configuration."""
    if zipfile.is_zipfile(source):
        with zipfile.ZipFile(source) as archive:
            return json.loads(archive.read("metadata.json"))["keras_version"], archive.read("config.json")
    h5py = import_module("h5py")
    if not h5py.is_hdf5(source):
        raise ValueError("it is neither a whole .keras archive nor an HDF5 file")
    with h5py.File(source, "r") as file:
        if "model_config" not in file.attrs:
            raise ValueError("it holds only weights. Save the whole model with `model.save`")
        return tf.compat.as_text(file.attrs.get("keras_version", "")), file.attrs["model_config"]


def _refuse_code(entry: dict[str, Any]) -> dict[str, Any]:
    """Keras 2 has no safe mode for .h5, and imports whatever module a .keras file names."""
    kind, module = entry.get("class_name"), entry.get("module") or "keras"
    # Keras files its own activations under `builtins`.
    from_keras = module.partition(".")[0] in _KERAS_MODULES or (module, kind) == ("builtins", "function")
    if kind == "Lambda":
        culprit = "a Lambda layer"
    elif kind and not from_keras:
        culprit = f"{module}.{entry.get('config') if kind == 'function' else kind}"
    else:
        return entry
    raise ValueError(
        f"it needs Python code ({culprit}), which is never run from a model file. "
        "Export it as a SavedModel, with `model.export(folder)`"
    )


def _names(structure: Any, layers: list[str]) -> list[str]:
    """In the order of `tf.nest.flatten`: a dictionary's keys, otherwise the layers' names."""
    count = len(tf.nest.flatten(structure))
    if isinstance(structure, dict) and len(structure) == count:
        return sorted(structure)
    return layers if len(set(layers)) == count else [f"output_{index}" for index in range(count)]
