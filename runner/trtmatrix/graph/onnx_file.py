"""Reads an ONNX file that may be anything, and finds its external data without loading it."""

import math
import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from trtmatrix.core.errors import InputError
from trtmatrix.core.words import line

_PROTOBUF_LIMIT = 2**31
_TYPE_NAMES = {int(dtype): dtype.name.lower() for dtype in ir.DataType}
# What a .npy file can hold.
_EXCHANGEABLE = {"bool", "float16", "float", "double"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def parse(path: Path) -> onnx.ModelProto:
    """Operators are not checked: a plugin's are known only to the runtime."""
    if path.stat().st_size >= _PROTOBUF_LIMIT:
        raise InputError(f"{path} is over 2 GiB, which no ONNX file can be. Save it with external data.")
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise InputError(f"{path} is truncated or is not an ONNX model.") from error
    if not (model.ir_version and model.opset_import and model.graph.output):
        raise InputError(f"{path} is truncated or is not an ONNX model: it lacks outputs or an opset.")
    graph = model.graph
    for role, ports in ("input", graph.input), ("output", graph.output):
        for port in ports:
            _check_type(role, port)
    for node in nodes(model):
        # protobuf hands over a string that is not UTF-8 as bytes.
        if isinstance(node.op_type, bytes) or not all(attribute.type for attribute in node.attribute):
            raise InputError(f"{path} is not a valid ONNX model: a {node.op_type!r} node is damaged.")
    known = {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}
    known.update(sparse.values.name for sparse in graph.sparse_initializer)
    known.update(*(node.output for node in graph.node))
    for name in chain((value.name for value in graph.output), *(node.input for node in graph.node)):
        if name and name not in known:
            raise InputError(f"{path} is not a valid ONNX model: nothing produces the tensor '{name}'.")
    return model


def _check_type(role: str, port: onnx.ValueInfoProto) -> None:
    kind = port.type.WhichOneof("value")
    if kind == "tensor_type":
        kind = _TYPE_NAMES.get(port.type.tensor_type.elem_type, "unknown")
    if kind is not None and kind not in _EXCHANGEABLE:
        raise InputError(
            f"{role} '{port.name}' has the type {kind.removesuffix('_type')}. Inputs and outputs must be "
            "tensors of booleans, integers, float16, float32 or float64."
        )


def to_ir(proto: onnx.ModelProto, folder: Path) -> ir.Model:
    """`folder` holds the external data."""
    try:
        model = ir.from_proto(proto)
    except (ir.serde.SerdeError, ValueError) as error:
        cause: BaseException = error
        while cause.__cause__:  # The outer ones quote whole protos.
            cause = cause.__cause__
        raise InputError(f"it is not a valid ONNX model: {line(str(cause), 600)}") from error
    ir.external_data.set_base_dir(model.graph, folder)
    return model


def nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    """All of them, in subgraphs and functions too."""
    pending = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    for node in pending:
        yield node
        pending.extend(inner for graph in _subgraphs(node) for inner in graph.node)


def external_extents(model: onnx.ModelProto) -> dict[str, int]:
    """The size that each data file must have at least, by its location."""
    extents: dict[str, int] = {}
    for tensor in _external_tensors(model):
        fields = {entry.key: entry.value for entry in tensor.external_data}
        location = fields.get("location", "")
        if Path(location).is_absolute() or ".." in Path(os.path.normpath(location)).parts:
            raise InputError(f"the external data path '{location}' leaves the model's folder.")
        try:
            size = math.ceil(math.prod(tensor.dims) * ir.DataType(tensor.data_type).itemsize)
            end = int(fields.get("offset", 0)) + int(fields.get("length", size))
        except (TypeError, ValueError) as error:
            raise InputError(f"the external data of '{tensor.name}' is described wrongly: {error}") from error
        extents[location] = max(extents.get(location, 0), end)
    return extents


def beside(path: Path, location: str) -> Path:
    """A data file next to the model or to its link's target, as in the Hugging Face cache."""
    folders = (path.parent.resolve(), path.resolve().parent)
    file = next((folder / location for folder in folders if (folder / location).exists()), None)
    if file is None:
        raise InputError(f"the external data file {path.parent / location} does not exist.")
    if not any(file.resolve().is_relative_to(folder) for folder in folders):
        raise InputError(f"the external data path '{location}' is a link that leaves the model's folder.")
    return file


def relocate(model: onnx.ModelProto, names: dict[str, str]) -> None:
    for tensor in _external_tensors(model):
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = names[entry.value]


def _subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [graph for attribute in node.attribute for graph in (attribute.g, *attribute.graphs)]


def _external_tensors(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    tensors = list(model.graph.initializer)
    tensors += (part for sparse in model.graph.sparse_initializer for part in (sparse.values, sparse.indices))
    for node in nodes(model):
        tensors += (tensor for graph in _subgraphs(node) for tensor in graph.initializer)
        tensors += (tensor for attribute in node.attribute for tensor in (attribute.t, *attribute.tensors))
    return [tensor for tensor in tensors if tensor.data_location == onnx.TensorProto.EXTERNAL]
