"""Puts ONNX graphs into the cache: the user's own, and those derived from them."""

import shutil
from collections.abc import Callable
from functools import cache as once
from pathlib import Path

import onnx
import onnx_ir as ir
from pydantic import TypeAdapter

from trtmatrix.graph import onnx_file
from trtmatrix.graph.ir_tools import drop_initializer_inputs, infer_types, name_nodes
from trtmatrix.graph.staged import Graph, TensorSpec
from trtmatrix.store.cache import Cache, content_digest
from trtmatrix.store.user_files import check_file, watch

_FORMAT = 1
_MODEL, _DESCRIPTION, _EXTENTS = "model.onnx", "graph.json", "extents.json"
_INLINE_BYTES = 1_500_000_000  # Safely below protobuf's limit of 2 GiB.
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


def derive_graph(graph: Graph, cache: Cache, key: object, edit: Callable[[ir.Model], object]) -> Graph:
    """`graph` after `edit`, which runs only once for each `key`."""

    def make(folder: Path) -> None:
        model = ir.load(graph.path)
        if model.ir_version < 4:  # Until then every initializer had to be an input too.
            drop_initializer_inputs(model)
            model.ir_version = 4
        edit(model)
        inner = [node for function in model.functions.values() for node in function.all_nodes()]
        name_nodes([*model.graph.all_nodes(), *inner])
        _describe(model, folder)
        save_derived(model, graph.path, folder / _MODEL)

    return _read(cache.entry("graphs", (_FORMAT, graph.digest, key), make))


def save_derived(model: ir.Model, source: Path, file: Path) -> None:
    """Weights are external if those of `source` are, or if they have to be."""
    weights = (value.const_value for part in model.graphs() for value in part.initializers.values())
    large = sum(tensor.nbytes for tensor in weights if tensor is not None) > _INLINE_BYTES
    external = "weights-0.data" if large or any(source.parent.glob("*.data")) else None
    ir.save(model, file, external_data=external, size_threshold_bytes=1024)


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
