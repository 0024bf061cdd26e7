"""Plans each cell once, so that no later step has to work out what it inherits."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from trtmatrix.config.gates import Budget, Gates
from trtmatrix.config.paths import is_engine
from trtmatrix.config.settings import Determinism, Environment, Model, Settings, Waiver
from trtmatrix.core.cells import DEFAULT_SHAPE, CellId
from trtmatrix.core.errors import InputError
from trtmatrix.core.gates import GAUGES
from trtmatrix.core.results import CheckName, FindingKind

# Repeats whose number the user has not set end after this long.
_REPEAT_SECONDS, _UNLIMITED = 0.5, 1e9


@dataclass(frozen=True)
class CellPlan:
    id: CellId
    model: Model
    environment: Environment
    baseline: str | None
    is_only_baseline: bool
    """Others are compared with it, and it with none: its faults say nothing against an upgrade."""
    gates: Gates
    determinism: Determinism
    waivers: tuple[Waiver, ...]
    skipped: str | None = None
    """Why this host leaves its optional environment out."""

    @property
    def file(self) -> str | None:
        """The user's own graph or engine for this precision."""
        return self.environment_file or self.model.files.get(self.id.precision)

    @property
    def environment_file(self) -> str | None:
        return self.environment.files.get(self.id.model, {}).get(self.id.precision)

    @property
    def prebuilt(self) -> bool:
        return is_engine(self.environment_file or "")

    @property
    def required(self) -> list[CheckName]:
        required: list[CheckName] = ["execution", "accuracy", "determinism", "precision"]
        if self.model.profiles:
            required.append("profile")
        if self.baseline:
            required.append("baseline")
        for gate, limit in self.gates.limits.items():
            applies = not self.is_only_baseline if isinstance(limit, Budget) else self.baseline
            if applies and not self.waives(GAUGES[gate].finding):
                required.append(gate)
        return required

    def waives(self, kind: FindingKind) -> bool:
        return any(waiver.kind == kind for waiver in self.waivers)

    def seconds_for(self, count: str) -> float:
        """How long `determinism.repeats` or `determinism.rounds` may take."""
        return _UNLIMITED if count in self.determinism.model_fields_set else _REPEAT_SECONDS


def plan_cells(settings: Settings, cells: Sequence[CellId]) -> list[CellPlan]:
    baselines = {name: baseline_of(settings, name) for name in settings.environments}
    return [
        CellPlan(
            cell,
            *_overridden(settings, cell),
            baselines[cell.environment],
            cell.environment in baselines.values() and not baselines[cell.environment],
            gates_of(settings, cell.environment),
            settings.determinism,
            tuple(waiver for waiver in settings.accept if waiver.covers(cell)),
            settings.skipped.get(cell.environment),
        )
        for cell in cells
    ]


def _overridden(settings: Settings, cell: CellId) -> tuple[Model, Environment]:
    model, environment = (
        settings.models[cell.model].in_shape(cell.shape),
        settings.environments[cell.environment],
    )
    for override in [each for each in environment.overrides if each.covers(cell)]:
        changes = {key: getattr(override.build, key) for key in override.build.model_fields_set}
        build, method = environment.build.model_copy(update=changes), override.method or environment.method
        environment = environment.model_copy(update={"build": build, "method": method})
        kept = tuple(dict.fromkeys([*model.keep_fp32, *override.keep_fp32]))
        model = model.model_copy(update={"keep_fp32": kept})
    return model, environment


def baseline_of(settings: Settings, name: str) -> str | None:
    """The environment that `name` is compared with, or None if it is a baseline itself or is skipped.

    A skipped baseline gives way to its own. If it has none, the first that was to meet it takes its place.
    """
    if name in settings.skipped:
        return None
    nearest = _nearest_baseline(settings, name)
    if nearest is None or nearest not in settings.skipped:
        return nearest
    environments = settings.environments
    heirs = [
        key
        for key in environments
        if key not in settings.skipped and _nearest_baseline(settings, key) == nearest
    ]
    heir = min(heirs, key=lambda key: environments[key].backend != environments[nearest].backend)
    return None if heir == name else heir


def _nearest_baseline(settings: Settings, name: str) -> str | None:
    """The first in its chain of baselines that is not skipped, or else the last."""
    baseline = _written_baseline(settings, name)
    while baseline and baseline in settings.skipped and (further := _written_baseline(settings, baseline)):
        baseline = further
    return baseline


def _written_baseline(settings: Settings, name: str) -> str | None:
    environments = settings.environments
    environment = environments[name]
    if environment.baseline:
        return None if environment.baseline == name else environment.baseline
    if settings.baseline and environments[settings.baseline].on_gpu == environment.on_gpu:
        chosen = settings.baseline
    else:
        chosen = next(key for key, other in environments.items() if other.family == environment.family)
    # The default gives way where it names this environment as its own baseline.
    return None if name in (chosen, environments[chosen].baseline) else chosen


def gates_of(settings: Settings, name: str) -> Gates:
    return (settings.environments[name].gates or Gates()).over(settings.gates)


def comparisons(plans: Sequence[CellPlan]) -> int:
    """How many gates these cells must pass, and at least 1. Each interval is corrected for that."""
    return max(sum(name in GAUGES for plan in plans for name in plan.required), 1)


def expand(settings: Settings, only: str | None = None) -> list[CellId]:
    """Every cell, or those that match `only` together with the baselines that they need."""
    cells = [
        CellId(name, environment, precision, shape)
        for name, model in settings.models.items()
        for shape in model.shapes or [DEFAULT_SHAPE]
        for environment in settings.environments
        for precision in model.precisions or settings.precisions
    ]
    if only is None:
        return cells
    chosen = {cell for cell in cells if matches(cell, only)}
    if not chosen:
        raise InputError(f"--only {only} matches no cell. Cells are named like {cells[0]}.")
    return with_baselines(settings, chosen)


def with_baselines(settings: Settings, cells: Iterable[CellId]) -> list[CellId]:
    """In the matrix's order."""
    chosen = set(cells)
    for cell in list(chosen):
        while (baseline := baseline_of(settings, cell.environment)) is not None:
            cell = cell._replace(environment=baseline)
            if cell in chosen:
                break
            chosen.add(cell)
    return [cell for cell in expand(settings) if cell in chosen]


def matches(cell: CellId, pattern: str) -> bool:
    """A pattern names any run of whole parts: `fp16`, `trt-10*/fp16`, `encoder/*/b8`."""
    name = f"/{cell}/"
    return f"/{pattern}/" in name or fnmatchcase(name.lower(), f"*/{pattern.lower()}/*")
