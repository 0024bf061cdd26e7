"""Puts ONNX graphs into the cache: the user's own, and those derived from them."""

import shutil
from collections.abc import Callable, Mapping
from functools import cache as once
from pathlib import Path

import onnx
import onnx_ir as ir
from pydantic import TypeAdapter

from trtmatrix.graph import onnx_file
from trtmatrix.graph.editor import cast_input
from trtmatrix.graph.ir_tools import drop_initializer_inputs, infer_types, name_nodes
from trtmatrix.graph.staged import Graph, TensorSpec
from trtmatrix.store.cache import Cache, content_digest
from trtmatrix.store.user_files import check_file, watch

_FORMAT = 1
_MODEL, _DESCRIPTION, _EXTENTS = "model.onnx", "graph.json", "extents.json"
_INLINE_BYTES = 1_500_000_000  # Safely below protobuf's limit of 2 GiB.
_SMALL_BYTES = 1024  # Shape inference reads only inline constants.
_GRAPH = TypeAdapter(Graph)
_FILE_SIZES = TypeAdapter(dict[str, int])


def stage_graph(path: Path, cache: Cache, locate: Callable[[str], Path] | None = None) -> Graph:
    """Copies a model and its external data, which `locate` finds when it does not lie beside the model."""
    check_file(path)
    check_model = watch([path])
    content = content_digest(path)
    parsed = once(lambda: onnx_file.parse(path))

    def list_extents(folder: Path) -> None:
        (folder / _EXTENTS).write_bytes(_FILE_SIZES.dump_json(onnx_file.external_extents(parsed())))
        check_model()

    # The list of data files is cached too, so that a second run parses nothing.
    listing = cache.entry("model-files", (_FORMAT, content), list_extents)
    data: dict[str, Path] = {}
    for location, size in _FILE_SIZES.validate_json((listing / _EXTENTS).read_bytes()).items():
        data[location] = locate(location) if locate else onnx_file.beside(path, location)
        check_file(data[location], at_least=size)
    check_data = watch(data.values())
    digests = {location: content_digest(file) for location, file in data.items()}

    def copy(folder: Path) -> None:
        proto = parsed()
        names = {location: f"weights-{index}.data" for index, location in enumerate(data)}
        onnx_file.relocate(proto, names)
        for location, file in data.items():
            shutil.copyfile(file, folder / names[location])
        if name_nodes(list(onnx_file.nodes(proto))) or data:
            onnx.save(proto, folder / _MODEL)
        else:
            shutil.copyfile(path, folder / _MODEL)
        check_model()
        check_data()
        _describe(onnx_file.to_ir(proto, folder), folder)

    return _read(cache.entry("models", (_FORMAT, content, digests), copy))


def derive_graph(
    graph: Graph, cache: Cache, key: object, edit: Callable[[ir.Model], object], *, borrow: bool = False
) -> Graph:
    """`graph` after `edit`, which runs only once for each `key`.

    With `borrow`, external weights are not copied, and whoever loads the result must look beside `graph`.
    """

    def make(folder: Path) -> None:
        model = ir.load(graph.path)
        if model.ir_version < 4:  # Until then every initializer had to be an input too.
            drop_initializer_inputs(model)
            model.ir_version = 4
        stored = {value: value.const_value for value in _weights(model)} if borrow else {}
        edit(model)
        _keep_stored(stored)
        inner = [node for function in model.functions.values() for node in function.all_nodes()]
        name_nodes([*model.graph.all_nodes(), *inner])
        _describe(model, folder)
        save_derived(model, graph.path, folder / _MODEL, borrow=borrow)

    return _read(cache.entry("graphs", (_FORMAT, graph.digest, key, *["borrowed"] * borrow), make))


def save_derived(model: ir.Model, source: Path, file: Path, *, borrow: bool = False) -> None:
    """Weights are external if those of `source` are, or if they have to be."""
    tensors = (value.const_value for value in _weights(model))
    written = sum(
        t.nbytes for t in tensors if t is not None and not (borrow and isinstance(t, ir.ExternalTensor))
    )
    external = written > _INLINE_BYTES or (not borrow and any(source.parent.glob("*.data")))
    ir.save(
        model, file, external_data="weights-0.data" if external else None, size_threshold_bytes=_SMALL_BYTES
    )


def _weights(model: ir.Model) -> list[ir.Value]:
    return [value for part in model.graphs() for value in part.initializers.values()]


def _keep_stored(stored: Mapping[ir.Value, ir.TensorProtocol | None]) -> None:
    """External weights that an edit widened are cast when the graph runs, and need no copy."""
    for value, tensor in stored.items():
        if not (isinstance(tensor, ir.ExternalTensor) and value.graph and value.dtype):
            continue
        if tensor.nbytes <= _SMALL_BYTES or value.is_graph_output():
            if value.const_value is tensor:
                value.const_value = ir.tensor(tensor.numpy().copy(), tensor.dtype, value.name)
        elif value.dtype == ir.DataType.FLOAT != tensor.dtype:
            value.const_value = tensor
            cast_input(value.graph, value, tensor.dtype, value.dtype)


def _describe(model: ir.Model, folder: Path) -> None:
    if any(value.type is None for value in model.graph.outputs):
        infer_types(model)
    inputs = tuple(_spec(value) for value in model.graph.inputs if not value.is_initializer())
    outputs = tuple(_spec(value) for value in model.graph.outputs)
    (folder / _DESCRIPTION).write_bytes(_GRAPH.dump_json(Graph(Path(_MODEL), folder.name, inputs, outputs)))


def _read(folder: Path) -> Graph:
    graph = _GRAPH.validate_json((folder / _DESCRIPTION).read_bytes())
    return Graph(folder / _MODEL, graph.digest, graph.inputs, graph.outputs)


def _spec(value: ir.Value) -> TensorSpec:
    # Nothing can infer the type that a plugin gives; runtimes report the real one.
    dtype = value.dtype or ir.DataType.FLOAT
    shape = None if value.shape is None else tuple(map(_axis, value.shape))
    return TensorSpec(value.name or "", dtype.numpy().name, shape)


def _axis(size: int | ir.SymbolicDim) -> int | str | None:
    """Some exporters write -1 or "?" for an axis without a name."""
    if isinstance(size, int):
        return size if size >= 0 else None
    return None if size.value in ("", "?", "-1", "None") else size.value
