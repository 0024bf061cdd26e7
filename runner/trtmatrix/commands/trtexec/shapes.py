"""trtexec's shape flags as a model's `profile` and `shapes`, with the gaps filled as trtexec fills them."""

from collections.abc import Sequence
from typing import Any

from trtmatrix.commands.trtexec.flags import Flags, pairs
from trtmatrix.config.settings import Range
from trtmatrix.graph.staged import TensorSpec
from trtmatrix.prepare.inputs.shapes import fits, show
from trtmatrix.worker.build_options import entry_for, matches

SHAPE_FLAGS = ("--minShapes", "--optShapes", "--maxShapes", "--shapes")


def shape_settings(flags: Flags, inputs: Sequence[TensorSpec], notes: list[str]) -> dict[str, Any]:
    """Raises ValueError."""
    groups: dict[str, dict[str, dict[str, str]]] = {}
    index, timed = "0", pairs(dict(flags).get("--shapes", ""))
    for flag, value in flags:
        index = value if flag == "--profile" else index
        for name in pairs(value) if flag in SHAPE_FLAGS else ():
            if not any(matches(name, spec.name) for spec in inputs):
                raise ValueError(
                    f"{flag} names '{name}', but the inputs are {', '.join(s.name for s in inputs)}."
                )
        if flag in SHAPE_FLAGS[:3]:
            groups.setdefault(index, {})[flag] = pairs(value)
    dynamic = [
        spec for spec in inputs if spec.shape is None or not all(isinstance(n, int) for n in spec.shape)
    ]
    profiles, shapes = [], {}
    for index, group in sorted(groups.items()) or [("0", {})]:
        profile, usual = {}, {}
        for spec in dynamic:
            low, opt, high = (entry_for(spec.name, group.get(flag, {})) for flag in SHAPE_FLAGS[:3])
            run = entry_for(spec.name, timed) if index == dict(flags).get("--useProfile", "0") else None
            if not (opt := opt or high or low or run):
                opt = "x".join(str(size) if isinstance(size, int) else "1" for size in spec.shape or [1])
                notes.append(f"The line gives '{spec.name}' no shape, so trtexec builds it for {opt} only.")
            ends = Range.model_validate({"min": low or opt, "opt": opt, "max": high or opt})
            if not (fits(ends.min, spec.shape) and fits(ends.max, spec.shape)):
                raise ValueError(f"'{spec.name}' is {opt} there, but the model takes {show(spec.shape)}.")
            profile[spec.name] = ends.model_dump(mode="json")
            usual[spec.name] = [int(size) for size in (run or opt).lower().split("x")]
        profiles.append(profile)
        shapes[f"profile{index}" if len(groups) > 1 else "usual"] = usual
    return {"shapes": shapes, "profile": profiles if len(groups) > 1 else profiles[0]} if dynamic else {}
