"""Turns stored runs into one series of measurements per machine and cell."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from trtmatrix.core.results import EnvironmentRecord, ModelRecord
from trtmatrix.store.catalog import StoredRun, matrix_name
from trtmatrix.store.outputs import RESULTS

_READ_BYTES = 40 << 20
_READ_RUNS = 1000
_ALWAYS_READ_RUNS = 60


# The parts of results.json that history needs. Whole results take several times as long to read.
class _Latency(BaseModel):
    median_ms: float | None = None


class _Output(BaseModel):
    rel_l2: float | None = None


class _Accuracy(BaseModel):
    outputs: list[_Output]


class _Cell(BaseModel):
    model: str
    environment: str
    precision: str
    shape: str
    target: str | None = None
    method: str | None = None
    latency: _Latency | None = None
    accuracy: _Accuracy | None = None


class _Host(BaseModel):
    name: str
    target: str | None = None
    system: str
    cpu: str
    gpu: str | None = None
    driver: str | None = None
    power_mode: str | None = None


class Measurements(BaseModel):
    version: str
    started: datetime
    matrix: str
    hosts: list[_Host]
    models: list[ModelRecord]
    environments: list[EnvironmentRecord]
    cells: list[_Cell]


class Machine(NamedTuple):
    name: str
    hardware: str


class Key(NamedTuple):
    """Whose history it is. Two matrices may well use the same names for different things."""

    machine: Machine
    matrix: str
    target: str
    cell: str


@dataclass(frozen=True, slots=True)
class Point:
    run: str
    started: datetime
    on_gpu: bool
    latency: float | None
    error: float | None
    """The worst output's relative L2 error."""
    facts: dict[str, str]
    """What may explain a step."""


History = dict[Key, list[Point]]


def read_history(runs: Sequence[StoredRun]) -> tuple[History, set[Path]]:
    """The newest finished runs' series, oldest point first, and the folders that turned out to be damaged."""
    history: History = {}
    damaged = set()
    read = 0
    # A copy of a run is no second measurement.
    distinct = {run.heading.model_dump_json(): run for run in reversed(runs) if run.heading}
    finished = [run for run in distinct.values() if run.heading and run.heading.complete]
    for count, run in enumerate(finished[:_READ_RUNS]):
        if read > _READ_BYTES and count >= _ALWAYS_READ_RUNS:
            break
        try:
            text = (run.folder / RESULTS).read_bytes()
            measurements = Measurements.model_validate_json(text)
        except (OSError, ValueError):
            damaged.add(run.folder)
            continue
        read += len(text)
        for _, key, point in points_of(measurements, run.folder.name, run.folder.parent):
            history.setdefault(key, []).append(point)
    return {key: points[::-1] for key, points in history.items()}, damaged


def points_of(run: Measurements, name: str, reports: Path) -> Iterator[tuple[int, Key, Point]]:
    """Each cell that measured something, with its position in the run."""
    hosts = {host.target: host for host in run.hosts}
    environments = {(each.name, each.target): each for each in run.environments}
    models = {model.name: model.digest for model in run.models}
    matrix, started = matrix_name(run.matrix, reports), run.started.astimezone()
    for position, cell in enumerate(run.cells):
        host, environment = hosts.get(cell.target), environments.get((cell.environment, cell.target))
        latency = _finite(cell.latency.median_ms) if cell.latency else None
        errors = [_finite(output.rel_l2) for output in cell.accuracy.outputs] if cell.accuracy else []
        error = max((each for each in errors if each is not None), default=None)
        if not host or not environment or (latency is None and error is None):
            continue
        facts = _facts(host, environment) | {
            "model": models.get(cell.model, ""),
            "precision method": cell.method or "",
            "trtmatrix": run.version,
        }
        machine = Machine(host.name, host.gpu or host.cpu)
        cell_name = f"{cell.model}/{cell.environment}/{cell.precision}/{cell.shape}"
        point = Point(name, started, environment.on_gpu, latency, error, facts)
        yield position, Key(machine, matrix, cell.target or "", cell_name), point


def _facts(host: _Host, environment: EnvironmentRecord) -> dict[str, str]:
    installed = environment.digest and not environment.digest.startswith("sha256:")
    return {
        "driver": (host.driver or "") if environment.on_gpu else "",
        "power mode": host.power_mode or "",
        "packages digest" if installed else "image digest": environment.digest or "",
        **{
            name: version
            for name, version in environment.versions.items()
            if name != "driver" or not host.driver
        },
        "system": host.system,
    }


def _finite(value: float | None) -> float | None:
    return value if value is not None and 0 <= value < math.inf else None
