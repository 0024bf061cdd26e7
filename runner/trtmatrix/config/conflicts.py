"""Settings that are each valid alone, but name something that is missing or do not go together.

These read the document, so that they still speak when other parts of it are broken.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, get_args

from pydantic import ValidationError

from trtmatrix.config import releases
from trtmatrix.config.paths import is_engine
from trtmatrix.config.plan import baseline_of
from trtmatrix.config.section import suggest
from trtmatrix.config.settings import TENSORFLOW_BACKENDS, Environment, Settings
from trtmatrix.core.cells import DEFAULT_SHAPE
from trtmatrix.core.results import FindingKind

MAX_CELLS = 10_000

Problem = tuple[tuple[str | int, ...], str]

_FINDING_KINDS = get_args(FindingKind)
_USUAL_PRECISIONS = Settings.model_fields["precisions"].default


def check(document: dict[str, Any]) -> Iterator[Problem]:
    models = _named(document.get("models"))
    environments = {name: _valid_part(table) for name, table in _named(document.get("environments")).items()}
    for name, environment in environments.items():
        for key, message in _conflicts(environment) if environment else ():
            yield ("environments", name, *key.split(".")), message
        for key, given in environment.files.items() if environment else ():
            if problem := _unused(document, models, key, list(given)):
                yield ("environments", name, "files", key), problem
    for name, model in models.items():
        yield from _repeated(("models", name, "files"), _named(model.get("files")))
        for key in ("expected", "labels") if model.get("data") and not model.get("inputs") else ():
            if model.get(key):
                yield (
                    ("models", name, key),
                    "No shape would use this. Put it beside its inputs, under `data`.",
                )
        for shape in _named(model.get("data")):
            if shape not in (shapes := _shapes(model)):
                problem = f"`shapes` has no `{shape}`. {suggest(shape, shapes)} Or add `{shape}: {{}}` there."
                yield ("models", name, "data", shape), problem
    yield from _baselines(document, {name: valid or Environment() for name, valid in environments.items()})
    yield from _scopes(("accept",), document.get("accept"), models, list(environments))
    for name, table in _named(document.get("environments")).items():
        yield from _scopes(("environments", name, "overrides"), table.get("overrides"), models, [])
        for key, files in _named(table.get("files")).items():
            yield from _repeated(("environments", name, "files", key), files)

    precisions = _count(document.get("precisions")) or len(_USUAL_PRECISIONS)
    cells = len(environments) * sum(
        (_count(model.get("precisions")) or precisions) * len(_shapes(model)) for model in models.values()
    )
    if cells > MAX_CELLS:
        yield ("models",), f"The matrix has {cells:,} cells, and the limit is {MAX_CELLS:,}. Split the file."


def _repeated(place: tuple[str, ...], files: dict[str, Any]) -> Iterator[Problem]:
    if len({precision.lower() for precision in files}) < len(files):
        yield place, "A precision is given twice. Keep only one."


def _unused(document: dict[str, Any], models: dict[str, Any], name: str, given: list[str]) -> str | None:
    if name not in models:
        return f"There is no model `{name}`. {suggest(name, models)}"
    run = models[name].get("precisions") or document.get("precisions") or _USUAL_PRECISIONS
    unused = [precision for precision in given if not re.search(rf"(?i)\b{precision}\b", str(run))]
    return f"{name} has no {unused[0]} cell to use this. Add it to `precisions`." if unused else None


def _conflicts(environment: Environment) -> Iterator[tuple[str, str]]:
    given, backend = environment.model_fields_set, environment.backend
    containerised = "image" if environment.image else "tensorrt" if environment.tensorrt else None
    if environment.image and environment.tensorrt:
        yield "tensorrt", "`tensorrt` stands for an image, and `image` names one too. Keep one of them."
    if containerised and environment.python:
        yield "python", f"`python` runs on the host and `{containerised}` in a container. Keep one of them."
    if environment.tensorrt and backend == "tensorrt-rtx":
        yield "tensorrt", "NGC has no TensorRT-RTX images. Write `packages: [tensorrt-rtx]` instead."
    if environment.family == "tensorrt" and releases.is_too_old_image(
        environment.image or "", tftrt=backend == "tftrt"
    ):
        yield "image", f"{environment.image} is too old. {releases.TOO_OLD_IMAGE}"
    if backend != "onnxruntime" and "provider" in given:
        yield "provider", "Only ONNX Runtime has providers. Add `backend: onnxruntime`, or remove this."
    if backend == "onnxruntime" and environment.gpu and not environment.on_gpu:
        yield "gpu", "The cpu provider uses no GPU. Add `provider: cuda`, or remove this."
    typed_graphs = backend == "tensorrt-rtx" or (
        backend == "onnxruntime" and environment.provider != "tensorrt"
    )
    if environment.method == "flags" and typed_graphs:
        yield "method", f"{backend} takes its precision from the graph. Write `graph`, or remove this."
    for file in (file for files in environment.files.values() for file in files.values()):
        if backend in TENSORFLOW_BACKENDS or (is_engine(file) and backend == "onnxruntime"):
            yield "files", f"{backend} cannot run {file}. Remove it."
    if backend != "tensorrt" and environment.build.dla_core is not None:
        yield "build.dla_core", "Only the tensorrt backend runs on a DLA. Remove this."


def _baselines(document: dict[str, Any], environments: dict[str, Environment]) -> Iterator[Problem]:
    named: dict[tuple[str, ...], Any] = {("baseline",): document.get("baseline")}
    named |= {("environments", name, "baseline"): each.baseline for name, each in environments.items()}
    unknown = {key: name for key, name in named.items() if isinstance(name, str) and name not in environments}
    for location, name in unknown.items() if environments else ():
        yield location, f"There is no environment `{name}`. {suggest(name, environments)}"
    if unknown or not isinstance(named["baseline",], str | None):
        return
    settings = Settings.model_construct(models={}, environments=environments, baseline=named["baseline",])
    seen: set[str] = set()
    for start in environments:
        chain: list[str] = []
        step: str | None = start
        while step is not None and step not in seen:
            seen.add(step)
            chain.append(step)
            step = baseline_of(settings, step)
        if step in chain:
            circle = " -> ".join([*chain[chain.index(step) :], step])
            advice = "Remove one `baseline`, or make one environment its own."
            yield ("environments", step, "baseline"), f"The baselines form a cycle: {circle}. {advice}"


def _scopes(
    place: tuple[str, ...], waivers: Any, models: dict[str, dict[str, Any]], environments: list[str]
) -> Iterator[Problem]:
    """Of waivers, and of overrides, which name their cells in the same way."""
    listed = isinstance(waivers, list)
    for index, waiver in enumerate(waivers if listed else [waivers]):
        if not isinstance(waiver, dict):
            continue
        location: tuple[str | int, ...] = (*place, index) if listed else place
        covered = [model for name, model in models.items() if waiver.get("model") in (name, None)]
        shapes = [shape for model in covered for shape in _shapes(model)]
        for key, names in (("model", list(models)), ("environment", environments), ("shape", shapes)):
            if isinstance(name := waiver.get(key), str) and names and name not in names:
                yield (*location, key), f"There is no {key} `{name}`. {suggest(name, dict.fromkeys(names))}"
        kind = waiver.get("kind")
        if isinstance(kind, str) and kind.lower().replace("_", "-") not in _FINDING_KINDS:
            yield (*location, "kind"), f"There is no finding `{kind}`. {suggest(kind, _FINDING_KINDS)}"


def _valid_part(table: dict[str, Any]) -> Environment | None:
    """The environment without its broken keys. None if that leaves its backend unknown."""
    table = {key: value for key, value in table.items() if value is not None}
    try:
        return Environment.model_validate(table)
    except ValidationError as error:
        broken = {problem["loc"][0] for problem in error.errors()}
    if not broken & {"backend", "provider"}:
        with suppress(ValidationError):
            return Environment.model_validate({key: table[key] for key in table.keys() - broken})
    return None


def _named(value: Any) -> dict[str, dict[str, Any]]:
    table = value if isinstance(value, dict) else {}
    return {name: entry if isinstance(entry, dict) else {} for name, entry in table.items()}


def _shapes(model: dict[str, Any]) -> list[str]:
    return list(_named(model.get("shapes")) or _named(model.get("data")) or [DEFAULT_SHAPE])


def _count(precisions: Any) -> int:
    words = precisions.replace(",", " ").split() if isinstance(precisions, str) else precisions
    return len(words) if isinstance(words, list) else 0
