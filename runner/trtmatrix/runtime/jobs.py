"""Works out what a cell's workers are to run: the method, the graph and the range of shapes."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from trtmatrix.config.build_plan import options_for, types_not_set
from trtmatrix.config.methods import method_of, require_format
from trtmatrix.config.plan import CellPlan
from trtmatrix.config.releases import numbers
from trtmatrix.config.settings import TENSORFLOW_BACKENDS, Model
from trtmatrix.core.errors import FailureError, UnavailableError
from trtmatrix.core.redaction import without_values
from trtmatrix.core.results import Failure, Finding
from trtmatrix.graph.convert import ConversionError
from trtmatrix.graph.extra_outputs import with_extra_outputs
from trtmatrix.graph.origins import added_nodes
from trtmatrix.graph.outline import outline_of
from trtmatrix.graph.staged import Dataset, Graph, StagedModel
from trtmatrix.prepare.inputs.shapes import leading
from trtmatrix.prepare.model import blaming
from trtmatrix.prepare.profiles import Profile, as_numbers, shapes_of
from trtmatrix.prepare.rows import batched_inputs, one_row
from trtmatrix.prepare.variants import kept_nodes
from trtmatrix.runtime.context import RunContext
from trtmatrix.runtime.environments import LiveEnvironment
from trtmatrix.runtime.evaluator import NoReferenceError
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.worker.backend import Job
from trtmatrix.worker.build_options import entry_for, strongly_typed
from trtmatrix.worker.precisions import NEWEST
from trtmatrix.worker.shape_ranges import best_for


def make_ready(context: RunContext, plan: CellPlan) -> ReadyCell | Failure:
    if plan.skipped:
        return Failure(stage="start", cause="optional", text=plan.skipped)
    try:
        return _ready(context, plan)
    except FailureError as error:
        return error.failure
    except UnavailableError as error:
        text = without_values(str(error), plan.environment.env)
        return Failure(stage="start", cause="unavailable", text=text)
    except ConversionError as error:  # A precision that we cannot make is no fault of the release's.
        return Failure(stage="convert", cause="unavailable", text=str(error))


def nodes_added_to(context: RunContext, cell: ReadyCell) -> set[str]:
    """By our conversion. In a graph that the user gave, every node is theirs."""
    if cell.plan.file or not (cell.graph and cell.model.graph):
        return set()
    return added_nodes(cell.graph, cell.model.graph, context.cache)


def _ready(context: RunContext, plan: CellPlan) -> ReadyCell:
    name, _, precision, shape = plan.id
    materials = context.materials
    staged, dataset = materials.model(name), materials.dataset(name, shape)
    native = plan.environment.backend in TENSORFLOW_BACKENDS
    require_format(plan)
    live = context.environments.start(plan.id.environment, context.settings.environments[plan.id.environment])
    versions = live.description.versions
    runtime, device = f"{plan.environment.backend} {versions['runtime']}", versions.get("gpu", "the CPU")
    given = (
        materials.given(name, plan.environment_file) if plan.environment_file and not plan.prebuilt else None
    )
    graph = None if native else given or staged.graph
    builds_engines = plan.environment.backend in ("tensorrt", "tensorrt-rtx")
    types = (
        outline_of(graph, context.cache).newer_types
        if graph and (builds_engines or precision == "fp8")
        else set()
    )
    method = method_of(plan, live.description.precisions, runtime, device, types)
    release = NEWEST if plan.environment.backend == "tensorrt-rtx" else numbers(versions["runtime"])
    options, notes = options_for(plan, live.options | _overridden(plan, live), release, method)
    keep, calibration = list(plan.model.keep_fp32) if native else [], []
    if plan.file and plan.prebuilt:
        file, options = _engine(context, plan.file, staged, options)
        graph, notes = None, []
    elif native:
        file = Path(str(staged.saved_model))
    elif graph is None:
        text = f"The conversion to ONNX failed: {staged.conversion_error}"
        raise FailureError(Failure(stage="convert", cause="error", text=text))
    else:
        if method == "graph" and not given:
            added = [
                each for each in plan.model.keep_fp32 if each not in context.settings.models[name].keep_fp32
            ]
            graph = materials.variant(name, precision, shape, (*added, *_fp32_layers(context, plan, graph)))
        elif method == "flags" and precision in ("fp16", "bf16"):
            keep = kept_nodes(name, plan.model.keep_fp32, graph, context.cache)
        with blaming(plan.id.environment, "build.extra_outputs", "environments"):
            file = with_extra_outputs(graph, options.get("extra_outputs", ()), context.cache).path
    if (precision, method) == ("int8", "flags") and not (plan.prebuilt or options.get("calibration_cache")):
        calibration = [str(batch.inputs) for batch in materials.calibration(name, shape).batches]
    if graph and builds_engines and strongly_typed(release, method, options):
        notes += types_not_set(
            options, *({spec.name: spec.dtype for spec in side} for side in (graph.inputs, graph.outputs))
        )
    down_to_one = not plan.prebuilt and _takes_one_row(
        context, live, staged, graph if plan.file else None, dataset
    )
    profiles = _profiles(plan.model, dataset, down_to_one)
    profile = profiles[best_for(profiles, shapes_of(dataset.batches[0])) or 0]
    if not builds_engines:  # They take one range.
        profile, profiles = _spanning(profiles, profile), []
    job = Job(
        model=str(file),
        precision=precision,
        method=method,
        profile=profile,
        profiles=profiles if len(profiles) > 1 else [],
        sample=str(dataset.batches[0].inputs),
        calibration=calibration,
        keep_fp32=keep,
        options=options,
    )
    findings = tuple(Finding(kind="setting-ignored", severity="warning", message=note) for note in notes)
    return ReadyCell(plan, live, staged, graph, dataset, job, context.scratch_of(plan.id), findings)


def _overridden(plan: CellPlan, live: LiveEnvironment) -> dict[str, object]:
    usual, wanted = (each.build.model_dump(mode="json") for each in (live.settings, plan.environment))
    return {name: value for name, value in wanted.items() if value != usual[name]}


def _engine(
    context: RunContext, file: str, staged: StagedModel, options: dict[str, Any]
) -> tuple[Path, dict[str, Any]]:
    """The staged plan, and the options that loading it takes."""
    path, core = context.materials.engine(file)
    model = {
        "file": Path(file).name,
        "nodes": list(outline_of(staged.graph, context.cache).nodes) if staged.graph else [],
        "inputs": {spec.name: spec.dtype for spec in staged.inputs},
        "outputs": {spec.name: spec.dtype for spec in staged.outputs},
    }
    return path, {
        "prebuilt": model,
        "plugins": options.get("plugins", []),
        "dla_core": options.get("dla_core", core),
    }


def _fp32_layers(context: RunContext, plan: CellPlan, graph: Graph) -> tuple[str, ...]:
    """What the layer settings keep in FP32 under builder flags, our conversion keeps too."""
    build = plan.environment.build
    table = build.layer_output_types | build.layer_precisions
    applies = table and plan.environment.family == "tensorrt" and plan.id.precision in ("fp16", "bf16")
    nodes = outline_of(graph, context.cache).nodes if applies else {}
    return tuple(node for node in nodes if entry_for(node, table) == "fp32")


def _profiles(model: Model, dataset: Dataset, down_to_one: bool) -> list[Profile]:
    """Unless given, tuned for the timed batch. `down_to_one` lets the batch axis reach 1, for row checks."""
    batched, found = batched_inputs(dataset.batches[0]), {}
    for name, timed in shapes_of(dataset.batches[0]).items():
        smallest = list(dataset.smallest[name])
        if down_to_one and name in batched:
            smallest[0] = min(smallest[0], 1)
        found[name] = [smallest, list(timed), list(dataset.largest[name])]
    return [found | as_numbers(given) for given in model.profiles or [{}]]


def _spanning(profiles: list[Profile], tuned: Profile) -> Profile:
    ends = {name: np.array([each[name] for each in profiles]) for name in tuned}
    return {
        name: [ends[name][:, 0].min(0).tolist(), usual, ends[name][:, 2].max(0).tolist()]
        for name, (_, usual, _) in tuned.items()
    }


def _takes_one_row(
    context: RunContext, live: LiveEnvironment, staged: StagedModel, given: Graph | None, dataset: Dataset
) -> bool:
    """An axis can be declared dynamic and yet be tied to one size. A DLA takes one shape only."""
    first = dataset.batches[0]
    batched = batched_inputs(first)
    fixed = any(leading(spec) is not None for spec in (given or staged).inputs if spec.name in batched)
    if fixed or first.size < 2 or staged.graph is None or live.settings.build.dla_core is not None:
        return False
    if live.description.builds == "none" and not given:  # The row checks try the model itself first.
        return True
    with suppress(NoReferenceError):
        return bool(
            context.references.exact(given or staged.graph).outputs(one_row(first, 0, 1, context.cache))
        )
    return False
