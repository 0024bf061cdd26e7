"""The schema of matrix.yaml. Paths are absolute once loaded."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from trtmatrix.config import paths, values
from trtmatrix.config.build import Build
from trtmatrix.config.document import Source
from trtmatrix.config.gates import Gates
from trtmatrix.config.paths import File, ModelPath
from trtmatrix.config.section import Overrides, Section, closest
from trtmatrix.config.tensor_files import AxisSize, TensorFiles
from trtmatrix.config.values import Axes, Many, Name, Text, any_case
from trtmatrix.core.cells import CellId, Method, Precision

Backend = Literal["tensorrt", "tensorrt-rtx", "onnxruntime", "tensorflow", "tftrt"]
TENSORRT_BACKENDS = ("tensorrt", "tensorrt-rtx", "tftrt")
TENSORFLOW_BACKENDS = ("tensorflow", "tftrt")
Provider = Literal["cpu", "cuda", "tensorrt"]
GpuAccess = Literal["auto", "request", "cdi", "runtime", "none"]
Channels = Literal["rgb", "bgr"]
MetricKind = Literal["agreement", "accuracy", "cosine", "detections", "python"]
Shapes = dict[str, Axes[AxisSize]]
"""An axis that is `any`, or None once loaded, takes its size from the data."""

_Precision = Annotated[Precision, any_case(Precision)]
_Precisions = Annotated[Many[_Precision], values.Distinct, values.Words]


class Images(Section):
    """A folder of pictures and how to turn them into the model's input."""

    images: File
    resize: PositiveInt | None = None
    """Scale the shorter side to this, then crop the centre. Default: stretch to the input's size."""
    scale: values.Factor = 1 / 255
    mean: Many[float] = (0.0,)
    std: Many[PositiveFloat] = (1.0,)
    channels: Annotated[Channels, any_case(Channels)] = "rgb"


class Function(Section):
    """A function in one of the user's Python files."""

    python: File
    function: str


def _function(text: str) -> dict[str, str] | None:
    """Reads `file.py:name`."""
    found = re.fullmatch(r"(.+\.py)::?(\w+)", text)
    return {"python": found[1], "function": found[2]} if found else None


_FILE = TypeAdapter(File)


def _data(value: Any, info: ValidationInfo) -> Any:
    """Picks the kind of data first, so that a mistake is reported once and not for each kind."""
    if not isinstance(info.context, Source):
        return value
    value = (isinstance(value, str) and _function(value)) or value
    if not isinstance(value, dict):
        return _FILE.validate_python(value, context=info.context)
    for kind in (Function, TensorFiles, Images):
        if any(closest(key, kind.model_fields) for key in value):
            return kind.model_validate(value, context=info.context)
    raise ValueError(
        "Write `{images: FOLDER}` for pictures, or `{files: {NAME: FILE}}` for a file for each tensor. "
        "Data for each shape goes under `data`."
    )


def _expected(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value := _data(value, info), Images | Function):
        raise ValueError("Give a file, a folder or `{files: {NAME: FILE}}`.")
    return value


Data = Path | Images | Function | TensorFiles
_Data = Annotated[Data, BeforeValidator(_data)]
_Expected = Annotated[Path | TensorFiles, BeforeValidator(_expected)]


class ShapeData(Section):
    """Stands in for the model's `inputs`, `expected` and `labels` in one shape."""

    inputs: _Data
    expected: _Expected | None = None
    labels: File | None = None


class Range(Section):
    """One input's optimisation profile."""

    min: Axes[NonNegativeInt]
    opt: Axes[NonNegativeInt]
    max: Axes[NonNegativeInt]

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not len(self.min) == len(self.opt) == len(self.max):
            raise ValueError("Give min, opt and max the same number of axes.")
        if not all(
            low <= usual <= high for low, usual, high in zip(self.min, self.opt, self.max, strict=True)
        ):
            raise ValueError("Every axis needs min <= opt <= max.")
        return self


class Tolerance(Section):
    """Replaces the measured limits of one output."""

    rel_l2: values.Share | None = None
    max_abs: NonNegativeFloat | None = None
    mismatches: values.Portion | None = None
    """Share of an integer or boolean output's elements that may differ."""
    ignore: bool = False


class Metric(Section):
    """A task metric, judged against the reference."""

    kind: Annotated[MetricKind, any_case(MetricKind)]
    output: Text | None = None
    """Default: the first output. For detections, the boxes."""
    k: PositiveInt = 1
    scores: Text | None = None
    classes: Text | None = None
    count: Text | None = None
    """For padded detections, the output that says how many are valid."""
    python: File | None = None
    function: str | None = None
    max_drop: values.Share | None = None
    """How far the metric may fall below the reference's. Default: what the precision explains."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.kind == "python" and not (self.python and self.function):
            raise ValueError("A python metric needs `python: FILE` and `function: NAME`.")
        return self


def _metric(text: str) -> dict[str, str]:
    function = _function(text)
    return {"kind": "python", **function} if function else {"kind": text}


class TensorFlowGraph(Section):
    """Which part of a TensorFlow model to run, and how to convert it."""

    signature: str = "serving_default"
    inputs: Many[Text] = ()
    outputs: Many[Text] = ()
    opset: PositiveInt = 17


class Model(Section):
    path: ModelPath
    """An ONNX file, SavedModel folder, .keras, .h5, frozen .pb, or hf://org/repo/file.onnx."""
    inputs: _Data | None = None
    expected: _Expected | None = None
    labels: File | None = None
    calibration: _Data | None = None
    data: dict[Name, Annotated[ShapeData, values.typed(lambda path: {"inputs": path}), values.OrText]] = {}
    """By shape. Without `shapes`, each is a shape of its own."""
    shapes: dict[Name, Shapes] = Field({}, validate_default=True)
    profile: Many[dict[str, Range]] = ()
    precisions: _Precisions | None = None
    files: dict[_Precision, ModelPath] = {}
    """The user's own model for a precision, instead of a converted one."""
    keep_fp32: Many[Text] = ()
    """Nodes that stay in FP32 in the fp16 and bf16 cells: names, operator types or patterns with `*`."""
    tolerances: dict[str, Tolerance] = {}
    metrics: Many[Annotated[Metric, values.typed(_metric), values.OrText]] = ()
    seed: NonNegativeInt = 0
    tensorflow: TensorFlowGraph = TensorFlowGraph()

    @field_validator("shapes")
    @classmethod
    def _or_those_of_the_data(cls, shapes: dict[str, Shapes], info: ValidationInfo) -> dict[str, Shapes]:
        return shapes or {name: {} for name in info.data.get("data", ())}

    def in_shape(self, shape: str) -> Self:
        return self.model_copy(update=dict(self.data.get(shape, ())))

    @property
    def profiles(self) -> list[dict[str, Range]]:
        return list(filter(None, self.profile))

    @property
    def scored_by(self) -> tuple[Metric, ...]:
        """Labels alone ask for top-1 accuracy."""
        return self.metrics or ((Metric(kind="accuracy"),) if self.labels else ())


_Model = Annotated[Model, values.typed(lambda path: {"path": path}), values.OrText]


class Docker(Section):
    gpus: Annotated[GpuAccess, any_case(GpuAccess)] = "auto"
    devices: Many[str] = ()
    volumes: Many[paths.Volume] = ()
    memory: values.DockerSize | None = None


class Override(Section):
    """Settings for some of an environment's cells."""

    model: Text | None = None
    precision: _Precision | None = None
    shape: Text | None = None
    keep_fp32: Many[Text] = ()
    """Beside the model's."""
    method: Annotated[Method, any_case(Method)] | None = None
    build: Build = Build()
    """Each key replaces the environment's."""

    @model_validator(mode="after")
    def _for_cells(self) -> Self:
        for key in self.build.model_fields_set & {"timing_cache", "calibration_cache", "plugins", "dla_core"}:
            raise ValueError(f"`{key}` is for a whole environment. Move it to the environment's `build`.")
        return self

    @field_serializer("build")
    def _given_keys(self, build: Build) -> dict[str, Any]:
        return build.model_dump(mode="json", exclude_unset=True)

    def covers(self, cell: CellId) -> bool:
        scope = (self.model, None, self.precision, self.shape)
        return all(wanted in (None, part) for wanted, part in zip(scope, cell, strict=True))


class Environment(Section):
    backend: Annotated[Backend, any_case(Backend)] = "tensorrt"
    image: values.Image | None = None
    tensorrt: values.Release | None = None
    """A release such as "10.13", or "latest": stands for the NGC image that suits this host."""
    packages: Many[paths.Package] = ()
    python: Annotated[paths.Program, values.accepts("string", "number")] | None = None
    # No value may be missing: YAML reads `{A: 0,1}` and `{A:secret}` as names that have none.
    env: dict[values.Variable, values.Argument] = {}
    docker: Docker = Docker()
    gpu: Text | None = None
    """Index or UUID."""
    optional: bool = False
    baseline: Text | None = None
    gates: Gates | None = None
    method: Annotated[Method, any_case(Method)] | None = None
    provider: Annotated[Provider, any_case(Provider)] = "cpu"
    threads: PositiveInt = 1
    """CPU threads per inference."""
    build: Build = Build()
    files: dict[Name, dict[_Precision, paths.GraphOrEngine]] = {}
    """By model and precision: a built engine, or a graph for this environment only."""
    overrides: Many[Override] = ()

    @property
    def on_gpu(self) -> bool:
        """Plain TensorFlow counts when it comes in an image: a CPU-only one is installed as packages."""
        if self.backend == "onnxruntime":
            return self.provider != "cpu"
        if self.backend == "tensorflow":
            containerised = bool(self.image or self.tensorrt) and self.docker.gpus != "none"
            return containerised or self.gpu is not None
        return True

    @property
    def family(self) -> str:
        if self.backend in TENSORRT_BACKENDS:
            return "tensorrt"
        return f"{self.backend}-{self.provider if self.backend == 'onnxruntime' else self.on_gpu}"


class Waiver(Section):
    kind: Annotated[str, AfterValidator(lambda kind: kind.lower().replace("_", "-"))]
    reason: Text
    model: Text | None = None
    environment: Text | None = None
    precision: _Precision | None = None
    shape: Text | None = None

    def covers(self, cell: CellId) -> bool:
        scope = (self.model, self.environment, self.precision, self.shape)
        return all(wanted in (None, part) for wanted, part in zip(scope, cell, strict=True))


class Determinism(Overrides):
    repeats: PositiveInt = 30
    threads: PositiveInt = 3
    rounds: PositiveInt = 5
    builds: PositiveInt | None = None
    """Default: two where a build is quick, and more before a release is blamed."""


class Budgets(Section):
    """Durations such as `90s` or `2m`. Seconds once loaded."""

    timing: values.PositiveSeconds = 120
    """For each model and shape."""
    explain: values.Seconds = 60
    step: values.PositiveSeconds = 3600
    """The longest that one build, load or inference may take before it counts as hung."""


class Retention(Section):
    runs: PositiveInt | None = None
    cache: values.Size | None = None
    """A size such as `4GiB`. Bytes once loaded."""


def _hook(words: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
    if words and isinstance(info.context, Source):
        return (paths.program(words[0], info.context.folder), *words[1:])
    return words


class Settings(Section):
    holds_anchors = True

    derived_from: Text | None = Field(None, exclude=True)
    """Another matrix file. Paths are relative to it, and it supplies each value that reads `<hidden>`."""
    models: dict[Name, _Model] = Field(min_length=1)
    environments: dict[Name, Environment] = Field(min_length=1)
    baseline: Text | None = None
    precisions: _Precisions = ("fp32", "tf32", "fp16")
    gates: Gates = Gates()
    accept: Many[Waiver] = ()
    determinism: Determinism = Determinism()
    budgets: Budgets = Budgets()
    keep: Retention = Retention()
    on_change: Annotated[Many[values.Argument], AfterValidator(_hook), values.Command] = ()
    """A command that gets the summary on standard input when the verdict differs from the last run's."""
    targets: dict[Name, dict[str, Text]] = {}
    """Kinds of Ray node, by their labels."""

    # No key, and never stored or sent: each machine finds out for itself.
    _skipped: dict[str, str] = {}

    @property
    def skipped(self) -> Mapping[str, str]:
        """The optional environments that this host leaves out, and why."""
        return self._skipped

    def skipping(self, reasons: Mapping[str, str]) -> Self:
        settings = self.model_copy()
        settings._skipped = dict(reasons)
        return settings
