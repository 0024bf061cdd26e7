"""Gathers what was measured, and where, into a run's results."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version

from trtmatrix.config.plan import baseline_of
from trtmatrix.config.settings import TENSORRT_BACKENDS, Settings
from trtmatrix.core.grouping import grouped
from trtmatrix.core.redaction import without_credentials
from trtmatrix.core.results import Cell, EnvironmentRecord, Host, ModelRecord, Record, Results
from trtmatrix.judge.verdict import verdict_of
from trtmatrix.launch.host import describe_host
from trtmatrix.launch.provision import source_of
from trtmatrix.pipeline.group import Group
from trtmatrix.prepare.materials import Materials
from trtmatrix.runtime.context import RunContext
from trtmatrix.runtime.environments import LiveEnvironment


class Measured(Record):
    """One machine's part of a run."""

    hosts: list[Host]
    models: list[ModelRecord]
    environments: list[EnvironmentRecord]
    cells: list[Cell]


def gather(context: RunContext, groups: Sequence[Group]) -> Measured:
    cells = [cell for group in groups for cell in group.cells()]
    started = dict(context.environments.started)
    gpu = next((live.device.gpu for live in started.values() if live.device.gpu), None)
    rounds = [state for group in groups if group.finished for state in group.finished.conditions]
    return Measured(
        hosts=[describe_host(gpu).replace(rounds=rounds)],
        models=[
            _model(context.materials, alike) for alike in grouped(cells, lambda cell: cell.model).values()
        ],
        environments=environment_records(context.settings, cells, started),
        cells=cells,
    )


def environment_records(
    settings: Settings, cells: Sequence[Cell], started: Mapping[str, LiveEnvironment]
) -> list[EnvironmentRecord]:
    records = []
    for name, alike in grouped(cells, lambda cell: cell.environment).items():
        environment, live, ran = (
            settings.environments[name],
            started.get(name),
            any(cell.ran for cell in alike),
        )
        record = EnvironmentRecord(
            name=name,
            backend=environment.backend,
            on_gpu=environment.on_gpu,
            source=source_of(environment),
            baseline=baseline_of(settings, name),
            digest=live.identity if live else None,
            versions=live.description.versions if live else {},
            env_names=sorted(environment.env),
            not_run=None if ran else max(alike, key=lambda cell: cell.status == "skipped").reason,
        )
        records.append(record)
    return records


def results_of(measured: Measured, matrix: str, started: datetime, *, complete: bool = True) -> Results:
    return Results(
        verdict=verdict_of(measured.cells),
        version=version("trtmatrix"),
        started=started,
        seconds=(datetime.now(UTC) - started).total_seconds(),
        matrix=matrix,
        complete=complete,
        notices=_notices(measured) if complete else [],
        **dict(measured),
    )


def _model(materials: Materials, cells: Sequence[Cell]) -> ModelRecord:
    name, settings = cells[0].model, materials.settings
    record = ModelRecord(name=name, source=without_credentials(settings.models[name].path), digest="")
    shapes = dict.fromkeys(cell.shape for cell in cells if cell.environment not in settings.skipped)
    if not shapes:
        return record
    staged, datasets = materials.model(name), [materials.dataset(name, shape) for shape in shapes]
    return record.replace(
        digest=staged.digest,
        synthetic_inputs=any(dataset.synthetic for dataset in datasets),
        notes=list(dict.fromkeys([*staged.notes, *(note for data in datasets for note in data.notes)])),
    )


def _notices(measured: Measured) -> list[str]:
    notices = []
    wanted = [
        environment for environment in measured.environments if environment.backend in TENSORRT_BACKENDS
    ]
    if wanted and all(environment.not_run for environment in wanted):
        reasons = dict.fromkeys(str(environment.not_run).rstrip(".") for environment in wanted)
        notices.append(f"No TensorRT release was tested: {'; '.join(reasons)}.")
    if not any(cell.ran for cell in measured.cells):
        notices.append("Nothing ran, so nothing is known.")
    if synthetic := [model.name for model in measured.models if model.synthetic_inputs]:
        notices.append(
            f"Synthetic inputs were used for {', '.join(synthetic)}. Real ones can show other faults."
        )
    return notices
