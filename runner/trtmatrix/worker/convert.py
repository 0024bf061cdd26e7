"""Runs in the conversion environment: a TensorFlow model to a SavedModel, and that to ONNX.

Both come from one signature, so their tensors have the same names.
"""

from __future__ import annotations

import json
import re
import sys
import traceback
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx.convert

from . import convert_frozen, convert_keras, convert_saved
from .backends.tf import SIGNATURE, inputs_of
from .failures import to_json

_EXPORTS = {"saved-model": convert_saved, "keras": convert_keras, "frozen-graph": convert_frozen}
_LARGE_BYTES = 1 << 30  # Well below a protobuf's 2 GB, since folding constants may add to the weights.


def main(order_text: str) -> None:
    """Leaves `saved_model`, `model.onnx` and `result.json` in the order's folder."""
    order = json.loads(order_text)
    folder = Path(order["folder"])
    (folder / "result.json").write_bytes(to_json(_convert(order, folder)))


def _convert(order: dict[str, Any], folder: Path) -> dict[str, Any]:
    saved_model = folder / "saved_model"
    try:
        _EXPORTS[order["format"]].export(Path(order["path"]), order, saved_model)
        inputs, outputs = _interface(saved_model)
    except convert_keras.NeedsKeras2Error:
        return {"needs_keras_2": True}
    except MemoryError:
        raise
    except Exception as error:
        return {"unreadable": _cause(error)}
    result = {"inputs": inputs, "outputs": outputs}
    try:
        _to_onnx(saved_model, [spec["name"] for spec in inputs], order["opset"], folder / "model.onnx")
    except MemoryError:
        raise
    except Exception as error:
        return {**result, "conversion_error": _cause(error)}
    return result


def _interface(saved_model: Path) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    function = tf.saved_model.load(str(saved_model)).signatures[SIGNATURE]
    return _specs(inputs_of(function)), _specs(dict(sorted(function.structured_outputs.items())))


def _specs(tensors: dict[str, Any]) -> list[dict[str, Any]]:
    specs = []
    for name, tensor in tensors.items():
        dtype, dense = tensor.dtype, isinstance(tensor, (tf.Tensor, tf.TensorSpec))
        if not dense or dtype == tf.bfloat16 or not (dtype.is_floating or dtype.is_integer or dtype.is_bool):
            kind = dtype.name if dense else "sparse or ragged"
            raise ValueError(f"{name} is a {kind} tensor; inputs and outputs must be plain numeric arrays")
        shape = None if tensor.shape.rank is None else tensor.shape.as_list()
        specs.append({"name": name, "dtype": dtype.name, "shape": shape})
    return specs


def _to_onnx(saved_model: Path, inputs: list[str], opset: int, target: Path) -> None:
    """By tf2onnx's command line, since its Python functions take no SavedModel."""
    large = sum(file.stat().st_size for file in saved_model.rglob("*")) > _LARGE_BYTES
    output = target.with_suffix(".zip") if large else target
    sys.argv[1:] = [f"--saved-model={saved_model}", f"--signature_def={SIGNATURE}", f"--opset={opset}"]
    sys.argv += [f"--output={output}", *(["--large_model"] if large else [])]
    sys.argv += [f"--rename-inputs={','.join(inputs)}"]  # It would use their lower-case forms.
    vars(np).setdefault("product", np.prod)  # tf2onnx still calls it on large models.
    tf2onnx.convert.main()
    if large:
        with zipfile.ZipFile(output) as archive:
            archive.extractall(target.parent)
        output.unlink()
        target.with_name("__MODEL_PROTO.onnx").rename(target)
    try:
        onnx.checker.check_model(str(target))
    except onnx.checker.ValidationError as error:  # tf2onnx leaves in the graph what it cannot convert.
        if unknown := re.search(r"No Op registered for (\w+)", str(error)):
            raise ValueError(f"it has no rule for this use of {unknown[1]} at opset {opset}") from error
        raise


def _cause(error: Exception) -> str:
    traceback.print_exc()
    # Keras wraps the cause in an error for each level of the model, which quotes that level in full.
    while isinstance(error, TypeError) and isinstance(error.__context__, Exception):
        error = error.__context__
    return " ".join(str(error).partition("Full object config")[0].split())[:600] or repr(error)
