"""Hands the options under `build:` to the builder, except those of weak typing."""

from __future__ import annotations

from functools import reduce
from pathlib import Path
from typing import Any

from .... import cuda
from ....backend import UnsupportedError
from ....build_options import OPTIONS, TYPES, entry_for, given
from ..library import release, trt

FLOATS = ("FLOAT", "HALF", "BF16")


def tune(builder: trt.Builder, config: trt.IBuilderConfig, options: dict[str, Any]) -> dict[str, str]:
    """Returns the settings in effect, as the builder gives them back. Its flags are not among them."""
    workspace, core = options.get("workspace"), options.get("dla_core")
    applied = {"workspace": str(workspace or "default")}
    if release.memory_pools:
        if workspace:
            config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace)
            applied["workspace"] = str(config.get_memory_pool_limit(trt.MemoryPoolType.WORKSPACE))
    else:  # With its default of none, many layers have no kernel.
        with cuda.open_device().current():
            config.max_workspace_size = workspace or cuda.open_device().free_bytes()
        applied["workspace"] = str(workspace or "all free memory")
    for name, value in given(options).items():
        option = OPTIONS[name]
        if option.kind == "switch":
            config.set_flag(_named(option.api))
        elif option.kind in ("number", "choice"):
            attribute = option.api.partition(".")[2]
            setattr(config, attribute, _named(option.values[value].api) if option.values else value)
            now = getattr(config, attribute)
            applied[name] = now.name.lower() if option.values else str(now)
        elif option.kind == "toggles":
            toggle = _tactic_source if name == "tactic_sources" else _preview_feature
            applied[name] = " ".join(
                "-+"[toggle(config, _named(option.values[item[1:]].api), item[0] == "+")] + item[1:]
                for item in value
            )
    if release.optimization_levels:
        applied["optimization_level"] = str(config.builder_optimization_level)
    if core is not None:
        if core >= builder.num_DLA_cores:
            raise UnsupportedError(
                f"dla_core is {core}, but this release finds {builder.num_DLA_cores} DLA cores on this device"
            )
        config.default_device_type = trt.DeviceType.DLA
        config.DLA_core = core
        config.set_flag(trt.BuilderFlag.GPU_FALLBACK)
        applied["dla_core"] = str(core)
    if options.get("plugins"):
        applied["plugins"] = " ".join(Path(library).name for library in options["plugins"])
    return applied


def set_formats(tensors: list[trt.ITensor], formats: dict[str, str], retype: bool) -> list[str]:
    """Returns each one's `type:layout` afterwards. A float type is only for floats, and so on."""
    names, result = {api: name for name, api in TYPES.items()}, []
    for tensor in tensors:
        dtype, layout = (entry_for(tensor.name, formats) or ":chw").split(":")
        if dtype and (TYPES[dtype] in FLOATS) != (tensor.dtype.name in FLOATS):
            dtype, layout = "", "chw"
        if release.precision_flags and retype and dtype and TYPES[dtype] != tensor.dtype.name:
            tensor.dtype = data_type(dtype)
        if layout != "chw":
            tensor.allowed_formats = 1 << int(_named(f"TensorFormat.{layout.upper()}"))
        result.append(f"{names.get(tensor.dtype.name, tensor.dtype.name.lower())}:{layout}")
    return result


def data_type(name: str) -> trt.DataType:
    return _named(f"DataType.{TYPES[name]}")


def _named(api: str) -> Any:
    try:
        return reduce(getattr, api.split("."), trt)
    except AttributeError:
        raise UnsupportedError(f"TensorRT {trt.__version__} has no {api}") from None


def _tactic_source(config: trt.IBuilderConfig, source: Any, on: bool) -> bool:
    bit = 1 << int(source)
    config.set_tactic_sources(config.get_tactic_sources() & ~bit | bit * on)
    return bool(config.get_tactic_sources() & bit)


def _preview_feature(config: trt.IBuilderConfig, feature: Any, on: bool) -> bool:
    if release.tensor_api:  # Both came with 8.5.
        config.set_preview_feature(feature, on)
        return bool(config.get_preview_feature(feature))
    return False
