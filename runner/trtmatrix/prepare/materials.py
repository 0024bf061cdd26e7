"""A run's models, data sets and precision variants, each made once and on demand."""

from dataclasses import dataclass
from pathlib import Path

from trtmatrix.config.plan import CellPlan
from trtmatrix.config.settings import TENSORFLOW_BACKENDS, Settings
from trtmatrix.core.cells import Precision
from trtmatrix.core.log import Progress
from trtmatrix.core.threads import once
from trtmatrix.graph.extra_outputs import with_extra_outputs
from trtmatrix.graph.staged import Dataset, Graph, StagedModel
from trtmatrix.prepare.engines import check_calibration_cache, stage_engine
from trtmatrix.prepare.inputs import Trials, stage_calibration, stage_inputs, untried
from trtmatrix.prepare.model import blaming, stage_model
from trtmatrix.prepare.variants import check_shapes, given_graph, kept_nodes, variant_of
from trtmatrix.store.cache import Cache


@dataclass(frozen=True)
class Materials:
    settings: Settings
    cache: Cache
    progress: Progress
    trials: Trials = untried

    @once
    def model(self, name: str) -> StagedModel:
        return stage_model(name, self.settings.models[name], self.cache, self.progress)

    @once
    def dataset(self, name: str, shape: str) -> Dataset:
        return stage_inputs(
            name, self.settings.models[name], self.model(name), shape, self.cache, self.trials
        )

    @once
    def calibration(self, name: str, shape: str) -> Dataset:
        model = self.settings.models[name]
        return stage_calibration(name, model, self.model(name), self.dataset(name, shape), self.cache)

    def variant(self, name: str, precision: Precision, shape: str, keep: tuple[str, ...] = ()) -> Graph:
        """The model with the precision in its graph, and `keep` in FP32 too. Raises ConversionError."""
        return self._variant(name, precision, shape if precision == "int8" else "", keep)

    @once
    def given(self, name: str, file: str) -> Graph:
        return given_graph(file, self.model(name), self.cache, self.progress)

    @once
    def engine(self, file: str) -> tuple[Path, int | None]:
        return stage_engine(Path(file), self.cache)

    def check(self, plan: CellPlan) -> None:
        """Raises InputError for the files and names that this cell's build would use."""
        (name, environment, precision, shape), staged = plan.id, self.model(plan.id.model)
        graph = staged.graph
        if file := plan.environment_file:
            with blaming(environment, f"files.{name}.{precision}", "environments"):
                if plan.prebuilt:
                    self.engine(file)
                    return
                graph = self.given(name, file)
                check_shapes(graph, plan.model, self.dataset(name, shape))
        elif plan.file:
            with blaming(name, f"files.{precision}"):
                check_shapes(self.given(name, plan.file), plan.model, self.dataset(name, shape))
        if precision == "int8" and (scales := plan.environment.build.calibration_cache):
            with blaming(environment, "build.calibration_cache", "environments"):
                check_calibration_cache(scales, staged)
        if precision in ("fp16", "bf16") and graph and (not plan.file or plan.environment.method == "flags"):
            kept_nodes(name, plan.model.keep_fp32, graph, self.cache)
        # The file for a precision, like a conversion, has tensors of its own.
        as_it_is = plan.environment_file or (precision in ("fp32", "tf32") and not plan.file)
        if graph and as_it_is and plan.environment.backend not in TENSORFLOW_BACKENDS:
            with blaming(environment, "build.extra_outputs", "environments"):
                with_extra_outputs(graph, plan.environment.build.extra_outputs, self.cache)

    @once
    def _variant(self, name: str, precision: Precision, shape: str, keep: tuple[str, ...]) -> Graph:
        model, staged = self.settings.models[name], self.model(name)
        model = model.model_copy(update={"keep_fp32": (*model.keep_fp32, *keep)})
        return variant_of(
            name, model, staged, precision, lambda: self.calibration(name, shape), self.cache, self.progress
        )
