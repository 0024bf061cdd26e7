"""What each gate measures. All of them are judged as costs: more is worse."""

from collections.abc import Callable
from typing import NamedTuple

from trtmatrix.core import words
from trtmatrix.core.results import FindingKind, GateName, Measure


class Gauge(NamedTuple):
    title: str
    finding: FindingKind
    show: Callable[[float], str]
    spread: float
    """How rounds are taken to scatter until there are enough to show it."""
    luck: float
    """What two builds of one release are taken to differ by."""


GAUGES: dict[GateName, Gauge] = {
    "latency": Gauge("Latency", "slower", words.ms, 0.1, 0.03),
    "p99": Gauge("p99", "slower", words.ms, 0.1, 0.03),
    "throughput": Gauge("Throughput", "slower", lambda rate: f"{words.figure(rate)}/s", 0.1, 0.03),
    "memory": Gauge("Peak memory", "more-memory", lambda size: words.size(round(size)), 0.025, 0.08),
    "energy": Gauge("Energy", "more-energy", lambda joules: f"{words.figure(joules * 1e3)} mJ", 0.1, 0.03),
    "build_time": Gauge("Build time", "slower-build", lambda seconds: f"{words.figure(seconds)} s", 0.15, 0),
}


def as_cost(gate: GateName, value: float) -> float:
    """Inferences a second become milliseconds for each, and the other way round."""
    return 1e3 / value if gate == "throughput" else value


def change(gate: GateName, measure: Measure) -> str:
    show = GAUGES[gate].show
    if not measure.baseline:
        return show(measure.value)
    return (
        f"{show(measure.baseline)} → {show(measure.value)}, {words.change(measure.value / measure.baseline)}"
    )
