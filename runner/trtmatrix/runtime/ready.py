"""A planned cell that is ready to be built and run."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from trtmatrix.config.plan import CellPlan
from trtmatrix.core.cells import CellId
from trtmatrix.core.results import Finding
from trtmatrix.graph.staged import Dataset, Graph, StagedModel, model_bytes
from trtmatrix.runtime.builder_code import builder_code
from trtmatrix.runtime.devices import Need
from trtmatrix.runtime.environments import LiveEnvironment
from trtmatrix.runtime.job_content import job_content
from trtmatrix.runtime.runner import ModelRunner
from trtmatrix.store.cache import digest
from trtmatrix.store.runs import WORKER_LOG
from trtmatrix.worker import tensors
from trtmatrix.worker.backend import Job
from trtmatrix.worker.tensors import Tensors

# Before a model has been loaded once, its memory is guessed from its size.
_RUNTIME_BYTES, _BYTES_PER_MODEL_BYTE = 1 << 30, 6


@dataclass(frozen=True, eq=False)
class ReadyCell:
    plan: CellPlan
    environment: LiveEnvironment
    model: StagedModel
    graph: Graph | None
    """The ONNX graph that the job runs. None for the TensorFlow backends."""
    dataset: Dataset
    job: Job
    scratch: Path
    findings: tuple[Finding, ...] = ()
    """About the settings that it cannot have."""

    @property
    def id(self) -> CellId:
        return self.plan.id

    @property
    def sample(self) -> Path:
        """The inputs that are repeated and timed."""
        return self.dataset.batches[0].inputs

    @property
    def results(self) -> Path:
        """Holds every tensor that the cell's workers write."""
        return self.scratch / "results"

    @property
    def classes(self) -> Path:
        """Holds, one level down, a tensor folder for each distinct result, named by its digest."""
        return self.results / "classes"

    def outputs(self, batch: int | str) -> Path:
        return self.results / str(batch)

    def got(self, batch: int | str) -> Tensors:
        return tensors.mapped(self.outputs(batch))

    @cached_property
    def key(self) -> str:
        """Covers all that a build depends on. Where nothing is built, no model is read for it."""
        backend = self.plan.environment.backend
        job = (
            asdict(self.job)
            if self.environment.description.builds == "none"
            else job_content(self.job, backend)
        )
        return digest(job, self.environment.key, self.variables, builder_code(backend))

    @property
    def guessed_need(self) -> Need:
        size = _RUNTIME_BYTES + _BYTES_PER_MODEL_BYTE * model_bytes(Path(self.job.model))
        return Need(self.environment.device, size, size, self.plan.environment.threads)

    @property
    def variables(self) -> dict[str, str]:
        """What its precision needs in its workers' environment."""
        return self.environment.description.env.get(self.id.precision, {})

    def runner(self, **variables: str) -> ModelRunner:
        live, log = self.environment, self.scratch / WORKER_LOG
        return ModelRunner(live.spawner, log, self.variables | variables, turn=live.device.shared)
