"""Every option under `build:`. Settings, builders, trtexec lines, docs and `make check-api` all read this."""

from __future__ import annotations

import re
from typing import Any, Mapping, NamedTuple

from .precisions import NEWEST, Version

_REDUCED = ("fp16", "bf16", "int8", "fp8")


class Option(NamedTuple):
    """An option, or one of its `values`."""

    trtexec: str
    api: str = ""
    """What it sets, as `Class.name` in TensorRT's Python API."""
    kind: str = "special"
    """`switch`, `number`, `choice`, `toggles` (each +value or -value), `layers` (a value for each pattern),
    or `special` for one that has code to itself."""
    effect: str = ""
    since: Version = (8, 0)
    dropped: Version | None = None
    values: Mapping[str, Option] = {}
    precisions: tuple[str, ...] = ()
    """The cells that it is for, if not all."""
    needs: str = ""
    """`weak` typing, or the method `flags`."""
    in_rtx: bool = True
    provider: str = ""
    """Its name in ONNX Runtime's TensorRT provider, if that has it."""

    def is_dropped(self, release: Version) -> bool:
        """TensorRT-RTX counts as `NEWEST`."""
        return release >= self.dropped if self.dropped else release == NEWEST and not self.in_rtx


def _weak(trtexec: str, api: str, kind: str, effect: str, **rest: Any) -> Option:
    usual = {"dropped": (11, 0), "precisions": _REDUCED, "needs": "weak"}
    return Option(trtexec, api, kind, effect, **{**usual, **rest})


TYPES = {"fp32": "FLOAT", "fp16": "HALF", "bf16": "BF16", "int32": "INT32", "int64": "INT64"}
TYPES.update(int8="INT8", uint8="UINT8", bool="BOOL")
LAYOUT_NAMES = ("chw", "chw2", "chw4", "chw16", "chw32", "hwc", "hwc8", "hwc16", "dhwc", "dhwc8", "cdhw32")

# fmt: off
OPTIONS = {
    "workspace": Option("--memPoolSize", effect="Limit of the builder's workspace, such as `4GiB`",
        provider="trt_max_workspace_size"),
    "optimization_level": Option("--builderOptimizationLevel", "IBuilderConfig.builder_optimization_level",
        "number", "0 to 5", since=(8, 6), provider="trt_builder_optimization_level"),
    "avg_timing": Option("--avgTiming", "IBuilderConfig.avg_timing_iterations", "number",
        "Timings averaged for each tactic"),
    "max_tactics": Option("--maxTactics", "IBuilderConfig.max_num_tactics", "number",
        "Tactics timed for each layer", since=(10, 4)),
    "max_aux_streams": Option("--maxAuxStreams", "IBuilderConfig.max_aux_streams", "number",
        "Further streams that one inference may use", since=(8, 6), provider="trt_auxiliary_streams"),
    "tiling_level": Option("--tilingOptimizationLevel", "IBuilderConfig.tiling_optimization_level", "choice",
        "Search for tilings", since=(10, 8), values={
            name: Option(str(level), f"TilingOptimizationLevel.{name.upper()}", since=(10, 8))
            for level, name in enumerate(("none", "fast", "moderate", "full"))}),
    "tactic_sources": Option("--tacticSources", "IBuilderConfig.set_tactic_sources", "toggles",
        "Changes to the default, such as `[-cudnn, +cublas]`", provider="trt_tactic_sources", values={
            "cublas": Option("CUBLAS", "TacticSource.CUBLAS", dropped=(11, 0)),
            "cublas_lt": Option("CUBLAS_LT", "TacticSource.CUBLAS_LT", dropped=(11, 0)),
            "cudnn": Option("CUDNN", "TacticSource.CUDNN", dropped=(11, 0)),
            "edge_mask_convolutions": Option("EDGE_MASK_CONVOLUTIONS", "TacticSource.EDGE_MASK_CONVOLUTIONS",
                since=(8, 4)),
            "jit_convolutions": Option("JIT_CONVOLUTIONS", "TacticSource.JIT_CONVOLUTIONS", since=(8, 5))}),
    "preview_features": Option("--preview", "IBuilderConfig.set_preview_feature", "toggles",
        "Each with `+` or `-`", since=(8, 5), values={
            "faster_dynamic_shapes": Option("fasterDynamicShapes0805",
                "PreviewFeature.FASTER_DYNAMIC_SHAPES_0805", since=(8, 5), dropped=(10, 0)),
            "disable_external_tactic_sources": Option("disableExternalTacticSourcesForCore0805",
                "PreviewFeature.DISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805",
                since=(8, 5), dropped=(10, 0)),
            "profile_sharing": Option("profileSharing0806",
                "PreviewFeature.PROFILE_SHARING_0806", since=(8, 6), dropped=(11, 0)),
            "aliased_plugin_io": Option("aliasedPluginIO1003",
                "PreviewFeature.ALIASED_PLUGIN_IO_10_03", since=(10, 3)),
            "runtime_activation_resize": Option("runtimeActivationResize",
                "PreviewFeature.RUNTIME_ACTIVATION_RESIZE_10_10", since=(10, 10))}),
    "sparsity": Option("--sparsity=enable", "BuilderFlag.SPARSE_WEIGHTS", "switch",
        "Sparse kernels, for weights that are 2:4 already", provider="trt_sparsity_enable"),
    "no_tf32": Option("--noTF32", "BuilderFlag.TF32", effect="No TF32 in what stays FP32"),
    "refit": Option("--refit", "BuilderFlag.REFIT", "switch", "Weights can be replaced"),
    "direct_io": Option("--directIO", "BuilderFlag.DIRECT_IO", "switch",
        "No reformatting at inputs and outputs", since=(8, 2)),
    "version_compatible": Option("--versionCompatible", "BuilderFlag.VERSION_COMPATIBLE", "switch",
        "Later releases load the engine", since=(8, 6), in_rtx=False),
    "exclude_lean_runtime": Option("--excludeLeanRuntime", "BuilderFlag.EXCLUDE_LEAN_RUNTIME", "switch",
        "With the above: the engine holds no runtime", since=(8, 6), in_rtx=False),
    "hardware_compatibility": Option("--hardwareCompatibilityLevel",
        "IBuilderConfig.hardware_compatibility_level", "choice", "Other GPUs load the engine",
        since=(8, 6), in_rtx=False, values={
            "none": Option("none", "HardwareCompatibilityLevel.NONE", since=(8, 6)),
            "ampere_plus": Option("ampere+", "HardwareCompatibilityLevel.AMPERE_PLUS", since=(8, 6)),
            "same_compute_capability": Option("sameComputeCapability",
                "HardwareCompatibilityLevel.SAME_COMPUTE_CAPABILITY", since=(10, 9))}),
    "input_formats": Option("--inputIOFormats", "ITensor.allowed_formats",
        effect="`fp16`, `hwc` or `fp16:hwc8`, for all or by name or pattern"),
    "output_formats": Option("--outputIOFormats", "ITensor.allowed_formats", effect="The same for outputs"),
    "extra_precisions": _weak("--fp16", "BuilderFlag.FP16", "special",
        "`fp16` or `bf16`, allowed beside a coarser precision", precisions=("bf16", "int8", "fp8")),
    "layer_precisions": _weak("--layerPrecisions", "ILayer.reset_precision", "layers",
        "By name or pattern: `{\"*/norm/*\": fp32}`", since=(8, 2)),
    "layer_output_types": _weak("--layerOutputTypes", "ILayer.set_output_type", "layers",
        "The same for layers' results", since=(8, 2)),
    "precision_constraints": _weak("--precisionConstraints", "BuilderFlag.OBEY_PRECISION_CONSTRAINTS",
        "special", "`obey` (default) or `prefer`, for these two and `keep_fp32`", since=(8, 2)),
    "calibration_cache": _weak("--calib", "IBuilderConfig.int8_calibrator", "special",
        "Scales to use instead of calibrating. Never written", precisions=("int8",), needs="flags"),
    "calibrator": _weak("", "IInt8MinMaxCalibrator.get_batch", "special",
        "`entropy` (default) or `minmax`", precisions=("int8",), needs="flags"),
    "timing_cache": Option("--timingCacheFile", effect="Never written. If rejected, the cell is undecided"),
    "plugins": Option("--staticPlugins", effect="Libraries to load, after NVIDIA's own plugins",
        provider="trt_extra_plugin_lib_paths"),
    "dla_core": Option("--useDLACore", "IBuilderConfig.DLA_core", effect="Builds for that DLA core"),
}
# fmt: on


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are in the table and set, in its order."""
    values = ((name, options.get(name)) for name in OPTIONS)
    return {name: value for name, value in values if value or type(value) is int}


def named_values(name: str, value: Any) -> list[str]:
    kind = OPTIONS[name].kind
    return [item[1:] for item in value] if kind == "toggles" else [value] * (kind == "choice")


def too_new(options: Mapping[str, Any], release: Version) -> str | None:
    for name, value in given(options).items():
        parts = {f"{name}: {key}": OPTIONS[name].values[key] for key in named_values(name, value)}
        for what, part in {name: OPTIONS[name], **parts}.items():
            if release < part.since:
                return "{} needs TensorRT {}.{} or later".format(what, *part.since)
    return None


def spelled(name: str, value: Any) -> str:
    """The value as trtexec takes it."""
    option = OPTIONS[name]
    if option.kind == "toggles":
        return ",".join(item[0] + option.values[item[1:]].trtexec for item in value)
    if option.kind == "layers":  # A comma would end the name, and a wildcard matches one.
        return ",".join(f"{layer.replace(',', '*')}:{dtype}" for layer, dtype in value.items())
    return option.values[value].trtexec if option.kind == "choice" else str(value)


def matches(pattern: str, name: str) -> bool:
    """Only `*` is special: names hold brackets and dots."""
    return bool(re.fullmatch(".*".join(map(re.escape, re.split(r"\*+", pattern))), name, re.DOTALL))


def entry_for(name: str, by_pattern: Mapping[str, str]) -> str | None:
    """The name's own entry, or else that of the longest pattern that matches it."""
    if name in by_pattern:
        return by_pattern[name]
    patterns = [pattern for pattern in by_pattern if "*" in pattern and matches(pattern, name)]
    return by_pattern[max(patterns, key=len)] if patterns else None


def strongly_typed(release: Version, method: str, options: Mapping[str, Any]) -> bool:
    """While there is weak typing, DLA takes nothing else."""
    return release >= (11,) or (release >= (10,) and method == "graph" and options.get("dla_core") is None)
