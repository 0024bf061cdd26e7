"""Data that is given as one file for each tensor, as trtexec takes it."""

import re
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from trtmatrix.config import values
from trtmatrix.config.paths import File
from trtmatrix.config.section import Section

Dtype = Literal["float64", "float32", "float16", "int64", "int32", "int16", "int8", "uint8", "bool"]
TRTEXEC_TYPES = {"fp32": "float32", "fp16": "float16"}
_Dtype = Annotated[
    Dtype, values.any_case(Dtype), values.typed(lambda text: TRTEXEC_TYPES.get(text.lower(), text))
]
AxisSize = Annotated[
    NonNegativeInt | None, values.typed(lambda text: None if text.lower() == "any" else text)
]


class TensorFile(Section):
    path: File
    dtype: _Dtype | None = None
    """What a raw file holds. Default: the model's type."""
    shape: values.Axes[AxisSize] | None = None
    """Of a raw file. Default: from `shapes`, the model and the file's size."""


def _as_for_trtexec(text: str) -> dict[str, str]:
    files = {}
    for part in text.removeprefix("--loadInputs=").split(","):
        if not (found := re.fullmatch(r"\s*(?:'(.+)'|([^']+)):\s*(.+?)\s*", part)):
            raise ValueError(f"`{part}` is not NAME:FILE. Write it like `ids:ids.bin,'mask:0':mask.bin`.")
        if (name := found[1] or found[2]) in files:
            raise ValueError(f"`{name}` is given twice.")
        files[name] = found[3]
    return files


_TensorFile = Annotated[TensorFile, values.typed(lambda path: {"path": path}), values.OrText]


class TensorFiles(Section):
    files: Annotated[
        dict[str, _TensorFile], Field(min_length=1), values.typed(_as_for_trtexec), values.OrText
    ]
    """By tensor name, or as the text of trtexec's --loadInputs."""
