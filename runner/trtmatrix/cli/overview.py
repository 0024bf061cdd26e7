"""The text of `plan` and `doctor`. Plain lines: they are quick to print, and names in them stay text."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache

from trtmatrix.config.paths import is_tensorflow
from trtmatrix.config.plan import CellPlan, baseline_of, plan_cells
from trtmatrix.config.settings import Settings
from trtmatrix.core.board import seconds_beside_builds
from trtmatrix.core.cells import CellId
from trtmatrix.core.errors import UnavailableError
from trtmatrix.core.redaction import without_url_paths
from trtmatrix.core.words import roughly
from trtmatrix.launch import catalogue, disk, host, jetson
from trtmatrix.launch.catalogue import Obstacle, Risk
from trtmatrix.launch.forecast import Forecast
from trtmatrix.launch.provision import source_of
from trtmatrix.launch.survey import Outlook, Survey
from trtmatrix.runtime.build_history import BuildHistory, seconds_for
from trtmatrix.store.cache import Cache

_CELLS_LISTED = 60
_CACHE_GB = 10
"""Room for a few virtualenvs and engines."""


def plan_lines(settings: Settings, cells: list[CellId], list_all: bool) -> Iterator[str]:
    survey = Survey()
    outlooks = {name: survey.outlook(settings, name) for name in _each(cell.environment for cell in cells)}
    yield "Models"
    models = _each(cell.model for cell in cells)
    yield from _columns([(name, settings.models[name].path, _inputs(settings, name)) for name in models])
    yield ""
    yield from environment_lines(settings, outlooks, survey)

    running = [cell for cell in cells if outlooks[cell.environment].runs]
    yield "\nDownloads"
    yield from [f"  {line}" for line in _each(_downloads(settings, running, survey))] or ["  none"]

    plans = plan_cells(settings, cells)
    states = list(_states(plans, outlooks))
    yield "\nCells"
    if list_all or len(cells) <= _CELLS_LISTED:
        rows = [(str(cell), *state) for cell, state in zip(cells, states, strict=True)]
        shown = [row for row, plan in zip(rows, plans, strict=True) if list_all or not plan.skipped]
        yield from _columns(shown) or ["  none"]
    else:
        yield "  too many to list; --cells lists them"
    counts = Counter(state for state, _ in states)
    to_run = counts.pop("runs", 0)
    others = "".join(f", {count} {state}" for state, count in counts.items())
    yield f"\n{len(cells)} cell{'s' * (len(cells) != 1)}: {to_run} to run{others}."
    if to_run or counts["may run"]:
        yield _time(
            [plan for plan, (state, _) in zip(plans, states, strict=True) if state in ("runs", "may run")]
        )
    if not (to_run or counts["may run"]) or any(outlook.blocked for outlook in outlooks.values()):
        yield "A run on this host cannot pass."


def _time(plans: Sequence[CellPlan]) -> str:
    history, rest = BuildHistory(Cache.default()), seconds_beside_builds(len(plans))
    builds = seconds_for(history.expected(plan, from_nothing=True) for plan in plans)
    cached = f", or {roughly(rest)} if no engine must be built" if builds > rest / 2 else ""
    return f"That takes {roughly(builds + rest)} after any downloads{cached}."


def _states(plans: Sequence[CellPlan], outlooks: Mapping[str, Outlook]) -> Iterator[tuple[str, str]]:
    """What will become of each cell, and why."""
    environments = {plan.id.environment: plan.environment for plan in plans}
    forecasts = {name: Forecast(each) for name, each in environments.items() if outlooks[name].runs}
    for plan in plans:
        if not (forecast := forecasts.get(plan.id.environment)):
            yield str(outlooks[plan.id.environment]), ""
        elif all(refusals := forecast.refusals(plan, _types(plan))):
            yield "unsupported", str(refusals[-1])
        else:
            yield ("may run", "that depends on the release that it loads") if any(refusals) else ("runs", "")


def _types(plan: CellPlan) -> set[str]:
    """The graph is read only where it decides whether the cell exists."""
    return _types_in(plan.model.path) if plan.id.precision == "fp8" and not plan.file else set()


@cache
def _types_in(path: str) -> set[str]:
    import onnx
    from google.protobuf.message import DecodeError

    from trtmatrix.graph.outline import newer_types

    try:
        return newer_types(onnx.load(path, load_external_data=False))
    except OSError, DecodeError:
        return set()


def environment_lines(settings: Settings, names: Iterable[str], survey: Survey) -> Iterator[str]:
    chosen = {name: settings.environments[name] for name in names}
    outlooks = [survey.outlook(settings, name) for name in chosen]
    rows = [
        (name, environment.backend, source_of(environment), _role(settings, name), str(outlook))
        for (name, environment), outlook in zip(chosen.items(), outlooks, strict=True)
    ]
    yield "Environments"
    for row, outlook in zip(_columns(rows), outlooks, strict=True):
        yield row
        if outlook.skipped and survey.has_hardware:
            yield f"    reason: {outlook.skipped}"
        yield from (f"    {_labelled(obstacle)}" for obstacle in outlook.obstacles)
    yield from (f"  {_labelled(obstacle)}" for obstacle in survey.disk(outlooks))


def host_lines(survey: Survey) -> Iterator[str]:
    described = host.describe_host(None)
    rows = [("ok", "System", f"{described.system}; {described.cpu}")]
    if problem := survey.gpu_problem():
        rows.append(("missing", "GPU", problem))
    for gpu in host.gpus():
        capability = "compute capability {}.{}".format(*gpu.compute_capability)
        facts = [gpu.name, capability, f"{gpu.memory_bytes / 2**30:.0f} GiB", f"driver {gpu.driver}"]
        rows.append(("ok", f"GPU {gpu.index}", ", ".join(filter(None, [*facts, host.power_mode(gpu)]))))
    if jetson.is_tegra() and not jetson.clock_is_pinned():
        rows.append(
            ("warning", "Clocks", "They float, so timings take longer. `sudo jetson_clocks` pins them.")
        )
    if problem := jetson.dla_compiler_problem():
        rows.append(("missing", "JetPack", problem))
    if isinstance(engine := survey.engine, UnavailableError):
        rows.append(("missing", "Docker", str(engine)))
    else:
        kind = f"Podman {engine.podman}" if engine.podman else "Docker Engine"
        rows.append(("ok", "Docker", f"{kind} answers{', rootless' * engine.rootless}"))
        problem = survey.container_gpu_problem()
        rows.append(("missing", "Toolkit", problem) if problem else ("ok", "Toolkit", "installed"))
    rows.append(_cache_row())
    yield "Host"
    yield from _columns(rows)


def _cache_row() -> tuple[str, str, str]:
    root = Cache.default().root
    move = "Set TRTMATRIX_CACHE to another folder."
    nearest = next(folder for folder in (root, *root.parents) if os.path.lexists(folder))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        return "missing", "Cache", f"{root} cannot be written. {move}"
    free = disk.free_gb(root)
    if free < _CACHE_GB:
        return "warning", "Cache", f"{root} has only {free:.0f} GB free. {move}"
    return "ok", "Cache", f"{root}, {free:.0f} GB free"


def _downloads(settings: Settings, cells: list[CellId], survey: Survey) -> Iterator[str]:
    for plan in plan_cells(settings, cells):
        model = plan.model
        paths = (model.path, plan.file or "")
        yield from (f"model {path}, unless cached" for path in paths if path.startswith("hf://"))
        if is_tensorflow(model.path):
            yield "TensorFlow and tf2onnx for conversion, unless cached"
    for name in _each(cell.environment for cell in cells):
        environment = settings.environments[name]
        if image := survey.outlook(settings, name).pull:
            size = f", up to {disk.IMAGE_GB} GB unpacked" if image.startswith(catalogue.REGISTRY) else ""
            yield f"image {image}{size}"
        if environment.packages:
            yield f"packages {without_url_paths(' '.join(environment.packages))}, unless cached"


def _inputs(settings: Settings, name: str) -> str:
    model = settings.models[name]
    kinds = ("given" if model.in_shape(shape).inputs else "synthetic" for shape in model.shapes or [""])
    return f"{' and '.join(_each(kinds))} inputs"


def _role(settings: Settings, name: str) -> str:
    baseline = baseline_of(settings, name)
    return f"against {baseline}" if baseline else "" if name in settings.skipped else "baseline"


def _labelled(obstacle: Obstacle) -> str:
    return f"{'problem' if obstacle.risk is Risk.CERTAIN else 'warning'}: {obstacle.text}"


def _each[T](items: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(items))


def _columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
