"""The command that makes the same build in a folder of exported files."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

from ....backend import TIMING_CACHE
from ....build_options import OPTIONS, given, spelled
from ....shape_ranges import Ranges
from ..folder import CALIBRATION_CACHE, TRTEXEC_CALIBRATION_CACHE
from ..release import Release


def trtexec_line(
    release: Release,
    options: Mapping[str, Any],
    flags: Sequence[str],
    profiles: Sequence[Ranges],
    folder: Path,
) -> str:
    """`options` are as applied: layers by name, formats by position. `flags` are the builder's."""
    words = ["--onnx=model.onnx", "--saveEngine=rebuilt.plan"]
    words += [f"--{name.lower()}" for name in ("FP16", "BF16", "INT8") if name in flags]
    if not release.rtx:
        words += ["--noTF32"] * ("TF32" not in flags)
        words += ["--stronglyTyped"] * (options["typing"] == "strong" and release.precision_flags)
        if (folder / TIMING_CACHE).exists():
            words.append(f"--timingCacheFile={TIMING_CACHE}")
    for index, ranges in enumerate(profiles):
        words += [f"--profile={index}"] * (len(profiles) > 1)
        for bound, flag in enumerate(("--minShapes", "--optShapes", "--maxShapes")):
            shapes = (f"{name}:{'x'.join(map(str, shapes[bound]))}" for name, shapes in ranges.items())
            words.append(f"{flag}={','.join(shapes)}")
    for name, value in given(options).items():
        words += _words(release, name, value)
    caches = [name for name in (TRTEXEC_CALIBRATION_CACHE, CALIBRATION_CACHE) if (folder / name).exists()]
    words += [f"--calib={name}" for name in caches[:1]]
    program = "tensorrt_rtx" if release.rtx else "trtexec"
    return " \\\n  ".join([program, *map(shlex.quote, words)]) + "\n"


def _words(release: Release, name: str, value: Any) -> Iterator[str]:
    option = OPTIONS[name]
    if option.kind == "switch":
        yield option.trtexec
    elif option.kind != "special" or name == "precision_constraints":
        yield f"{option.trtexec}={spelled(name, value)}"
    elif name == "workspace":
        flag = f"{option.trtexec}=workspace:" if release.memory_pools else "--workspace="
        yield f"{flag}{value / 2**20:.12g}"
    elif name.endswith("_formats"):
        formats = value if release.precision_flags else [text.partition(":")[2] for text in value]
        yield f"{option.trtexec}={','.join(formats)}"
    elif name == "plugins":
        yield from (f"{option.trtexec if release.plugin_loader else '--plugins'}={file}" for file in value)
    elif name == "dla_core":
        yield from (f"{option.trtexec}={value}", "--allowGPUFallback")
