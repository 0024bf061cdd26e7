"""Paths in matrix.yaml, made absolute. The disk is looked at only while a file is being loaded."""

import os
import re
import unicodedata
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import BeforeValidator, ValidationInfo

from trtmatrix.config import releases
from trtmatrix.config.document import Source
from trtmatrix.config.section import closest

_REFUSED_MODELS = {
    ".uff": "TensorRT 10 removed UFF. Give the frozen .pb or the SavedModel that this file came from.",
    ".caffemodel": "TensorRT 10 removed the Caffe parser. Convert the model to ONNX.",
}


def absolute(text: str, folder: Path) -> Path:
    """Keeps the last part's own name: a virtualenv's python and a cached model are symbolic links."""
    path = folder / os.path.expanduser(text)  # noqa: PTH111 - Path's raises on an unknown user.
    return Path(os.path.normpath(Path(os.path.realpath(path.parent)) / path.name))


def existing(text: str, folder: Path) -> Path:
    # Another system may have written the separators and the accents in its own way.
    slashed = text.replace("\\", "/")
    for spelling in (text, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))):
        if text and os.path.exists(path := absolute(spelling, folder)):  # noqa: PTH110 - never raises.
            if not os.access(path, os.R_OK):
                raise ValueError(f"{path} is not readable. Check its permissions.")
            return path
    if not text:
        raise ValueError("The path is empty.")
    path = absolute(slashed, folder)
    raise ValueError(f"{path} does not exist. {_nearby(path) or f'Paths are relative to {folder}.'}")


def model_path(text: str, folder: Path) -> str:
    if is_engine(text):
        raise ValueError(
            "Give the ONNX model that it came from here, and the engine in an environment's `files:`."
        )
    if reason := _REFUSED_MODELS.get(Path(text).suffix.lower()):
        raise ValueError(reason)
    if "://" not in text:
        return str(existing(text, folder))
    if not re.fullmatch(r"(?i)hf://[^/]+/.+", text):
        raise ValueError(f"`{text}` cannot be fetched. Write `hf://org/repo/file.onnx`, or download it.")
    return f"hf{text[2:]}"


def is_engine(path: str) -> bool:
    return Path(path).suffix.lower() in (".engine", ".plan", ".trt", ".rt")


def _graph_or_engine(text: str, folder: Path) -> str:
    return str(existing(text, folder)) if is_engine(text) else model_path(text, folder)


def program(text: str, folder: Path) -> str:
    """A bare name is left for PATH."""
    return str(absolute(text, folder)) if "/" in text else text


def _plugin(text: str, folder: Path) -> str:
    """What is not on the host is taken to be inside the environment."""
    path = absolute(text, folder)
    return str(existing(text, folder)) if text.startswith((".", "~")) or os.path.lexists(path) else text


def _volume(text: str, folder: Path) -> str:
    outside, _, inside = text.partition(":")
    if not outside or not inside.startswith("/"):
        raise ValueError(f"`{text}` is no volume. Write it like `/on/host:/in/container:ro`.")
    return f"{absolute(outside, folder)}:{inside}"


def is_tensorflow(model: str) -> bool:
    if model.startswith("hf://"):
        return False
    return Path(model).suffix.lower() in (".keras", ".h5", ".hdf5", ".pb") or Path(model).is_dir()


def _package(text: str, folder: Path) -> str:
    if "://" in text or text.startswith("-"):
        return text
    if text.endswith((".whl", ".tar.gz")) or text.startswith((".", "/", "~")):
        return str(existing(text, folder))
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise ValueError(f"`{text}` is no package. Write one per item, like `onnxruntime==1.21.1`.") from None
    if re.fullmatch(r"(nvidia-)?tensorrt", requirement.name.lower()):
        for clause in requirement.specifier:
            if clause.operator == "==" and releases.is_too_old(clause.version):
                raise ValueError(f"TensorRT {clause.version} is too old. {releases.TOO_OLD}")
    return text


def _nearby(path: Path) -> str | None:
    """Suggests a file whose path differs by letter case or a slip of the finger."""
    guess = Path(path.anchor)
    try:
        for part in path.parts[1:]:
            if not (guess / part).exists():
                if not (match := closest(part, (file.name for file in islice(guess.iterdir(), 2000)))):
                    return None
                part = match
            guess /= part
    except OSError:
        return None
    return f"Did you mean {guess}?" if guess != path else None


def _beside_the_file(locate: Callable[[str, Path], object]) -> BeforeValidator:
    def validate(value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, str) and isinstance(info.context, Source):
            return str(locate(value, info.context.folder))
        return value

    return BeforeValidator(validate)


File = Annotated[Path, _beside_the_file(existing)]
ModelPath = Annotated[str, _beside_the_file(model_path)]
GraphOrEngine = Annotated[str, _beside_the_file(_graph_or_engine)]
Program = Annotated[str, _beside_the_file(program)]
Plugin = Annotated[str, _beside_the_file(_plugin)]
Volume = Annotated[str, _beside_the_file(_volume)]
Package = Annotated[str, _beside_the_file(_package)]
