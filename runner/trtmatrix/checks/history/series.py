"""Turns stored runs into one series of measurements per machine and cell."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from trtmatrix.core import words
from trtmatrix.core.results import Cell, EnvironmentRecord, Finding, ModelRecord, Status
from trtmatrix.judge.releases import may_run_tensorrt
from trtmatrix.store.catalog import StoredRun, matrix_name
from trtmatrix.store.outputs import RESULTS

_READ_BYTES = 40 << 20
_READ_RUNS = 1000
_ALWAYS_READ_RUNS = 60
_JUDGED = ("model", "environment", "precision", "shape", "status", "undecided", "findings")


# The parts of results.json that history needs. Whole results take several times as long to read.
class _Latency(BaseModel):
    median_ms: float | None = None
    allowance: float | None = None


class _Output(BaseModel):
    rel_l2: float | None = None


class _Accuracy(BaseModel):
    outputs: list[_Output]


class _Measure(BaseModel):
    value: float | None = None
    limit: str | None = None


class _Cell(BaseModel):
    model: str
    environment: str
    precision: str
    shape: str
    target: str | None = None
    status: Status
    undecided: str | None = None
    findings: list[Finding] = []
    baseline: str | None = None
    method: str | None = None
    latency: _Latency | None = None
    accuracy: _Accuracy | None = None
    gates: dict[str, _Measure] = {}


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


class Outcome(NamedTuple):
    state: str
    """A verdict, or for a cell that neither ran nor blocks: `no result`, `skipped` or `unsupported`."""
    kinds: list[str]
    position: int
    """Among its run's cells."""
    tensorrt: bool
    """Whether TensorRT may have run it."""
    environment: str
    baseline: tuple[str, str]
    """That cell's target and name."""
    settings: dict[str, str]
    """What may explain another verdict, besides the facts."""


@dataclass(frozen=True, slots=True)
class Point:
    run: str
    started: datetime
    on_gpu: bool
    values: dict[str, float]
    """By gate. `error` is the worst output's relative L2 error."""
    facts: dict[str, str]
    """What may explain a step."""
    outcome: Outcome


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
        except OSError, ValueError:
            damaged.add(run.folder)
            continue
        read += len(text)
        for _, key, point in points_of(measurements, run.folder.name, run.folder.parent):
            history.setdefault(key, []).append(point)
    return {key: points[::-1] for key, points in history.items()}, damaged


def points_of(run: Measurements, name: str, reports: Path) -> Iterator[tuple[int, Key, Point]]:
    """Each cell with its position in the run. One that crashed or was skipped has no figures."""
    hosts = {host.target: host for host in run.hosts}
    environments = {(each.name, each.target): each for each in run.environments}
    models = {model.name: model.digest for model in run.models}
    matrix, started = matrix_name(run.matrix, reports), run.started.astimezone()
    for position, cell in enumerate(run.cells):
        host, environment = hosts.get(cell.target), environments.get((cell.environment, cell.target))
        found = {name: _finite(measure.value) for name, measure in cell.gates.items()}
        found["latency"] = _finite(cell.latency.median_ms) if cell.latency else None
        errors = [_finite(output.rel_l2) for output in cell.accuracy.outputs] if cell.accuracy else []
        found["error"] = max((each for each in errors if each is not None), default=None)
        values = {quantity: value for quantity, value in found.items() if value is not None}
        if not (host and environment):
            continue
        facts = _facts(host, environment) | {
            "model": models.get(cell.model, ""),
            "precision method": cell.method or "",
            "trtmatrix": run.version,
        }
        machine = Machine(host.name, host.gpu or host.cpu)
        point = Point(name, started, environment.on_gpu, values, facts, _outcome(cell, position, environment))
        yield position, Key(machine, matrix, cell.target or "", _name(cell, cell.environment)), point


def _name(cell: _Cell, environment: str) -> str:
    return f"{cell.model}/{environment}/{cell.precision}/{cell.shape}"


def _outcome(cell: _Cell, position: int, environment: EnvironmentRecord) -> Outcome:
    judged = Cell.model_validate({name: getattr(cell, name) for name in _JUDGED})
    state = words.state(judged)
    if state == "warning":  # Warnings come and go, and move no verdict.
        state = "no result" if cell.status == "failed" else "pass"
    allowance = cell.latency and cell.latency.allowance
    return Outcome(
        state,
        [kind for kind in words.kinds(judged) if kind != state],
        position,
        cell.status == "ok" and may_run_tensorrt(environment),
        environment.name,
        (cell.target or "", _name(cell, cell.baseline or "")),
        {
            "source": environment.source,
            "baseline": cell.baseline or "none",
            "allowance": words.percent(allowance) if allowance else "off" if cell.latency else "",
            **{f"{name} limit": each.limit or "" for name, each in cell.gates.items() if name != "latency"},
        },
    )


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
