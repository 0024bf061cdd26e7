"""A trtexec command as settings. Each flag is carried over, changes no engine, or gets a note."""

import os
import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from trtmatrix.commands.starter import Given
from trtmatrix.commands.trtexec.flags import Flags, pairs
from trtmatrix.commands.trtexec.shapes import SHAPE_FLAGS, shape_settings
from trtmatrix.config.build import Build
from trtmatrix.config.values import size_in_bytes
from trtmatrix.core.errors import InputError
from trtmatrix.graph.lineage import traits_of
from trtmatrix.graph.outline import outline_of
from trtmatrix.graph.staged import StagedModel
from trtmatrix.launch import host
from trtmatrix.store.cache import Cache
from trtmatrix.worker.build_options import OPTIONS

_SETTINGS = {option.trtexec.partition("=")[0]: name for name, option in OPTIONS.items()}
_COARSEST_FIRST = ("fp8", "int8", "bf16", "fp16")
_HANDLED = {*SHAPE_FLAGS, *(f"--{name}" for name in (*_COARSEST_FIRST, "best", "stronglyTyped", "profile"))}
_NO_EFFECT = re.compile(
    r"--(onnx|saveEngine|(dump|export|time)[A-Z]\w+|verbose|device|iterations|duration|warmUp|(sleep|idle)Time"
    r"|(inf)?streams|threads|exposeDMA|useManagedMemory|(use|no)(CudaGraph|SpinWait)|(no|include)DataTransfers"
    r"|separateProfileRun|avgRuns|percentile|useProfile|buildOnly|skipInference|explicit(Batch|Precision)"
    r"|profilingVerbosity|nvtxMode|no(Builder|Compilation)Cache|allowGPUFallback)",
    re.IGNORECASE,
)
_ADVICE = {
    "--timingCacheFile": "It suits one release only: set `timing_cache` under that one's `build:`.",
    "--loadEngine": "Name the engine under `files:` of the environment whose release built it.",
}


def given_by(flags: Flags, path: str, model: StagedModel, cache: Cache) -> Given:
    """`path` is the model's, as the matrix will have it."""
    notes: list[str] = []
    try:
        shapes = shape_settings(flags, model.inputs, notes)
    except ValueError as error:
        raise InputError(f"--trtexec, in its shapes: {_cause(error)}") from None
    build: dict[str, Any] = {}
    for flag, value in flags:
        if flag not in _HANDLED and not _NO_EFFECT.fullmatch(flag):
            if "$" in value and flag not in _ADVICE:
                raise InputError(f"--trtexec: {flag}={value} holds a variable. Export it, or write it out.")
            try:
                for name, setting in _read(flag, value, dict(flags), model, notes).items():
                    # The other rules between settings are checked when the matrix is read.
                    Build.model_validate({name: setting, "version_compatible": True})
                    build[name] = build.get(name, []) + setting if name == "plugins" else setting
            except ValueError as error:
                # Notes go into the matrix, and an unknown flag may hold anything from the shell.
                named_as = f"{flag}={value}" if value and flag in _SETTINGS else flag
                notes.append(f"{named_as} is NOT carried over. {_cause(error)}")

    named = {flag[2:] for flag, _ in flags} | (
        {"fp16"} if "dla_core" in build and "--int8" not in dict(flags) else set()
    )
    named |= {"int8", "bf16", "fp16"} if "best" in named else set()
    types = set[str]()
    if model.graph:
        types = traits_of(model.graph, cache).types | outline_of(model.graph, cache).newer_types
    as_typed = "stronglyTyped" in named or named.isdisjoint(_COARSEST_FIRST)
    precisions = [name for name in _COARSEST_FIRST if name in (types if as_typed else named)]
    if precisions and (as_typed or precisions[0] == "fp8"):
        shapes["files"] = {precisions[0]: path}
    elif extra := [name for name in precisions[1:] if name != "int8"]:
        build["extra_precisions"] = extra
    if precisions[:1] == ["int8"] and "int8" not in types and "calibration_cache" not in build:
        notes.append("Without --calib, trtexec makes INT8 scales up. Here they come from the model's inputs.")
    if not precisions:
        has_tf32 = any(gpu.compute_capability >= (8, 0) for gpu in host.gpus())
        plain = ["fp32"] if build.pop("no_tf32", False) else ["tf32"] if has_tf32 else ["fp32", "tf32"]
    return Given(shapes, build, precisions[:1] or plain, notes)


def _read(
    flag: str, value: str, others: dict[str, str], model: StagedModel, notes: list[str]
) -> dict[str, Any]:
    if flag == "--workspace":
        flag, value = "--memPoolSize", f"workspace:{value}"
    if flag in _ADVICE or flag not in _SETTINGS:
        raise ValueError(_ADVICE.get(flag, "There is no setting for it, so the tested engine may differ."))
    name = _SETTINGS[flag]
    if name == "workspace":
        pools = pairs(value)
        notes += [f"{flag}: the pool `{pool}` is NOT carried over." for pool in pools if pool != name]
        size = re.sub(r"(?<=[\d.])$", "MiB", pools.get(name, ""))
        return {name: size} if size and size_in_bytes(size) else {}
    if name == "sparsity" and value not in ("enable", "disable"):
        raise ValueError("Prune the model itself, and set `sparsity: true`.")
    if OPTIONS[name].kind == "switch" or name == "no_tf32":
        return {} if value == "disable" else {name: True}
    if OPTIONS[name].needs == "weak" and others.get("--precisionConstraints", "none") == "none":
        raise ValueError("It does nothing without --precisionConstraints=obey or prefer.")
    if OPTIONS[name].kind == "layers":
        return {name: pairs(value)}
    if name.endswith("_formats") and "," in value:
        ports = model.inputs if name == "input_formats" else model.outputs
        if len(ports) != len(formats := value.split(",")):
            raise ValueError(f"It has {len(formats)} entries for {len(ports)} tensors.")
        return {name: {spec.name: text for spec, text in zip(ports, formats, strict=True)}}
    if name in ("plugins", "calibration_cache"):
        if os.path.lexists(file := Path(value).expanduser()):
            value = str(file.absolute())
        elif name != "plugins":
            raise ValueError("The file does not exist.")
        return {name: [value] if name == "plugins" else value}
    if name == "dla_core" and "--allowGPUFallback" not in others:
        notes.append("Layers may fall back to the GPU here, and are then reported.")
    if OPTIONS[name].kind == "toggles":
        return {name: value.split(",")}
    return {name: int(value) if value.isdigit() and not OPTIONS[name].values else value}


def _cause(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    if first["type"] == "value_error":
        return str(first["ctx"]["error"])
    return first["msg"].replace("Input should", f"`{first['input']}` must") + "."
