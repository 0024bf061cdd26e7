"""Explains a run that has ended, in the environments and with the files that it had."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from trtmatrix.checks.input_trials import materials_of
from trtmatrix.commands.run import publish
from trtmatrix.config.derived import derived_text
from trtmatrix.config.plan import comparisons, plan_cells
from trtmatrix.core import words
from trtmatrix.core.errors import FailureError, InputError
from trtmatrix.core.log import Progress, hide, logged, logging_to
from trtmatrix.core.results import Results
from trtmatrix.explain.cures.matrix import CuredMatrix, ailments_of
from trtmatrix.explain.failures import explain_failures, traceable
from trtmatrix.explain.layers import compare_layers
from trtmatrix.explain.sources import refuse_changed_sources
from trtmatrix.launch.skipping import on_this_host
from trtmatrix.pipeline.retrial import run_again
from trtmatrix.report.render import refuse_foreign_files
from trtmatrix.runtime.context import RunContext, open_context
from trtmatrix.runtime.devices import devices_locked
from trtmatrix.store.cache import Cache
from trtmatrix.store.flock import BusyError, locked, refuse
from trtmatrix.store.locks import cache_in_use
from trtmatrix.store.outputs import add_output, remove_outputs
from trtmatrix.store.runs import MARKER, folder_of, load_results, load_standing_results
from trtmatrix.store.settings import load_stored_settings, load_typed_matrix


def explain_run(run: Path, seconds: float, progress: Progress) -> tuple[Results, Path]:
    """Raises InputError or UnavailableError before it changes anything."""
    load_standing_results(run)  # Nothing is written to a folder that is not a run.
    folder = folder_of(run).resolve()
    refuse_foreign_files(folder)
    # Locking a missing marker would make it, and so hand the folder to `--out` and `clean`.
    lock = folder / MARKER if (folder / MARKER).is_file() else folder
    try:
        with locked(lock, on_wait=refuse):
            results = _explained(load_results(run), folder, seconds, logged(progress))
            publish(results, folder)
    except BusyError:
        raise InputError(f"Another run is using {folder}. Wait for it.") from None
    return results, folder


def _explained(results: Results, folder: Path, seconds: float, progress: Progress) -> Results:
    if not results.complete:
        raise InputError(f"The run in {folder} was interrupted. Complete it with --resume first.")
    if any(cell.target for cell in results.cells):
        raise InputError(
            f"The run in {folder} was made on other machines. Raise budgets.explain and run it again."
        )
    settings, cache = on_this_host(load_stored_settings(folder)), Cache.default()
    hide(environment.env for environment in settings.environments.values())
    materials = materials_of(settings, cache, progress)
    cells = compare_layers([cell.replace(explanations=[], cure=None) for cell in results.cells], folder)
    pending = [cell for cell in cells if traceable(settings, cell) or ailments_of(cell)]
    involved = {name for cell in pending for name in (cell.environment, cell.baseline) if name}
    # A cure is verified with every cell that is compared with its own. Timing locks the processors itself.
    on_gpu = [
        each for name, each in settings.environments.items() if each.on_gpu and name not in settings.skipped
    ]
    among = comparisons(plan_cells(settings, [cell.id for cell in cells]))
    cured = CuredMatrix(settings, cells, partial(run_again, materials, among))
    typed = load_typed_matrix(folder) if any(map(ailments_of, cells)) else None
    with cache_in_use(cache):
        for model in results.models:
            needed = any(cell.model == model.name for cell in pending)
            if needed and materials.model(model.name).digest != model.digest:
                raise InputError(f"Since this run, the model {model.name} changed. Run the matrix again.")
        refuse_changed_sources(materials, pending, folder)
        with devices_locked(on_gpu if pending else (), progress), open_context(materials, folder) as context:
            _refuse_changed_releases(context, results, involved)
            with logging_to(folder):
                cells = explain_failures(context, cells, folder, seconds, cured)
    remove_outputs(folder, "cured")
    if typed and cured.overrides:
        text = _heading(cured) + derived_text(*typed, cured.overrides)
        file = add_output(folder, "cured.yaml", lambda path: path.write_text(text, encoding="utf-8"))
        cells = [
            cell.replace(cure=cell.cure.replace(file=file))
            if cell.cure and cell.cure.state == "cured"
            else cell
            for cell in cells
        ]
    return results.replace(cells=cells)


def _heading(cured: CuredMatrix) -> str:
    lines = ["The run's matrix, with the cures that `trtmatrix explain` verified, under `overrides:`."]
    lines += [f"{cell.id}: {cell.verdict}" for cell in cured.cells.values() if cell.verdict != "pass"]
    return "".join(f"# {words.line(line)}\n" for line in lines)


def _refuse_changed_releases(context: RunContext, results: Results, names: set[str]) -> None:
    for record in results.environments:
        if record.name in names and (then := record.versions.get("runtime")):
            with suppress(FailureError):
                live = context.environments.start(record.name, context.settings.environments[record.name])
                if (now := live.description.versions["runtime"]) != then:
                    raise InputError(
                        f"Since this run, {record.name} changed from {then} to {now}. Run the matrix again."
                    )
