"""Measures a matrix on a Ray cluster."""

from collections.abc import Callable, Sequence
from pathlib import Path

from trtmatrix.config.plan import CellPlan
from trtmatrix.core.errors import InputError
from trtmatrix.core.threads import side_by_side
from trtmatrix.fleet.connection import connected
from trtmatrix.fleet.parcels import pack
from trtmatrix.fleet.parts import Part, orders_of
from trtmatrix.fleet.tracker import PartTracker
from trtmatrix.pipeline.records import Measured
from trtmatrix.prepare.materials import Materials


def measure(
    materials: Materials,
    plans: Sequence[CellPlan],
    folder: Path,
    address: str,
    *,
    resume: bool = False,
    on_interruption: Callable[[Measured], None] = lambda measured: None,
) -> Measured:
    """As `local.measure`, once for each target."""
    settings = materials.settings
    for name in dict.fromkeys(plan.id.environment for plan in plans):
        environment = settings.environments[name]
        if environment.on_gpu and (environment.gpu is not None or "CUDA_VISIBLE_DEVICES" in environment.env):
            raise InputError(
                f"environments.{name} chooses a GPU, but on a cluster Ray does. Remove `gpu:` and "
                "CUDA_VISIBLE_DEVICES, and choose kinds of node with `targets:`."
            )
    with connected(address):
        from trtmatrix.fleet.tasks import Tasks

        orders = side_by_side(lambda order: pack(materials, order), orders_of(settings, plans).values(), 8)
        targets: list[str | None] = [*settings.targets] or [None]
        parts = [Part(target, order.cells[0].model, order) for target in targets for order in orders]
        tracker = PartTracker(materials, parts, folder, resume)
        return tracker.complete(Tasks(settings, tracker, materials.progress).run, on_interruption)
