"""Precision through builder flags, constraints and the calibrator: TensorRT 8 to 10."""

from __future__ import annotations

from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator

from ....backend import Job
from ....build_options import entry_for
from ..layers import nodes_in_metadata
from ..library import release, trt
from .calibration import calibrated
from .options import FLOATS, data_type


@contextmanager
def precision_applied(
    job: Job, builder: trt.Builder, network: trt.INetworkDefinition, config: trt.IBuilderConfig, folder: Path
) -> Iterator[tuple[dict[str, str], dict[str, Any]]]:
    """Build inside this. Gives the settings in effect, and the constraints as options with no patterns."""
    layers = [network.get_layer(index) for index in range(network.num_layers)]
    quantized = any(layer.type in (trt.LayerType.QUANTIZE, trt.LayerType.DEQUANTIZE) for layer in layers)
    has_fp16 = any("HALF" in _input_types(layer) for layer in layers)
    asked = job.precision if job.method == "flags" else None
    allowed = {asked, *(job.options.get("extra_precisions") or ())}
    applied, kept, mode = {}, [], "obey"

    # A graph's own types need their flags too, whichever precision the cell has.
    if quantized or asked == "int8":
        config.set_flag(trt.BuilderFlag.INT8)
    if release.bf16_and_fp8 and "bf16" in allowed:
        config.set_flag(trt.BuilderFlag.BF16)
    if "fp16" in allowed or has_fp16:
        config.set_flag(trt.BuilderFlag.FP16)
    # The flag alone would let the graph's FP32 parts drop to FP16. Around Q/DQ, pins would block fusion.
    if has_fp16 and asked in (None, "fp32", "tf32") and not quantized:
        kept, mode = list(filter(_is_fp32, layers)), "prefer"
    elif job.keep_fp32 and asked in ("fp16", "bf16"):
        named = set(job.keep_fp32)
        kept = [layer for layer in layers if named.intersection(_nodes(layer)) and _is_fp32(layer)]
        applied["keep_fp32"] = f"{len(kept)} layers"

    # All are chosen before any is set, since a constraint changes the types behind it.
    precisions, results = (
        {**_chosen(layers, job.options.get(key) or {}), **{layer.name: "fp32" for layer in kept}}
        for key in ("layer_precisions", "layer_output_types")
    )
    for layer in layers:
        if layer.name in precisions:
            layer.precision = data_type(precisions[layer.name])
        for index in range(layer.num_outputs) if layer.name in results else ():
            layer.set_output_type(index, data_type(results[layer.name]))
    constraints: dict[str, Any] = {"layer_precisions": precisions, "layer_output_types": results}
    applied.update({key: f"{len(pins)} layers" for key, pins in constraints.items() if job.options.get(key)})
    if precisions or results or job.options.get("precision_constraints"):
        constraints["precision_constraints"] = mode = job.options.get("precision_constraints") or mode
        config.set_flag(_constraints(obey=mode == "obey"))

    if asked != "int8" or quantized:
        yield applied, constraints
        return
    with calibrated(job, builder, network, config, folder) as source:
        yield {**applied, "calibration": source}, constraints


def _constraints(obey: bool) -> trt.BuilderFlag:
    if release.constraint_flags:
        if obey:
            return trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS
        return trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS
    return trt.BuilderFlag.STRICT_TYPES


def _chosen(layers: list[trt.ILayer], by_pattern: dict[str, str]) -> dict[str, str]:
    """As in trtexec, a pattern passes over layers that do not compute in floats."""
    chosen = {}
    for layer in layers if by_pattern else ():
        floats = set(_input_types(layer)) & set(FLOATS) and set(_output_types(layer)) <= set(FLOATS)
        entries = (entry_for(name, by_pattern) for name in _nodes(layer) if floats or name in by_pattern)
        if dtype := next(filter(None, entries), None):
            chosen[layer.name] = dtype
    return chosen


def _nodes(layer: trt.ILayer) -> list[str]:
    if release.layer_metadata:
        return [*nodes_in_metadata(layer.metadata), layer.name]
    return [layer.name]


def _input_types(layer: trt.ILayer) -> list[str]:
    inputs = [layer.get_input(index) for index in range(layer.num_inputs)]
    return [tensor.dtype.name for tensor in inputs if tensor is not None]


def _output_types(layer: trt.ILayer) -> list[str]:
    return [layer.get_output(index).dtype.name for index in range(layer.num_outputs)]


def _is_fp32(layer: trt.ILayer) -> bool:
    """A constraint on a shape, an index or a cast fails the build."""
    return "FLOAT" in _input_types(layer) and set(_output_types(layer)) == {"FLOAT"}
