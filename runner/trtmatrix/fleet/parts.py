"""The unit of work: all cells of one model on one target. They share a GPU, so their latencies compare."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from trtmatrix.config.plan import CellPlan, comparisons
from trtmatrix.config.settings import Environment, Settings
from trtmatrix.core.cells import CellId
from trtmatrix.core.grouping import grouped
from trtmatrix.pipeline.records import Measured


class Order(BaseModel):
    """What a process needs in order to measure one model."""

    settings: Settings
    cells: list[CellId]
    among: int = 1
    """The latency comparisons of the whole run."""
    files: dict[str, dict[str, str]] = {}
    """For each section of the settings, the files that must travel: their digests by their paths."""
    digest: str = ""
    """The model's, as the user gave it. A node gets a staged copy, whose own digest may differ."""


class Outcome(BaseModel, ser_json_inf_nan="constants"):
    """One of the first three."""

    measured: Measured | None = None
    problems: tuple[str, ...] = ()
    """What is wrong with the settings or the files."""
    unavailable: str | None = None
    log: str = ""


@dataclass(frozen=True, eq=False)
class Part:
    target: str | None
    model: str
    order: Order

    def __str__(self) -> str:
        return f"{self.model} on {self.target}" if self.target else self.model


def orders_of(settings: Settings, plans: Sequence[CellPlan]) -> dict[str, Order]:
    """Without the hook, whose arguments often hold a secret."""
    among = comparisons(plans) * max(len(settings.targets), 1)
    return {
        name: Order(
            among=among,
            settings=settings.model_copy(update={"models": {name: settings.models[name]}, "on_change": ()}),
            cells=cells,
        )
        for name, cells in grouped((plan.id for plan in plans), lambda cell: cell.model).items()
    }


def chooses_gpu(environment: Environment) -> bool:
    by_hand = environment.gpu is not None or "CUDA_VISIBLE_DEVICES" in environment.env
    return environment.on_gpu and (by_hand or environment.docker.gpus == "none")
