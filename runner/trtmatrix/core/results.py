"""The schema of results.json. Stored runs must keep opening: add fields with defaults, never rename."""

from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, TypeAdapter

from trtmatrix.core.cells import CellId, Method, Precision

Verdict = Literal["pass", "fail", "undecided"]
Severity = Literal["fail", "warning", "note"]
Status = Literal["ok", "failed", "unsupported", "skipped"]
LatencyVerdict = Literal["same", "faster", "slower", "inconclusive"]
FindingKind = Literal[
    "inaccurate",
    "non-finite",
    "failed",
    "fallback",
    "unsupported",
    "slower",
    "nondeterministic",
    "batch-dependent",
    "fixed",
    "conversion-loss",
    "reference-suspect",
    "precision-not-applied",
    "slower-than-higher-precision",
    "slower-than-native",
    "setting-ignored",
    "tensorrt-share",
    "history-step",
    "launch-bound",
    "more-memory",
    "more-energy",
    "slower-build",
    "type-changed",
]
WRONG: tuple[FindingKind, ...] = ("inaccurate", "non-finite")
GateName = Literal["latency", "p99", "throughput", "memory", "energy", "build_time"]
CheckName = Literal["execution", "accuracy", "baseline", "determinism", "precision", "profile", GateName]
Stage = Literal["start", "convert", "build", "load", "inference"]
Cause = Literal[
    "error", "crash", "hang", "memory", "fallback", "unsupported", "wrong-format", "unavailable", "optional"
]

_STATUS: dict[Cause, Status] = {
    "unsupported": "unsupported",
    "wrong-format": "unsupported",
    "unavailable": "skipped",
    "optional": "skipped",
}
EXIT_CODES: dict[Verdict, int] = {"pass": 0, "fail": 1, "undecided": 3}
CONFIDENCE = 0.975
"""Of all of a run's intervals together. Its error is half the usual 5%, since each round takes a look."""


class Record(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, frozen=True)

    def replace(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


class Failure(Record):
    """Why a cell stopped short of its checks."""

    stage: Stage
    cause: Cause
    """`unavailable` is the host's fault, and `optional` an environment that this host may leave out."""
    text: str

    @property
    def status(self) -> Status:
        return _STATUS.get(self.cause, "failed")


class Check(Record):
    name: CheckName
    state: Literal["made", "not-applicable", "missed"] = "made"
    reason: str | None = None
    """Why it was not made."""
    count: int = 0
    """The samples, runs, rounds or layers that it rests on."""


class Finding(Record):
    kind: FindingKind
    severity: Severity
    message: str
    nodes: list[str] = []
    """Names from the user's own graph."""
    output: str | None = None
    gate: GateName | None = None
    also_in_baseline: bool = False
    accepted: str | None = None
    """The reason given under `accept:`. A waived finding has the severity `warning`."""


class Latency(Record):
    median_ms: float
    """GPU time on a GPU that has events to measure it, otherwise wall-clock time."""
    p90_ms: float
    p99_ms: float
    end_to_end_ms: float
    enqueue_ms: float | None = None
    throughput: float
    """Inferences per second, back to back."""
    cuda_graph: bool = False
    rounds: int
    """Fresh processes behind these figures."""
    process_medians_ms: list[float] = []
    deciles_ms: list[float] = []
    """Eleven values, from the fastest iteration to the slowest."""
    basis: Literal["compute", "end-to-end"] = "compute"
    """What `ratio` compares."""
    ratio: float | None = None
    """This cell's time over its baseline's. None, like the verdict, without a baseline."""
    compared_ms: tuple[float, float] | None = None
    """The baseline's time and this cell's, in neighbouring turns: `ratio` is their quotient."""
    interval: tuple[float, float] | None = None
    verdict: LatencyVerdict | None = None
    reason: str | None = None
    allowance: float | None = None
    """None when latency is reported and not judged."""
    end_to_end_ratio: float | None = None
    end_to_end_compared_ms: tuple[float, float] | None = None
    end_to_end_interval: tuple[float, float] | None = None
    native_speedup: float | None = None
    """How many times faster than native TensorFlow, end to end."""
    native_speedup_interval: tuple[float, float] | None = None


class Measure(Record):
    """A gate's figure, in milliseconds, inferences a second, bytes, joules for each inference or seconds."""

    value: float
    baseline: float | None = None
    limit: str | None = None
    verdict: Verdict | None = None
    rounds: int


class OutputAccuracy(Record):
    """One output against the reference, over all samples. A figure that does not apply is None."""

    name: str
    passed: bool
    max_abs: float | None = None
    rel_l2: float | None = None
    cosine: float | None = None
    mean_rel: float | None = None
    """Mean element-wise relative error, each capped at 1: sees errors in small values."""
    non_finite: int = 0
    mismatches: int | None = None
    elements: int = 0
    limit_rel_l2: float | None = None
    limit_max_abs: float | None = None
    conversion_rel_l2: float | None = None
    """What the lower precision loses when computed ideally."""
    runtime_rel_l2: float | None = None
    """Distance from that ideal result."""
    baseline_rel_l2: float | None = None
    """Distance from the baseline's output."""
    worst_sample: str | None = None
    worst_element: list[int] | None = None
    histogram: dict[int, int] = {}
    """Elements of the worst batch by floor(log10(absolute error)). Exact ones are left out."""


class MetricResult(Record):
    name: str
    value: float
    reference: float
    limit: float | None = None
    """The lowest value that passes."""
    passed: bool


class Accuracy(Record):
    against: str
    """What the outputs were judged against, in words."""
    corrected_at: list[str] = []
    """Nodes at which an independent runtime overruled the reference."""
    samples: int
    outputs: list[OutputAccuracy]
    metrics: list[MetricResult] = []


class OutputClass(Record):
    """Runs whose outputs were identical bit for bit."""

    count: int
    max_abs: float | None = None
    """Distance from the largest class. None where it was not kept or is not a number."""
    rel_l2: float | None = None
    errors: int = 0
    """Runs in this class that failed or logged an error."""


class Probe(Record):
    runs: int = 0
    distinct: int = 0
    classes: list[OutputClass] = []
    """The largest few, largest first."""
    not_measured: str | None = None


ProbeName = Literal["repeats", "threads", "processes", "builds", "identical-rows", "row-alone"]


class Tensor(Record):
    name: str
    shape: list[int] = []
    dtype: str = ""
    format: str = ""


class Layer(Record):
    """One layer of a built engine. A cell's layers are stored in layers.json, in its folder."""

    name: str
    type: str = ""
    precision: str = ""
    inputs: list[Tensor] = []
    outputs: list[Tensor] = []
    nodes: list[str] = []
    """The graph nodes that it came from."""
    tactic: str = ""
    ms: float | None = None


LAYERS = TypeAdapter(list[Layer])


class Audit(Record):
    """What really ran: shares between 0 and 1, by type."""

    layers: int
    layer_share: dict[str, float]
    time_share: dict[str, float] = {}
    evidence: list[str] = []
    """Stands in for the shares where most of the time is in layers that hide their types."""


class LayerChange(Record):
    """Layers of the baseline and of this cell that cover the same nodes and differ."""

    change: str
    """For example "lost fusion", "new reformat", "changed type" or "slower"."""
    nodes: list[str] = []
    baseline: list[str] = []
    candidate: list[str] = []
    baseline_ms: float | None = None
    candidate_ms: float | None = None


class Explanation(Record):
    title: str
    text: str
    nodes: list[str] = []
    snippet: str | None = None
    """Lines for matrix.yaml."""
    bundle: str | None = None
    """A repro folder, relative to the run folder."""


class Attempt(Record):
    change: str
    outcome: str


class Cure(Record):
    """What `explain` found when it searched for settings with which the cell passes."""

    state: Literal["cured", "partly", "none"]
    """`partly` mends the results, and fails a gate such as latency."""
    text: str
    file: str | None = None
    """For `cured`, the matrix that holds it: cured.yaml in the run folder, unless that name was taken."""
    snippet: str | None = None
    """Lines for matrix.yaml: the settings, and `accept:` for whatever they leave."""
    latency: Latency | None = None
    """With those settings, against the baseline."""
    cost: float | None = None
    """The time with them over the time without, in one quick timing."""
    bundle: str | None = None
    """Without a cure, the repro folder to send to the vendor."""
    tried: list[Attempt] = []


class Build(Record):
    seconds: float
    cached: bool = False
    engine_bytes: int | None = None
    memory_bytes: int | None = None
    options: dict[str, str] = {}
    """Settings in effect, so that two cells' differences can be listed."""


class Cell(Record):
    model: str
    environment: str
    precision: Precision
    shape: str
    target: str | None = None
    status: Status
    reason: str | None = None
    """Why the status is not `ok`."""
    failure: Failure | None = None
    checks: list[Check] = []
    """Those that it needs in order to pass. Like `failure`, absent from runs of release 0.1."""
    undecided: str | None = None
    """What was required of this cell and could not be measured."""
    baseline: str | None = None
    method: Method | None = None
    folder: str | None = None
    """Holds worker.log and layers.json. Relative to the run folder."""
    log_excerpt: str | None = None
    failing_batch: int | None = None
    """The index of a batch that shows the cell's wrong result or crash."""
    build: Build | None = None
    latency: Latency | None = None
    gates: dict[GateName, Measure] = {}
    accuracy: Accuracy | None = None
    determinism: dict[ProbeName, Probe] = {}
    audit: Audit | None = None
    layer_changes: list[LayerChange] = []
    explanations: list[Explanation] = []
    cure: Cure | None = None
    findings: list[Finding] = []
    tested: dict[str, tuple[str, str]] = {}
    """The files for `export`, each with its place in the cache and its digest."""

    @property
    def id(self) -> CellId:
        return CellId(self.model, self.environment, self.precision, self.shape)

    @property
    def ran(self) -> bool:
        """Whether its runtime got to try the model."""
        return self.status in ("ok", "failed")

    @property
    def verdict(self) -> Verdict:
        if any(finding.severity == "fail" for finding in self.findings):
            return "fail"
        return "undecided" if self.undecided else "pass"


class EnvironmentRecord(Record):
    name: str
    target: str | None = None
    backend: str
    on_gpu: bool
    source: str
    """The image, packages or interpreter."""
    baseline: str | None = None
    digest: str | None = None
    versions: dict[str, str] = {}
    """As loaded: `runtime`, `python`, `numpy` and, on a GPU, `cuda`, `driver` and `gpu`."""
    env_names: list[str] = []
    """Never the values."""
    not_run: str | None = None
    """Why nothing ran in it."""


class ModelRecord(Record):
    name: str
    source: str
    digest: str
    synthetic_inputs: bool = False
    notes: list[str] = []


class Conditions(Record):
    """The state of the device during one timing round."""

    clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    temperature_c: float | None = None
    power_mode: str | None = None
    throttling: list[str] = []
    other_processes: list[str] = []
    disturbed: str | None = None
    """Why the round was thrown away and repeated."""


class Host(Record):
    name: str
    target: str | None = None
    system: str
    cpu: str
    gpu: str | None = None
    driver: str | None = None
    power_mode: str | None = None
    rounds: list[Conditions] = []


class Results(Record):
    format: Literal[1] = 1
    verdict: Verdict
    version: str
    started: datetime
    seconds: float
    matrix: str
    """The matrix file, as it was named on the command line."""
    complete: bool = True
    """False for a run that was interrupted; `--resume` completes it."""
    only: str | None = None
    """The `--only` pattern of a partial run, whose verdict is not that of the whole matrix."""
    notices: list[str] = []
    """Sentences for the top of the report and the end of the terminal output."""
    hosts: list[Host]
    models: list[ModelRecord]
    environments: list[EnvironmentRecord]
    cells: list[Cell]
