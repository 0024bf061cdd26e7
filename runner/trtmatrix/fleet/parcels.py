"""The files that an order needs, and how they come to lie on a node under the same names."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from trtmatrix.config.paths import is_engine
from trtmatrix.config.settings import Environment, Function, Model
from trtmatrix.core.errors import UnavailableError
from trtmatrix.fleet.parts import Order
from trtmatrix.graph.staged import StagedModel
from trtmatrix.prepare.inputs.generator import spooled
from trtmatrix.prepare.inputs.sources import list_files
from trtmatrix.prepare.materials import Materials
from trtmatrix.prepare.model import blaming, stage_onnx
from trtmatrix.store.cache import Cache, content_digest

Fetch = Callable[[str], Iterable[bytes]]
"""Gives the content of a file, by its digest."""
# These hold the node's own paths, or the names of nodes and tensors, which may look like paths.
_NO_PATHS = ("env", "docker", "keep_fp32", "tensorflow", "output", "scores", "classes", "count")
_BY_NAME = ("files", "data")
"""The keys in these are the user's names, whatever they look like."""


def pack(materials: Materials, order: Order) -> Order:
    """The order with a list of its files. Only those that a run would read are on it."""
    ((name, model),) = order.settings.models.items()
    model = _self_contained(materials, name, model)
    files = {f"models.{name}": list(_model_files(model, materials.model(name)))}
    environments = {
        key: _with_graphs(materials, name, each) for key, each in order.settings.environments.items()
    }
    for key, environment in environments.items():
        files[f"environments.{key}"] = _environment_files(environment)
    return order.model_copy(
        update={
            "settings": order.settings.model_copy(
                update={"models": {name: model}, "environments": environments}
            ),
            "digest": materials.model(name).digest,
            "files": {
                section: {str(file): content_digest(file) for path in paths for file in _below(path)}
                for section, paths in files.items()
            },
        }
    )


def unpack(order: Order, cache: Cache, fetch: Fetch) -> tuple[Order, list[Path]]:
    """The order with this node's paths, and the folders that stand for the sender's `/`."""
    tree = order.settings.model_dump(mode="json")
    roots = []
    for section, files in order.files.items():
        if files:
            roots.append(root := _mirror(files, cache, fetch))
            kind, _, name = section.partition(".")
            paths = {str(path) for file in map(Path, files) for path in (file, *file.parents[:-1])}
            tree[kind][name] = _moved(tree[kind][name], paths, root)
    return order.model_copy(update={"settings": type(order.settings).model_validate(tree)}), roots


def _self_contained(materials: Materials, name: str, model: Model) -> Model:
    """Downloads and generators run here, once: nodes lack the tokens, modules and data that they use."""
    staged, cache = materials.model(name), materials.cache
    update: dict[str, object] = {}
    if staged.format == "onnx" and staged.graph:
        update["path"] = str(staged.graph.path)
    with blaming(name, "files"):
        update["files"] = {
            precision: str(stage_onnx(file, cache, materials.progress).path)
            for precision, file in model.files.items()
        }

    def saved(setting: str, data: object) -> object:
        with blaming(name, setting):
            return _generated(data, cache) if isinstance(data, Function) else data

    update |= {setting: saved(setting, getattr(model, setting)) for setting in ("inputs", "calibration")}
    update["data"] = {
        shape: data.model_copy(update={"inputs": saved(f"data.{shape}.inputs", data.inputs)})
        for shape, data in model.data.items()
    }
    return model.model_copy(update=update)


def _with_graphs(materials: Materials, name: str, environment: Environment) -> Environment:
    files = {
        precision: file if is_engine(file) else str(materials.given(name, file).path)
        for precision, file in environment.files.get(name, {}).items()
    }
    return environment.model_copy(update={"files": {name: files} if files else {}})


def _generated(source: Function, cache: Cache) -> Path:
    with spooled(source, cache) as items:
        return (
            cache.entry("generated", content_digest(items), lambda entry: items.rename(entry / "items"))
            / "items"
        )


def _model_files(model: Model, staged: StagedModel) -> Iterator[Path]:
    path = Path(model.path)
    graphs = list(map(Path, model.files.values()))
    if staged.format == "onnx":
        graphs.append(path)
    else:
        yield path.parent if staged.format == "saved-model" and path.is_file() else path
    for graph in graphs:
        yield from (graph, *graph.parent.glob("*.data"))
    yield from (metric.python for metric in model.metrics if metric.python)
    for each in (model, *map(model.in_shape, model.data)):
        yield from _data_files(each, staged)


def _data_files(model: Model, staged: StagedModel) -> Iterator[Path]:
    yield from filter(None, [model.labels])
    for role, specs, data in (
        ("input", staged.inputs, model.inputs),
        ("input", staged.inputs, model.calibration),
        ("output", staged.outputs, model.expected),
    ):
        if data and not isinstance(data, Function):
            for file in chain(*list_files(data, role, [spec.name for spec in specs], model).values()):
                yield from (file, *(file.parent.glob("output_*.pb") if file.name == "input_0.pb" else ()))


def _environment_files(environment: Environment) -> list[Path]:
    """What is not on this machine is taken to be on the node, or inside the environment."""
    build, given = (
        environment.build,
        [Path(file) for files in environment.files.values() for file in files.values()],
    )
    data = [data for file in given if not is_engine(str(file)) for data in file.parent.glob("*.data")]
    named = (
        build.timing_cache or "",
        build.calibration_cache or "",
        *build.plugins,
        *environment.packages,
        *given,
        *data,
    )
    return [Path(path) for path in named if str(path).startswith("/") and Path(path).exists()]


def _below(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = (file.relative_to(path) for file in path.rglob("*") if file.is_file())
    return sorted(path / file for file in files if not any(part[0] == "." for part in file.parts))


def _mirror(files: dict[str, str], cache: Cache, fetch: Fetch) -> Path:
    """Settings may name a file inside a folder that another names, so the layout is kept."""

    def link(folder: Path) -> None:
        for path, content in files.items():
            place = Path(f"{folder}{path}")
            place.parent.mkdir(parents=True, exist_ok=True)
            os.link(_received(path, content, cache, fetch), place)

    return cache.entry("parcels", files, link)


def _received(path: str, content: str, cache: Cache, fetch: Fetch) -> Path:
    def receive(folder: Path) -> None:
        with (folder / "content").open("wb") as file:
            file.writelines(fetch(content))
        if content_digest(folder / "content") != content:
            raise UnavailableError(f"{path} changed during the run.")

    return cache.entry("received", content, receive) / "content"


def _moved(value: Any, paths: set[str], root: Path, kept: tuple[str, ...] = _NO_PATHS) -> Any:
    if isinstance(value, dict):
        return {
            key: item if key in kept else _moved(item, paths, root, () if key in _BY_NAME else _NO_PATHS)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_moved(item, paths, root) for item in value]
    return f"{root}{value}" if value in paths else value
