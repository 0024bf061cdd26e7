"""A whole run: from matrix.yaml to the reports, the history and the hook."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from trtmatrix.checks.history.steps import fresh_steps
from trtmatrix.checks.input_trials import materials_of
from trtmatrix.commands.reuse import earlier_verdict_withdrawn, lasting_path, protect_earlier_run
from trtmatrix.commands.schedule.hook import notify_change
from trtmatrix.config.loading import load_settings
from trtmatrix.config.plan import CellPlan, expand, plan_cells
from trtmatrix.core.errors import InputError
from trtmatrix.core.log import Progress, hide, logged, logging_to, redacted
from trtmatrix.core.results import Results
from trtmatrix.fleet import cluster, gpus
from trtmatrix.judge.verdict import waived
from trtmatrix.launch.newest import follow_newest
from trtmatrix.launch.skipping import on_this_host
from trtmatrix.pipeline import local
from trtmatrix.pipeline.records import Measured, results_of
from trtmatrix.report.history.index import write_index
from trtmatrix.report.render import write_reports
from trtmatrix.store.cache import Cache
from trtmatrix.store.catalog import has_index
from trtmatrix.store.locks import cache_in_use
from trtmatrix.store.retention import apply_retention
from trtmatrix.store.runs import open_run, save_results
from trtmatrix.store.settings import save_settings


def run_matrix(
    matrix: Path, out: Path | None, only: str | None, resume: bool, ray: str | None, progress: Progress
) -> tuple[Results, Path]:
    """The results, and the run folder that holds them."""
    started = datetime.now(UTC)
    with earlier_verdict_withdrawn(out, resume, started):
        return _run(lasting_path(matrix), out, only, resume, ray, logged(progress), started)


def _run(
    matrix: Path,
    out: Path | None,
    only: str | None,
    resume: bool,
    ray: str | None,
    progress: Progress,
    started: datetime,
) -> tuple[Results, Path]:
    settings = load_settings(matrix)
    hide(environment.env for environment in settings.environments.values())
    if ray is None:  # On a cluster, each node settles this for itself.
        settings = on_this_host(settings)
    cells = expand(settings, only)
    left_out = set(expand(settings)) - set(cells)
    if ray is None:
        wanted = {cell.environment: settings.environments[cell.environment] for cell in cells}
        newest = {name: follow_newest(each) for name, each in wanted.items() if name not in settings.skipped}
        settings = settings.model_copy(update={"environments": settings.environments | newest})
    cache, reports = Cache.default(), Path("reports").resolve()
    materials, plans = materials_of(settings, cache, progress), plan_cells(settings, cells)
    with cache_in_use(cache):
        local.stage(materials, plans)
        protect = partial(protect_earlier_run, matrix=matrix, only=only, left_out=left_out, resume=resume)
        with open_run(out, reports, resume, protect) as folder, logging_to(folder):
            save_settings(settings, matrix, folder)
            in_history = folder.parent == reports
            if in_history and not has_index(reports):  # So that the first report can link to it too.
                write_index(reports)

            def results_from(measured: Measured, complete: bool) -> Results:
                results = results_of(measured, str(matrix), started, complete=complete)
                return results if only is None else as_partial(results, only, len(cells), len(left_out))

            unfinished: list[Results] = []

            def keep_unfinished(measured: Measured) -> None:
                unfinished.append(results_from(measured, complete=False))
                publish(unfinished[-1], folder)

            measure = gpus.measure if ray is None else partial(cluster.measure, address=ray)
            try:
                measured = measure(materials, plans, folder, resume=resume, on_interruption=keep_unfinished)
            except InputError as error:
                if unfinished:
                    publish(stopped_by(error, unfinished[-1]), folder)
                raise
            results = results_from(measured, complete=True)
            if in_history:
                results = with_history(results, plans, reports)
            publish(results, folder)
    if problem := notify_change(settings.on_change, results, folder, reports):
        progress(problem)
    apply_retention(settings.keep, reports, cache, str(matrix))
    if in_history:
        write_index(reports)
    return results, folder


def as_partial(results: Results, only: str, chosen: int, left_out: int) -> Results:
    notice = f"This is a partial run: --only {only} chose {chosen:,} of {chosen + left_out:,} cells."
    return results.replace(only=only, notices=[notice, *results.notices])


def stopped_by(error: InputError, results: Results) -> Results:
    notice = f"Bad input stopped this run, and must be corrected first. {redacted(str(error))}"
    return results.replace(notices=[*results.notices, notice])


def with_history(results: Results, plans: Sequence[CellPlan], reports: Path) -> Results:
    by_id = {plan.id: plan for plan in plans}
    cells = [
        cell.replace(findings=[*cell.findings, *waived(steps, by_id[cell.id])])
        for cell, steps in zip(results.cells, fresh_steps(results, reports), strict=True)
    ]
    return results.replace(cells=cells)


def publish(results: Results, folder: Path) -> None:
    save_results(results, folder)
    write_reports(results, folder)
