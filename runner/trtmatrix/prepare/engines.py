"""The user's own engine and calibration cache, checked before anything is built."""

import json
import re
import shutil
from contextlib import suppress
from pathlib import Path

from trtmatrix.core.errors import InputError
from trtmatrix.graph.staged import StagedModel
from trtmatrix.store.cache import Cache, content_digest
from trtmatrix.store.user_files import check_file, watch

_LONGEST_HEADER = 1 << 24


def stage_engine(path: Path, cache: Cache) -> tuple[Path, int | None]:
    """The bare plan, and the DLA core that its header names. Ultralytics puts a length and JSON first."""
    check_file(path, at_least=64)
    check_unchanged, start, core = watch([path]), 0, None
    with path.open("rb") as file:
        if (length := int.from_bytes(file.read(4), "little")) < _LONGEST_HEADER:
            with suppress(ValueError, AttributeError):
                dla = str(json.loads(file.read(length)).get("dla"))
                start, core = 4 + length, int(dla) if dla.isdigit() else None
        file.seek(start)
        if not file.read(4).endswith(b"trt"):
            raise InputError(f"{path} is no TensorRT engine. Give the file that was serialised.")

        def copy(folder: Path) -> None:
            file.seek(start)
            with (folder / "engine.plan").open("wb") as plan:
                shutil.copyfileobj(file, plan)
            check_unchanged()

        return cache.entry("given", content_digest(path), copy) / "engine.plan", core


def check_calibration_cache(path: Path, model: StagedModel) -> None:
    """TensorRT would skip what it cannot use, and say little."""
    check_file(path)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        if not re.fullmatch(r"\s*TRT-\d+-\w+\s*", file.readline(100)):
            raise InputError(
                f"{path} is no calibration cache: those start like TRT-8601-EntropyCalibration2."
            )
        named = {line.rpartition(":")[0] for line in file}
    floats = [spec.name for spec in (*model.inputs, *model.outputs) if spec.dtype.startswith("float")]
    if floats and named.isdisjoint(floats):
        raise InputError(f"{path} is another model's: it has no scale for '{floats[0]}'.")
