"""Makes one run's records from those of its parts."""

from collections.abc import Sequence

from trtmatrix.config.plan import plan_cells
from trtmatrix.config.settings import Settings
from trtmatrix.core.grouping import grouped
from trtmatrix.core.redaction import without_credentials
from trtmatrix.core.results import EnvironmentRecord, Host, ModelRecord
from trtmatrix.core.words import on
from trtmatrix.fleet.parts import Part
from trtmatrix.pipeline.assemble import not_run
from trtmatrix.pipeline.records import Measured, environment_records


def not_measured(settings: Settings, part: Part, reason: str) -> Measured:
    cells = [not_run(plan, reason) for plan in plan_cells(settings, part.order.cells)]
    model = ModelRecord(name=part.model, source="", digest="")
    return Measured(
        hosts=[], models=[model], environments=environment_records(settings, cells, {}), cells=cells
    )


def merge(settings: Settings, parts: Sequence[tuple[Part, Measured]]) -> Measured:
    whole = Measured(hosts=[], models=[], environments=[], cells=[])
    for part, measured in parts:
        for name in ("hosts", "environments", "cells"):
            getattr(whole, name).extend(
                record.replace(target=part.target) for record in getattr(measured, name)
            )
        (model,) = measured.models
        notes = [*model.notes, *(f"Measured{on(part.target)} by {host.name}." for host in measured.hosts)]
        source = without_credentials(settings.models[part.model].path)
        whole.models.append(model.replace(digest=part.order.digest, source=source, notes=notes))
    hosts = grouped(whole.hosts, lambda host: (host.target, host.name, host.gpu))
    environments = grouped(whole.environments, lambda environment: (environment.target, environment.name))
    return Measured(
        hosts=[_host(alike) for alike in hosts.values()],
        models=[_model(alike) for alike in grouped(whole.models, lambda model: model.name).values()],
        environments=[_environment(alike) for alike in environments.values()],
        cells=whole.cells,
    )


def _host(alike: list[Host]) -> Host:
    return alike[0].replace(rounds=[state for host in alike for state in host.rounds])


def _model(alike: list[ModelRecord]) -> ModelRecord:
    notes = list(dict.fromkeys(note for model in alike for note in model.notes))
    synthetic = any(model.synthetic_inputs for model in alike)
    return alike[0].replace(notes=notes, synthetic_inputs=synthetic)


def _environment(alike: list[EnvironmentRecord]) -> EnvironmentRecord:
    """Where the nodes of one target differ, all their versions are shown."""
    first = min(alike, key=lambda environment: bool(environment.not_run))
    versions = {
        name: " / ".join(sorted({each.versions[name] for each in alike if name in each.versions}))
        for name in first.versions
    }
    return first.replace(versions=versions)
