"""The files that an order needs, and how they come to lie on a node under the same names."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from trtmatrix.config.paths import is_engine
from trtmatrix.config.settings import Data, Environment, Function, Images, Model
from trtmatrix.core.errors import UnavailableError
from trtmatrix.fleet.parts import Order
from trtmatrix.graph.staged import StagedModel
from trtmatrix.prepare.inputs.files import list_samples
from trtmatrix.prepare.inputs.generator import spooled
from trtmatrix.prepare.inputs.pictures import list_pictures
from trtmatrix.prepare.materials import Materials
from trtmatrix.prepare.model import blaming, stage_onnx
from trtmatrix.store.cache import Cache, content_digest

Fetch = Callable[[str], Iterable[bytes]]
"""Gives the content of a file, by its digest."""
# These hold the node's own paths, or the names of nodes and tensors, which may look like paths.
_NO_PATHS = ("env", "docker", "keep_fp32", "tensorflow", "output", "scores", "classes", "count")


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
    for setting in ("inputs", "calibration"):
        if isinstance(data := getattr(model, setting), Function):
            with blaming(name, setting):
                update[setting] = _generated(data, cache)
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
    yield from filter(None, (model.labels, *(metric.python for metric in model.metrics)))
    inputs, outputs = ([spec.name for spec in specs] for specs in (staged.inputs, staged.outputs))
    for data in (model.inputs, model.calibration):
        for file in _samples(data, "input", inputs, model.expected, model.labels):
            yield from (file, *(file.parent.glob("output_*.pb") if file.name == "input_0.pb" else ()))
    yield from _samples(model.expected, "output", outputs, model.labels, model.inputs)


def _samples(data: Data | None, role: str, names: list[str], *others: Data | None) -> list[Path]:
    skip = [other for other in others if isinstance(other, Path)]
    if isinstance(data, Images):
        listing = list_pictures(data.images)
    else:
        listing = list_samples(data, role, names, skip) if isinstance(data, Path) else {}
    return [file for files in listing.values() for file in files]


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


def _moved(value: Any, paths: set[str], root: Path) -> Any:
    if isinstance(value, dict):
        return {key: item if key in _NO_PATHS else _moved(item, paths, root) for key, item in value.items()}
    if isinstance(value, list):
        return [_moved(item, paths, root) for item in value]
    return f"{root}{value}" if value in paths else value
