"""Works out what a cell's workers are to run: the method, the graph and the range of shapes."""

from contextlib import suppress

from trtmatrix.config.build_plan import options_for
from trtmatrix.config.methods import method_of, require_format
from trtmatrix.config.plan import CellPlan
from trtmatrix.config.releases import numbers
from trtmatrix.config.settings import TENSORFLOW_BACKENDS, Model
from trtmatrix.core.errors import FailureError, UnavailableError
from trtmatrix.core.redaction import without_values
from trtmatrix.core.results import Failure, Finding
from trtmatrix.graph.convert import ConversionError
from trtmatrix.graph.origins import added_nodes
from trtmatrix.graph.staged import Dataset, StagedModel
from trtmatrix.prepare.rows import batched_inputs, one_row
from trtmatrix.runtime.context import RunContext
from trtmatrix.runtime.environments import LiveEnvironment
from trtmatrix.runtime.evaluator import NoReferenceError
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.worker import tensors
from trtmatrix.worker.backend import Job
from trtmatrix.worker.precisions import NEWEST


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
    live = context.environments.start(plan.id.environment, plan.environment)
    versions = live.description.versions
    runtime, device = f"{plan.environment.backend} {versions['runtime']}", versions.get("gpu", "the CPU")
    method = method_of(plan, live.description.precisions, runtime, device)
    if not (native or staged.graph):
        text = f"The conversion to ONNX failed: {staged.conversion_error}"
        raise FailureError(Failure(stage="convert", cause="error", text=text))
    graph = (
        None if native else materials.variant(name, precision, shape) if method == "graph" else staged.graph
    )
    calibration = (
        materials.calibration(name, shape).batches if (precision, method) == ("int8", "flags") else ()
    )
    release = NEWEST if plan.environment.backend == "tensorrt-rtx" else numbers(versions["runtime"])
    options, notes = options_for(plan, live.options, release, method)
    job = Job(
        model=str(graph.path if graph else staged.saved_model),
        precision=precision,
        method=method,
        profile=_profile(plan.model, staged, dataset, _takes_one_row(context, live, staged, dataset)),
        sample=str(dataset.batches[0].inputs),
        calibration=[str(batch.inputs) for batch in calibration],
        keep_fp32=list(plan.model.keep_fp32) if method == "flags" else [],
        options=options,
    )
    findings = tuple(Finding(kind="setting-ignored", severity="warning", message=note) for note in notes)
    return ReadyCell(plan, live, staged, graph, dataset, job, context.scratch_of(plan.id), findings)


def _profile(
    model: Model, staged: StagedModel, dataset: Dataset, down_to_one: bool
) -> dict[str, list[list[int]]]:
    """Tuned for the timed batch. `down_to_one` lets the batch axis reach 1, for the batch checks."""
    first = dataset.batches[0]
    timed, batched, profile = tensors.mapped(first.inputs), batched_inputs(first), {}
    for name in (spec.name for spec in staged.inputs):
        if given := model.profile.get(name):
            profile[name] = [list(given.min), list(given.opt), list(given.max)]
            continue
        smallest = list(dataset.smallest[name])
        if down_to_one and name in batched:
            smallest[0] = min(smallest[0], 1)
        profile[name] = [smallest, list(timed[name].shape), list(dataset.largest[name])]
    return profile


def _takes_one_row(context: RunContext, live: LiveEnvironment, staged: StagedModel, dataset: Dataset) -> bool:
    """An axis can be declared dynamic and yet be tied to one size. A DLA takes one shape only."""
    first = dataset.batches[0]
    batched = batched_inputs(first)
    fixed = any(
        spec.shape and isinstance(spec.shape[0], int) for spec in staged.inputs if spec.name in batched
    )
    if fixed or first.size < 2 or staged.graph is None or live.settings.build.dla_core is not None:
        return False
    if live.description.builds == "none":
        return True
    with suppress(NoReferenceError):
        return bool(context.references.exact(staged.graph).outputs(one_row(first, 0, 1, context.cache)))
    return False
