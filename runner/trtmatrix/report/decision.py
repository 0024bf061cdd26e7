"""What a reader needs in order to decide: the verdict and one decision per environment, in words."""

from collections import Counter
from dataclasses import dataclass, replace

from trtmatrix.config.settings import TENSORRT_BACKENDS
from trtmatrix.core import words
from trtmatrix.core.grouping import grouped
from trtmatrix.core.results import Cell, EnvironmentRecord, Results
from trtmatrix.judge.releases import may_run_tensorrt
from trtmatrix.report.points import FIXED, NOT_TESTED, WAIVED, WARNINGS, Point, points_of

_ORDER = ["fail", "undecided", "pass", "baseline", "skipped"]
_CAVEATS = {FIXED: "corrected results", WAIVED: "waivers", WARNINGS: "warnings"}


@dataclass(frozen=True)
class Decision:
    environment: EnvironmentRecord
    state: str
    """A verdict, `baseline` for one that only serves as such, or `skipped` where nothing ran."""
    title: str
    scope: str
    """What the decision rests on."""
    points: dict[str, list[Point]]


def decisions(results: Results) -> list[Decision]:
    """The most pressing first. A baseline appears only when there is something to say about it."""
    made = _all_decisions(results)
    skipped = grouped(
        (each for each in made if each.state == "skipped"),
        lambda each: (each.environment.target, each.scope, each.environment.name if each.points else None),
    )
    tested = [each for each in made if each.state != "skipped" and (each.state != "baseline" or each.points)]
    return tested + [_merged(group) for group in skipped.values()]


def headline(results: Results) -> str:
    """The verdict, and what this host left out of it."""
    skipped = [cell for cell in results.cells if cell.failure and cell.failure.cause == "optional"]
    names = words.some([cell.environment + words.on(cell.target) for cell in skipped], limit=8)
    partial = "" if results.only is None else "Partial run. "
    return partial + _verdict(results) + (f" Skipped {names}, which the host cannot run." if skipped else "")


def _verdict(results: Results) -> str:
    """One sentence, which never lets a run without TensorRT read as a safe upgrade."""
    verdicts = Counter(cell.verdict for cell in results.cells)
    if results.verdict == "fail":
        failing = words.some(
            [each.environment.name for each in _all_decisions(results) if each.state == "fail"]
        )
        count = f"{verdicts['fail']:,} of {words.count(len(results.cells), 'cell')} failed, in {failing}"
        alike = _fails_like_its_baseline(results.cells)
        return f"{count} as in the baseline. The upgrade is not the cause." if alike else f"{count}."
    if not results.complete:
        return "The run was interrupted. Complete it with --resume."
    if results.verdict == "undecided":
        if not verdicts["undecided"]:
            return "Too little was measured for a verdict."
        return f"{verdicts['undecided']:,} of {words.count(len(results.cells), 'cell')} could not be decided."
    ran = [cell.environment for cell in results.cells if cell.status == "ok"]
    if same := _same_releases(results):
        return f"No upgrade was tested: {same}."
    if only := _only_release(results):
        return f"No upgrade was tested: only TensorRT {only} ran."
    if passed_without_tensorrt(results):
        return f"Only {words.some(ran)} ran: this says nothing about a TensorRT upgrade."
    return f"Nothing blocks: {len(ran):,} of {words.count(len(results.cells), 'cell')} ran."


def passed_without_tensorrt(results: Results) -> bool:
    ran = {cell.environment for cell in results.cells if cell.status == "ok"}
    tested = any(each.name in ran and may_run_tensorrt(each) for each in results.environments)
    return results.verdict == "pass" and not tested


def target_verdicts(results: Results) -> dict[str, str]:
    """Empty unless the run had targets."""
    targets = grouped(_all_decisions(results), lambda decision: decision.environment.target)
    return {target: made[0].state.replace("baseline", "pass") for target, made in targets.items() if target}


def _all_decisions(results: Results) -> list[Decision]:
    cells = grouped(results.cells, lambda cell: (cell.target, cell.environment))
    made = [_decide(each, cells, results) for each in results.environments]
    return sorted(made, key=lambda decision: _ORDER.index(decision.state))


def _why_not(environment: EnvironmentRecord) -> str | None:
    return environment.not_run and f"Reason: {environment.not_run.rstrip('.')}."


def _merged(skipped: list[Decision]) -> Decision:
    if len(skipped) == 1:
        return skipped[0]
    names = words.some([each.environment.name for each in skipped], limit=8)
    return replace(skipped[0], title=f"{names} were not tested{words.on(skipped[0].environment.target)}")


def _decide(
    environment: EnvironmentRecord, by_environment: dict[tuple[str | None, str], list[Cell]], results: Results
) -> Decision:
    name, baseline, target = environment.name, environment.baseline, environment.target
    cells = by_environment.get((target, name), [])
    verdicts = {cell.verdict for cell in cells}
    ran = _ran(cells)
    points = {} if environment.not_run and "fail" not in verdicts else points_of(cells)
    caveats = [caveat for heading, caveat in _CAVEATS.items() if heading in points]
    if FIXED in points and not any(_was_compared(cell) for point in points[FIXED] for cell in point.cells):
        caveats[0] = "cells that now run"
    if "fail" in verdicts and _fails_like_its_baseline(cells):
        state, title = (
            "fail",
            f"The model fails in {name} as it does in {baseline}, so the upgrade is not the cause",
        )
    elif "fail" in verdicts:
        state, title = "fail", f"Do not move from {baseline} to {name}" if baseline else f"{name} fails"
    elif "undecided" in verdicts or (ran and not results.complete):
        state, title = "undecided", f"No verdict on {name}"
    elif not ran:
        state, title = "skipped", f"{name} was not tested"
    elif same := _same_release(environment, results):
        state, title = "pass", f"No upgrade was tested: {same}"
    elif baseline and _ran(by_environment.get((target, baseline), [])) and any(map(_was_compared, cells)):
        state, title = "pass", f"{name} can replace {baseline}"
    elif baseline and FIXED in points:
        state, title = "pass", f"{name} now runs what {baseline} cannot, so nothing was compared"
        del caveats[0]
    elif any(each.baseline == name for each in results.environments):
        state, title = "baseline", f"{name} is the baseline"
        points.pop(NOT_TESTED, None)
    else:
        state, title = "pass", f"{name} passes"
        caveats.append("no baseline to compare with")
    title += words.on(target) + (f", with {words.some(caveats)}" if caveats and state == "pass" else "")
    return Decision(
        environment, state, title, _why_not(environment) or _scope(cells, ran, results.complete), points
    )


def _fails_like_its_baseline(cells: list[Cell]) -> bool:
    failing = [finding for cell in cells for finding in cell.findings if finding.severity == "fail"]
    return bool(failing) and all(finding.also_in_baseline for finding in failing)


def _was_compared(cell: Cell) -> bool:
    """Runs of release 0.1 list no checks."""
    return cell.status == "ok" and all(
        check.state == "made" for check in cell.checks if check.name == "baseline"
    )


def _same_release(environment: EnvironmentRecord, results: Results) -> str | None:
    """In words, if it loaded the very release that its baseline did."""

    def release(record: EnvironmentRecord) -> tuple[object, ...]:
        return record.target, record.backend, *map(record.versions.get, ("runtime", "tensorrt"))

    runtime, baseline = environment.versions.get("runtime"), environment.baseline
    if runtime and any(
        each.name == baseline and release(each) == release(environment) for each in results.environments
    ):
        return f"{baseline} and {environment.name} both load {environment.backend} {runtime}"
    return None


def _same_releases(results: Results) -> str | None:
    pairs = [
        _same_release(each, results) for each in results.environments if each.baseline and not each.not_run
    ]
    return words.some(list(map(str, pairs))) if pairs and all(pairs) else None


def _only_release(results: Results) -> str | None:
    """The one TensorRT that ran, if no target ran two. TF-TRT reports its TensorRT in three numbers."""
    ran = [each for each in results.environments if not each.not_run and "runtime" in each.versions]
    if any(each.backend == "onnxruntime" and each.on_gpu for each in ran):  # It may have loaded another.
        return None
    loaded = {
        (each.target, ".".join(each.versions.get("tensorrt", each.versions["runtime"]).split(".")[:3]))
        for each in ran
        if each.backend in TENSORRT_BACKENDS
    }
    several = len(loaded) > len({target for target, _ in loaded})
    return words.some(sorted(release for _, release in loaded)) if loaded and not several else None


def _ran(cells: list[Cell]) -> list[Cell]:
    return [cell for cell in cells if cell.ran]


def _scope(cells: list[Cell], ran: list[Cell], complete: bool) -> str:
    if not cells:
        return "None of its cells was part of this run." if complete else "The run was interrupted first."
    tested = sum(cell.status == "ok" or cell.verdict != "undecided" for cell in ran)
    scope = f"{tested:,} of {words.count(len(cells), 'cell')} tested"
    scope += "." if complete else " before the run was interrupted."
    if alone := sum(cell.status == "ok" and not _was_compared(cell) for cell in ran):
        scope += f" {words.count(alone, 'cell')} had no baseline to be compared with."
    if cured := [cell.cure.file for cell in ran if cell.cure and cell.cure.file]:
        scope += f" The settings in {cured[0]} cure {words.count(len(cured), 'cell')}."
    scores = grouped(
        (each for cell in ran if cell.accuracy for each in cell.accuracy.metrics), lambda each: each.name
    )
    for name, results in scores.items():
        worst = min(results, key=lambda each: each.value - each.reference)
        scope += f" Lowest {name}: {worst.value:.4g} (reference {worst.reference:.4g})."
    compared = [cell.latency for cell in ran if cell.latency and cell.latency.ratio is not None]
    if ratios := sorted(latency.ratio for latency in compared if latency.ratio):
        span = " to ".join(dict.fromkeys(map(words.change, (ratios[0], ratios[-1]))))
        allowed = [words.percent(each.allowance) for each in compared if each.allowance is not None]
        gate = f"{words.some(allowed)} allowed" if allowed else "not judged"
        scope += f" Latency by cell: {span} ({gate})."
    return scope
