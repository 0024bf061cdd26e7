"""Sorts runs into classes of identical outputs, and says what it means when there are several."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from trtmatrix.core.check_result import CheckResult, Figures, made
from trtmatrix.core.results import Finding, FindingKind, OutputClass, Probe, ProbeName
from trtmatrix.worker.repeats import Run

_LISTED_CLASSES = 8
CALL_TO_CALL: tuple[ProbeName, ...] = ("repeats", "threads")
_ACROSS = {
    "repeats": "runs of one engine on one input",
    "threads": "runs from concurrent contexts",
    "processes": "fresh processes",
    "builds": "builds of one release",
}


class ProcessRuns(BaseModel):
    """The runs of one fresh process, in order."""

    build: int
    runs: list[Run]

    @property
    def usual(self) -> str:
        """Its most frequent result. Of equally frequent ones, not the first call's."""
        return Counter(digest for digest, _ in reversed(self.runs)).most_common(1)[0][0]


@dataclass(frozen=True)
class Spread:
    """The distance between two classes."""

    max_abs: float | None = None
    rel_l2: float | None = None
    beyond_rounding: bool = False


Distance = Callable[[str, str], Spread]
Outcome = tuple[Probe, Finding | None]


def judge(
    processes: Sequence[ProcessRuns],
    concurrent: Sequence[Sequence[Run]] | str,
    rows: Mapping[ProbeName, Outcome],
    distance: Distance,
    *,
    keeps_builds: bool,
) -> CheckResult:
    """`concurrent` holds the threads' runs round by round, or why there are none."""
    outcomes: dict[ProbeName, Outcome] = {
        "repeats": _repeats(processes, distance),
        "threads": _threads(concurrent, processes[0].usual, distance),
        "processes": _processes(processes, distance),
        "builds": _builds(processes, distance, keeps_builds),
        **rows,
    }
    findings = [finding for _, finding in outcomes.values() if finding]
    # An engine that changes from call to call differs in every other probe for that same reason.
    if (first := outcomes["repeats"][1]) and first.kind == "nondeterministic":
        findings[1:] = [
            f for f in findings[1:] if f.kind == "failed" or f.severity == "fail" != first.severity
        ]
    probes = {name: probe for name, (probe, _) in outcomes.items()}
    check = made("determinism", sum(len(process.runs) for process in processes))
    return CheckResult(check=check, figures=Figures(determinism=probes), findings=findings)


def not_measured(reason: str) -> Outcome:
    return Probe(not_measured=reason), None


def _repeats(processes: Sequence[ProcessRuns], distance: Distance) -> Outcome:
    """Pools all processes. Each one's usual result is one class, whatever the others' are."""
    anchor = max(processes, key=lambda process: len(set(process.runs))).usual
    runs = [
        (anchor if digest == process.usual else digest, error)
        for process in processes
        for digest, error in process.runs
    ]
    odd = [process for process in processes if any(digest != process.usual for digest, _ in process.runs)]
    remark = f" It showed in {len(odd)} of {len(processes)} processes."
    if all(digest == process.usual for process in odd for digest, _ in process.runs[1:]):
        remark += " Only the first call differs."
    return _outcome("repeats", runs, distance, remark)


def _threads(rounds: Sequence[Sequence[Run]] | str, alone: str, distance: Distance) -> Outcome:
    if isinstance(rounds, str):
        return not_measured(rounds)
    patterns = {tuple(digest for digest, _ in runs) for runs in rounds}
    remark = " Each thread kept its own result in every round." if len(patterns) == 1 < len(rounds) else ""
    runs = [run for runs in rounds for run in runs]
    probe, finding = _outcome("threads", runs, distance, remark)
    if finding is None and runs[0][0] != alone:
        spread = distance(runs[0][0], alone)
        message = f"Concurrent contexts agree with each other but not with a single one{_by(spread)}."
        finding = _finding("nondeterministic", spread.beyond_rounding, message)
    return probe, finding


def _processes(processes: Sequence[ProcessRuns], distance: Distance) -> Outcome:
    """Pools all builds. Each one's usual result is one class, whatever the others' are."""
    usual = _usual_by_build(processes)
    runs: list[Run] = [(usual[0] if p.usual == usual[p.build] else p.usual, None) for p in processes]
    return _outcome("processes", runs, distance)


def _builds(processes: Sequence[ProcessRuns], distance: Distance, keeps_builds: bool) -> Outcome:
    if not keeps_builds:
        return not_measured("this runtime builds anew in every process")
    if len(usual := _usual_by_build(processes)) == 1:
        return not_measured("determinism: {builds: 2} makes a second")
    return _outcome("builds", [(digest, None) for digest in usual.values()], distance)


def tally(runs: Sequence[Run], distance: Distance) -> tuple[Probe, Spread]:
    """The classes, and the widest distance from the largest."""
    counts = Counter(digest for digest, _ in runs).most_common()
    errors = Counter(digest for digest, error in runs if error)
    spreads = [Spread(0, 0), *(distance(digest, counts[0][0]) for digest, _ in counts[1:])]
    classes = [
        OutputClass(count=count, max_abs=spread.max_abs, rel_l2=spread.rel_l2, errors=errors[digest])
        for (digest, count), spread in zip(counts[:_LISTED_CLASSES], spreads, strict=False)
    ]
    widest = max(spreads[1:] or spreads, key=lambda spread: (spread.beyond_rounding, spread.max_abs or 0))
    return Probe(runs=len(runs), distinct=len(counts), classes=classes), widest


def _outcome(name: ProbeName, runs: Sequence[Run], distance: Distance, remark: str = "") -> Outcome:
    if len(runs) < 2:
        return not_measured("there was only one")
    probe, widest = tally(runs, distance)
    errors = [error for _, error in runs if error]
    failures = f"{len(errors)} of {len(runs)} executions failed: {errors[0]}" if errors else ""
    if probe.distinct == 1:
        return probe, _finding("failed", True, f"In {_ACROSS[name]}, {failures}") if errors else None
    sizes = ", ".join(str(each.count) for each in probe.classes) + (
        ", ..." * (probe.distinct > _LISTED_CLASSES)
    )
    message = (
        f"{len(runs)} {_ACROSS[name]} gave {probe.distinct} different results ({sizes}){_by(widest)}.{remark}"
    )
    if errors:
        tied = sum(each.errors for each in probe.classes[1:])
        message += f" {tied} of the odd results came with an error. {failures}"
    return probe, _finding("nondeterministic", widest.beyond_rounding or bool(errors), message)


def _usual_by_build(processes: Sequence[ProcessRuns]) -> dict[int, str]:
    results: dict[int, Counter[str]] = {}
    for process in processes:
        results.setdefault(process.build, Counter())[process.usual] += 1
    return {build: counts.most_common(1)[0][0] for build, counts in results.items()}


def _by(spread: Spread) -> str:
    size = "" if spread.max_abs is None else f", up to {spread.max_abs:.2g} apart"
    return f"{size}, {'more than rounding explains' if spread.beyond_rounding else 'within rounding'}"


def _finding(kind: FindingKind, fails: bool, message: str) -> Finding:
    return Finding(kind=kind, severity="fail" if fails else "note", message=message)
