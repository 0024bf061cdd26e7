"""A run's models, data sets and precision variants, each made once and on demand."""

from dataclasses import dataclass

from trtmatrix.config.settings import Settings
from trtmatrix.core.cells import Precision
from trtmatrix.core.log import Progress
from trtmatrix.core.threads import once
from trtmatrix.graph.staged import Dataset, Graph, StagedModel
from trtmatrix.prepare.inputs import Trials, stage_calibration, stage_inputs, untried
from trtmatrix.prepare.model import stage_model
from trtmatrix.prepare.variants import variant_of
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

    def variant(self, name: str, precision: Precision, shape: str) -> Graph:
        """The model with the precision in its graph. Raises ConversionError."""
        return self._variant(name, precision, shape if precision == "int8" else "")

    @once
    def _variant(self, name: str, precision: Precision, shape: str) -> Graph:
        model, staged = self.settings.models[name], self.model(name)
        return variant_of(
            name, model, staged, precision, lambda: self.calibration(name, shape), self.cache, self.progress
        )
