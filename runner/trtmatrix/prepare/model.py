"""Brings a model into the cache, which is all that workers can see."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trtmatrix.config.paths import is_tensorflow
from trtmatrix.config.settings import Model
from trtmatrix.core.errors import InputError
from trtmatrix.core.log import Progress
from trtmatrix.graph.staged import Graph, StagedModel
from trtmatrix.graph.staging import stage_graph
from trtmatrix.prepare import hub
from trtmatrix.store.cache import Cache


def stage_model(name: str, model: Model, cache: Cache, progress: Progress) -> StagedModel:
    if is_tensorflow(model.path):
        from trtmatrix.prepare.tensorflow import stage_tensorflow

        return stage_tensorflow(name, model, cache, progress)
    with blaming(name, "path"):
        graph = stage_onnx(model.path, cache, progress)
    return StagedModel("onnx", graph.digest, graph, graph.inputs, graph.outputs)


def stage_onnx(address: str, cache: Cache, progress: Progress) -> Graph:
    if address.startswith(hub.PREFIX):
        return hub.stage_from_hub(address, cache, progress)
    progress(f"reading {Path(address).name}")
    return stage_graph(Path(address), cache)


@contextmanager
def blaming(name: str, setting: str, section: str = "models") -> Iterator[None]:
    """Starts each problem with the setting that it comes from, unless an inner block has."""
    prefix = f"{section}.{name}."
    try:
        yield
    except InputError as error:
        problems = (
            text if text.startswith(prefix) else f"{prefix}{setting}: {text}" for text in error.problems
        )
        raise InputError(*problems) from error
