"""Reads the engine inspector's JSON and the profiler's reports into the form of `results.Layer`."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from typing import Any, Dict

import numpy as np

Layer = Dict[str, Any]

# Narrowest first: a layer that reads a narrow type computes in it, whatever its bias or result is.
_TYPES = {
    "fp4": r"fp4",
    "int4": r"\bint4",
    "fp8": r"fp8|e4m3",
    "int8": r"\bint8",
    "bf16": r"bf16|bfloat16",
    "fp16": r"fp16|half|\bfloat16",
    "fp32": r"fp32|float",
    "int64": r"int64",
    "int32": r"int32",
    "uint8": r"uint8",
    "bool": r"bool",
}
_TF32_TACTIC = re.compile(r"tf32|(?<![a-z0-9])s1688(gemm|cudnn|fprop)", re.IGNORECASE)
# A kernel's name has the types that it reads and writes, as in `..._gemm_i8f32_i8i32_...`.
_KERNEL_TYPES = {"e4m3": "fp8", "i8": "int8", "bf16": "bf16", "f16": "fp16", "f32": "fp32"}
_KERNEL_READS = re.compile("_({0})(?:{0})_".format("|".join(_KERNEL_TYPES)))
_PRODUCTS = {"gemm", "correlation", "deconv", "runtime_fusion"}
_NAME_JOINTS = re.compile(r" \+ | \|\| |, |\.\.\.|PWN\(|\{ForeignNode\[|\]\}|\)+(?=$|,| \+)")
_MOVES_DATA = {"Reformat", "NoOp", "Constant", "FinishNvmRegion"}


def from_inspector(information: dict[str, Any], network_layers: list[str], allows_tf32: bool) -> list[Layer]:
    known = {name for name in network_layers if not name.startswith("(Unnamed Layer")}
    entries = [{"Name": entry} if isinstance(entry, str) else entry for entry in information["Layers"]]
    layers = [_layer(entry, known, allows_tf32) for entry in entries]
    # The reshapes and copies that TensorRT puts around a layer inherit its nodes, and do none of their work.
    computed = {node for layer in layers if layer["type"] not in _MOVES_DATA for node in layer["nodes"]}
    for layer in layers:
        if layer["type"] in _MOVES_DATA:
            layer["nodes"] = [node for node in layer["nodes"] if node not in computed]
    return layers


def nodes_in_metadata(metadata: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"\[ONNX Layer: (.*?)\](?=[\x1e\x1f]|\[ONNX Layer: |$)", metadata)))


def with_times(layers: list[Layer], runs: list[list[tuple[str, float]]]) -> list[Layer]:
    """Each layer's median over the runs. A loop's layers report once for each turn."""
    totals: dict[str, list[float]] = defaultdict(lambda: [0.0] * len(runs))
    for run, reports in enumerate(runs):
        for name, ms in reports:
            totals[name][run] += ms
    namesakes = Counter(layer["name"] for layer in layers)
    medians = {name: float(np.median(totals[name])) / namesakes[name] for name in totals if name in namesakes}
    return [{**layer, "ms": medians.get(layer["name"])} for layer in layers]


def dla_fallback(layers: list[Layer]) -> list[dict[str, Any]]:
    """Some layers on the GPU are usual for DLA. With none on DLA, the cell measures something else."""
    on_gpu = [layer for layer in layers if layer["type"] not in {"DLA", *_MOVES_DATA}]
    if not on_gpu:
        return []
    partly = any(layer["type"] == "DLA" for layer in layers)
    message = f"{len(on_gpu)} of the engine's layers run on the GPU instead of DLA"
    return [
        {
            "kind": "fallback",
            "severity": "warning" if partly else "fail",
            "message": message if partly else "no layer runs on DLA: the whole engine fell back to the GPU",
            "nodes": list(dict.fromkeys(node for layer in on_gpu for node in layer["nodes"])),
        }
    ]


def _layer(entry: dict[str, Any], known: set[str], allows_tf32: bool) -> Layer:
    name = entry["Name"]
    inputs, outputs = ([_tensor(tensor) for tensor in entry.get(side, [])] for side in ("Inputs", "Outputs"))
    tactic = entry.get("TacticName") or entry.get("TacticValue", "")
    # Before 10 there is no metadata, but a fused layer is named after its parts.
    parts = [name] if name in known else [part for part in _NAME_JOINTS.split(name) if part in known]
    kind = entry.get("LayerType", "")
    precision = _precision(entry, inputs or outputs, tactic)
    # TensorRT-RTX picks a product's kernel only as it loads, and does not name it. It takes TF32 if it may.
    unnamed_product = kind in _PRODUCTS and tactic in ("", "__myelin_CASK_STUB")
    tf32 = _TF32_TACTIC.search(tactic) or (unnamed_product and allows_tf32)
    return {
        "name": name,
        "type": kind,
        "precision": "tf32" if precision == "fp32" and tf32 else precision,
        "inputs": inputs,
        "outputs": outputs,
        "nodes": nodes_in_metadata(entry.get("Metadata", "")) or parts,
        "tactic": tactic,
    }


def _precision(entry: dict[str, Any], tensors: list[dict[str, Any]], tactic: str) -> str:
    if entry.get("LayerType") == "Myelin":
        return ""  # A whole subgraph, whose ends say nothing of the types inside it.
    types = {tensor["dtype"] for tensor in tensors}
    if narrowest := next((dtype for dtype in _TYPES if dtype in types), None):
        return narrowest
    # With dynamic shapes, the tensors' types may all be "N/A".
    if kernel := _KERNEL_READS.search(tactic):
        return _KERNEL_TYPES[kernel[1]]
    weights = entry.get("Weights", {})
    return _type_in(weights["Type"]) if weights.get("Count") else ""


def _type_in(text: str) -> str:
    return next((name for name, pattern in _TYPES.items() if re.search(pattern, text, re.IGNORECASE)), "")


def _tensor(entry: dict[str, Any]) -> dict[str, Any]:
    # One key up to TensorRT 10 and TensorRT-RTX 1.4, and two after.
    both = entry.get("Format/Datatype", "")
    return {
        "name": entry.get("Name", ""),
        "shape": entry.get("Dimensions", []),
        "dtype": _type_in(entry.get("Datatype", both)),
        "format": entry.get("Format", both),
    }
