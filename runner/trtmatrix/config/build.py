"""An environment's `build:`, as people type it. `worker/build_options.py` says what each option is."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, model_validator

from trtmatrix.config import paths, values
from trtmatrix.config.section import Section, suggest
from trtmatrix.config.values import Many, any_case
from trtmatrix.worker.build_options import LAYOUT_NAMES, OPTIONS, TYPES
from trtmatrix.worker.optimizers import GRAPPLER, ONNX_RUNTIME


def _value_of(option: str, text: str) -> str:
    """Takes trtexec's and the API's spellings too."""
    known = OPTIONS[option].values
    for name, value in known.items():
        spellings = (name, value.trtexec, value.api.partition(".")[2])
        if text.lower().replace("_", "") in (each.lower().replace("_", "") for each in spellings):
            return name
    raise ValueError(f"Unknown value `{text}`. {suggest(text, known)}")


def _choice(option: str) -> AfterValidator:
    return AfterValidator(lambda text: _value_of(option, text))


def _toggles(option: str) -> AfterValidator:
    def read(items: tuple[str, ...]) -> tuple[str, ...]:
        signs: dict[str, str] = {}
        for item in filter(None, items):
            name, sign = _value_of(option, item.lstrip("+-")), "-" if item[0] == "-" else "+"
            if signs.setdefault(name, sign) != sign:
                raise ValueError(f"`{name}` is turned both on and off. Keep one.")
        return tuple(sign + name for name, sign in signs.items())

    return AfterValidator(read)


def _format(text: str) -> str:
    """As `type:layout`, where the type may be empty."""
    dtype, _, layout = re.sub(r"\s", "", text.lower()).rpartition(":")
    if not dtype and layout in TYPES:
        dtype, layout = layout, "chw"
    for word, known in (layout, LAYOUT_NAMES), (dtype or "fp32", TYPES):
        if word not in known:
            raise ValueError(f"Unknown value `{word}`. {suggest(word, known)}")
    if dtype == "int8":
        raise ValueError("Only your program knows the scales of int8 inputs and outputs. Write fp16 or fp32.")
    return f"{dtype}:{layout}"


def _optimizer(text: str) -> str:
    """ONNX Runtime would ignore `PadFusion`, which is what its own source calls `Pad_Fusion`."""
    known = {name.lower().replace("_", ""): name for name in ONNX_RUNTIME}
    return text if text in GRAPPLER else known.get(text.lower().replace("_", ""), text)


def _words(*choices: Any) -> Any:
    return any_case(Literal[choices])


_Level = Literal["none", "basic", "extended", "all"]
_ForAll = values.typed(lambda text: {"*": text})
_Formats = Annotated[dict[str, Annotated[str, AfterValidator(_format)]], _ForAll, values.OrText]
_Half = Annotated[Literal["fp16", "bf16"], _words("fp16", "bf16")]
_LayerTypes = dict[str, Annotated[str, _words("fp32", "fp16", "bf16", "int8", "int32")]]


class Build(Section):
    workspace: values.Size | None = None
    """A size such as `4GiB`. Bytes once loaded."""
    optimization_level: int | None = Field(None, ge=0, le=5)
    avg_timing: PositiveInt | None = Field(None, lt=2**31)
    max_tactics: PositiveInt | None = Field(None, lt=2**31)
    max_aux_streams: NonNegativeInt | None = Field(None, lt=2**31)
    tiling_level: Annotated[values.Argument, _choice("tiling_level")] | None = None
    tactic_sources: Annotated[Many[str], _toggles("tactic_sources"), values.Words] = ()
    preview_features: Annotated[Many[str], _toggles("preview_features"), values.Words] = ()
    sparsity: bool = False
    no_tf32: bool = False
    refit: bool = False
    direct_io: bool = False
    version_compatible: bool = False
    exclude_lean_runtime: bool = False
    hardware_compatibility: Annotated[str, _choice("hardware_compatibility")] | None = None
    input_formats: _Formats = {}
    output_formats: _Formats = {}
    extra_precisions: Annotated[Many[_Half], values.Words] = ()
    layer_precisions: _LayerTypes = {}
    layer_output_types: _LayerTypes = {}
    precision_constraints: Annotated[str, _words("obey", "prefer")] | None = None
    calibration_cache: paths.File | None = None
    calibrator: Annotated[str, _words("entropy", "minmax")] | None = None
    timing_cache: paths.File | None = None
    plugins: Many[paths.Plugin] = ()
    dla_core: int | None = Field(None, ge=0)
    extra_outputs: Many[values.Text] = ()
    """Tensors that become outputs too, so that no fusion spans them."""
    graph_optimization: Annotated[_Level, any_case(_Level)] | None = None
    disabled_optimizers: Annotated[Many[Annotated[str, AfterValidator(_optimizer)]], values.Words] = ()
    deterministic: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.exclude_lean_runtime and not self.version_compatible:
            raise ValueError("`exclude_lean_runtime` needs `version_compatible: true`.")
        if self.calibrator and self.calibration_cache:
            raise ValueError("With a `calibration_cache` nothing is calibrated. Remove it or `calibrator`.")
        return self
