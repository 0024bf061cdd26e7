"""Measures each model on one of this machine's GPUs, side by side."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from queue import SimpleQueue

from trtmatrix.config.plan import CellPlan
from trtmatrix.config.settings import Settings
from trtmatrix.core.threads import side_by_side
from trtmatrix.fleet.parcels import pack
from trtmatrix.fleet.parts import Part, chooses_gpu, orders_of
from trtmatrix.fleet.process import run_order
from trtmatrix.fleet.tracker import PartTracker
from trtmatrix.launch.host import Gpu, visible_gpus
from trtmatrix.pipeline import local
from trtmatrix.pipeline.records import Measured
from trtmatrix.prepare.materials import Materials
from trtmatrix.store.cache import digest


def measure(
    materials: Materials,
    plans: Sequence[CellPlan],
    folder: Path,
    *,
    resume: bool = False,
    on_interruption: Callable[[Measured], None] = lambda measured: None,
) -> Measured:
    """As `local.measure`, which it is wherever there is nothing to spread."""
    settings, gpus = materials.settings, _usable(materials.settings, plans)
    orders = orders_of(settings, plans)
    if min(len(gpus), len(orders)) < 2:
        return local.measure(materials, plans, folder, resume=resume, on_interruption=on_interruption)
    # Nothing travels, but the files' digests tell `--resume` whether a part still stands.
    parts = [Part(None, name, pack(materials, order)) for name, order in orders.items()]
    tracker = PartTracker(materials, parts, folder, resume)
    free: SimpleQueue[Gpu] = SimpleQueue()
    for gpu in gpus:
        free.put(gpu)

    def settle(part: Part) -> None:
        if tracker.stop.is_set():
            return
        gpu, files = free.get(), tracker.incoming / digest(part.model)
        try:
            outcome = run_order(
                orders[part.model],
                files,
                materials.cache,
                {"CUDA_VISIBLE_DEVICES": gpu.uuid},
                lambda text: materials.progress(f"GPU {gpu.index}, {text}"),
                tracker.stop,
            )
            if measured := outcome.measured:
                measured.hosts[:] = [
                    host.replace(name=f"{host.name}, GPU {gpu.index}") for host in measured.hosts
                ]
            tracker.accept(part, outcome, files)
        except ChildProcessError as error:
            if not tracker.stop.is_set():
                tracker.give_up(part, str(error))
        finally:
            free.put(gpu)

    return tracker.complete(lambda: side_by_side(settle, tracker.left, len(gpus)), on_interruption)


def _usable(settings: Settings, plans: Sequence[CellPlan]) -> list[Gpu]:
    """Those of the same kind as the first: a verdict must not depend on which one happened to be free."""
    environments = [settings.environments[name] for name in {plan.id.environment for plan in plans}]
    if not any(environment.on_gpu for environment in environments) or any(map(chooses_gpu, environments)):
        return []
    gpus = visible_gpus(os.environ.get("CUDA_VISIBLE_DEVICES"))
    return [gpu for gpu in gpus if (gpu.name, gpu.memory_bytes) == (gpus[0].name, gpus[0].memory_bytes)]
