"""The text of a first matrix.yaml."""

import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import yaml

from trtmatrix.core.words import line
from trtmatrix.graph.axes import Pattern, is_batch_axis
from trtmatrix.graph.staged import TensorSpec

BATCHES = (1, 8)


class Given(NamedTuple):
    """What the user's build command says."""

    model: dict[str, Any] = {}
    build: dict[str, Any] = {}
    precisions: list[str] = ["fp32", "tf32", "fp16"]
    notes: list[str] = []


def starter_text(
    name: str,
    path: str,
    inputs: Sequence[TensorSpec],
    environments: Mapping[str, Any],
    given: Given | None = None,
) -> str:
    given = given or Given()
    lines = [
        "# `trtmatrix plan` shows what this would run, and `trtmatrix run` runs it.",
        *(f"# {line(note)}" for note in given.notes),
        "models:",
        f"  {_flow(name)}:",
        f"    path: {_flow(path)}",
    ]
    if "inputs" not in given.model:
        lines += [
            "    # Without `inputs`, seeded synthetic values are used. Real data finds more faults.",
            "    # inputs: inputs.npz  # Arrays by name:",
            *(f"    #   {_flow(spec.name)}: {spec.dtype} {_flow(spec.shape)}" for spec in inputs),
        ]
    lines += [f"    {key}: {_flow(value)}" for key, value in given.model.items() if value]
    if "shapes" not in given.model and (shapes := batch_shapes(inputs)):
        lines.append(
            "    shapes:  # Put in the sizes that you serve. `any` is that of the inputs, or a guess."
        )
        lines += [f"      {shape}: {_flow(axes)}" for shape, axes in shapes.items()]
    lines += [
        "",
        "environments:  # The first TensorRT is the baseline: make it the release that you ship today.",
    ]
    for key, settings in environments.items():
        if given.build and settings.get("backend") != "onnxruntime":
            settings = {**settings, "build": given.build}
        lines.append(f"  {_flow(key)}: {_flow(settings)}")
    lines += [
        "",
        f"precisions: {_flow(given.precisions)}  # Of fp32, tf32, fp16, bf16, int8 and fp8.",
        "gates: {latency: 5%}  # The slowdown allowed. `off` reports latency without judging it.",
    ]
    return "\n".join(lines) + "\n"


def batch_shapes(inputs: Sequence[TensorSpec]) -> dict[str, dict[str, list[int | str]]]:
    """Only the batch size is chosen. Any guess for another axis would refuse the user's real data."""
    dynamic = {spec.name: spec.shape for spec in inputs if spec.shape and not _is_static(spec.shape)}
    # Exporters number the axes that nobody named. Two other names are two things, such as two lists.
    names = {shape[0] for shape in dynamic.values() if re.fullmatch(r"\D+", str(shape[0] or ""))}
    if len(names) > 1 or not all(map(_has_rows, dynamic.values())):
        return {}
    return {
        f"b{rows}": {
            name: [rows, *(size if isinstance(size, int) else "any" for size in shape[1:])]
            for name, shape in dynamic.items()
        }
        for rows in (BATCHES if dynamic else ())
    }


def _is_static(shape: Pattern) -> bool:
    return all(isinstance(size, int) for size in shape)


def _has_rows(shape: Pattern) -> bool:
    """Whether it can be cut into batches. The nodes of a graph lead too, but belong together."""
    is_square = shape[0] is not None and shape == (shape[0],) * 2
    return is_batch_axis(shape, 0) and not (is_square or re.search("node|point|vert", str(shape[0]), re.I))


def _flow(value: Any) -> str:
    """One line of YAML, quoted where it has to be."""
    text = yaml.safe_dump(
        [value], default_flow_style=True, allow_unicode=True, sort_keys=False, width=sys.maxsize
    )
    if len(text.splitlines()) > 1:  # Double quotes turn a line break in a name into an escape.
        text = yaml.safe_dump([value], default_flow_style=True, default_style='"', width=sys.maxsize)
    return text.strip()[1:-1]
