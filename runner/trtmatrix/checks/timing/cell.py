"""What the rounds have gathered on a cell. Only this package changes it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from trtmatrix.checks.checked import CheckedCell
from trtmatrix.core.cells import CellId
from trtmatrix.core.check_result import CheckResult
from trtmatrix.core.results import Failure
from trtmatrix.judge.determinism import ProcessRuns
from trtmatrix.judge.gates import VALUE
from trtmatrix.judge.latency import Sample
from trtmatrix.runtime.devices import Device

_MOST_PASSING_FAILURES = 2


class Series(NamedTuple):
    """What is measured once in a round, and whether with a CUDA graph."""

    name: str
    graph: bool = False


MEMORY, BUILD_TIME = Series("memory"), Series("build_time")
GLANCE = Series("glance")
"""The memory of the first timing process. It costs next to nothing, and can pass a cell but not fail it."""


@dataclass(eq=False)
class TimedCell:
    checked: CheckedCell
    builds: list[Path]
    cuda_graph: bool = False
    """Of its own figures. As a baseline it may be timed the other way too."""
    judged: bool = False
    series: defaultdict[Series, dict[int, Sample]] = field(default_factory=lambda: defaultdict(dict))
    processes: list[ProcessRuns] = field(default_factory=list)
    precision: CheckResult | None = None
    failure: Failure | None = None
    passing_failures: list[Failure] = field(default_factory=list)
    """Those after which it was tried again."""
    unbuildable: str | None = None
    """Why it gets no further build."""
    has_tail: bool = False
    """Whether its processes make enough calls for a p99."""
    unmeasurable: dict[str, str] = field(default_factory=dict)
    """Why, by the name of a gate or series."""
    grows: bool = False
    """Whether calls still added to its memory at the glance, which then proves nothing."""
    unsteady: int = 0
    """Readings of its memory that were thrown away."""

    def __post_init__(self) -> None:
        if self.checked.ready.plan.environment.on_gpu and not self.device.gpu:
            self.unmeasurable["memory"] = "the driver does not show its GPU"
        if self.checked.ready.job.prebuilt:
            self.unmeasurable["build_time"] = "its engine was built elsewhere"

    @property
    def id(self) -> CellId:
        return self.checked.id

    @property
    def baseline(self) -> str | None:
        return self.checked.baseline

    @property
    def device(self) -> Device:
        return self.checked.ready.environment.device

    @property
    def captures(self) -> bool:
        return self.checked.execution.captures_graph

    @property
    def rounds(self) -> dict[int, Sample]:
        return self.series[Series("latency", self.cuda_graph)]

    @property
    def keeps_builds(self) -> bool:
        ready = self.checked.ready
        return ready.environment.description.builds != "none" and not ready.job.prebuilt

    def record(self, series: Series, index: int, build: int, value: float) -> None:
        self.series[series][index] = Sample(build, {VALUE: [[value]]})

    def next_build(self, wanted: set[Series]) -> int:
        """The least sampled. Ties go to the newest: the first build has already run once."""
        sampled = [Counter(sample.build for sample in self.series[each].values()) for each in wanted]
        return min(reversed(range(len(self.builds))), key=lambda build: min(each[build] for each in sampled))

    def drop(self, failure: Failure) -> None:
        """A candidate answers for any crash. But without its baseline, nothing could be said about it."""
        # It has run before, so a lack of memory is the machine's and not the release's.
        if failure.cause == "memory":
            failure = failure.replace(cause="unavailable")
        forgiven = self.checked.ready.plan.is_only_baseline or failure.cause == "unavailable"
        if forgiven and len(self.passing_failures) < _MOST_PASSING_FAILURES:
            self.passing_failures.append(failure)
        else:
            self.failure = failure


Wanted = dict[TimedCell, set[Series]]
