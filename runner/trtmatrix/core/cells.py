"""A cell is one model in one environment, at one precision and shape."""

from typing import Literal, NamedTuple

Precision = Literal["fp32", "tf32", "fp16", "bf16", "int8", "fp8"]
Method = Literal["flags", "graph"]
DEFAULT_SHAPE = "default"


class CellId(NamedTuple):
    model: str
    environment: str
    precision: Precision
    shape: str

    def __str__(self) -> str:
        return "/".join(self)
