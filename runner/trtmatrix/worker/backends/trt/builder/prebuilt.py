"""Takes the user's engine for a build. One that does not suit is no fault of the release's."""

from __future__ import annotations

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from .... import cuda
from ....backend import Job, UnavailableError
from ... import feeds
from ...gpu import host_in_words
from ..engine import LoadedEngine
from ..folder import PLAN, TRTEXEC, Network
from ..library import trt


def adopt(job: Job, folder: Path) -> dict[str, Any]:
    model = job.options["prebuilt"]
    shutil.copyfile(job.model, folder / PLAN)
    with (folder / PLAN).open("rb") as file:
        header = file.read(28)
    known = header[4:8] == bytes(4) and 0 < header[24] < 30
    what = model["file"] + ", built by {}.{}.{},".format(*header[24:27]) * known
    network = Network(has_plugins=True, has_profile=True, layer_names=model["nodes"])
    network.save(folder)
    device = cuda.open_device()
    try:
        context = LoadedEngine(job, folder, device).context()
    except RuntimeError as error:
        raise UnavailableError(
            f"{what} does not suit TensorRT {trt.__version__} on {host_in_words()}: {error}"
        ) from None
    bindings = context.bindings
    if set(bindings.inputs) - set(model["inputs"]) or set(model["outputs"]) - set(bindings.outputs):
        ports = f"{', '.join(bindings.inputs)} and gives {', '.join(bindings.outputs)}"
        raise UnavailableError(f"{what} is not of this model: it takes {ports}")
    for name, buffer in {**bindings.inputs, **bindings.outputs}.items():
        if buffer.dtype == "INT8" and {**model["inputs"], **model["outputs"]}.get(name, "int8") != "int8":
            raise UnavailableError(f"{what} has {name} in INT8, whose scale only your program knows")
    with device.current():
        profiles = list(filter(None, bindings.profiles(context.native.engine)))
        try:
            for feed in (
                feed for each in job.all_profiles for feed in feeds.spanning(replace(job, profile=each))
            ):
                bindings.bind(context.native, feed)
        except ValueError as error:
            raise UnavailableError(
                f"{what} does not take these `shapes` or this `profile`: {error}"
            ) from None
    network._replace(has_profile=bool(profiles)).save(folder)
    (folder / TRTEXEC).write_text(f"trtexec --loadEngine={PLAN}\n")
    options = {"prebuilt": what.rstrip(","), "profiles": str(profiles or "none")}
    return {"engine_bytes": (folder / PLAN).stat().st_size, "options": options}
