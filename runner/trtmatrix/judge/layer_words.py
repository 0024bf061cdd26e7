"""What a layer is, whatever words its release has for it."""

import math
import re
from collections.abc import Sequence

from trtmatrix.core.results import Layer, Tensor

_REFORMAT = re.compile(
    r"(__myl_)?(Reformat\w*|Reorder\w*|Memcpy\w*|NoOp|Shuffle|Transpose|Cast|Conc|Move|Resh|Tran)+(_myl\w+)?"
)
_SUBGRAPHS = ("Myelin", "DLA", "TensorRT engine")
_TYPES = {"convolution": r"Cask(Gemm)?Convolution|correlation", "pooling": r"CaskPooling|(max|avg)pool"}
# Element types and filler. What remains is the layout: "row major linear", or nothing if it is not told.
_NO_LAYOUT = re.compile(r"^\(\w+\)|\b(format|b?float\d*|half|[bf][fp]\d+|u?int\d+|bool|n/a)\b")


def is_reformat(layer: Layer) -> bool:
    """TensorRT's generated kernels all have one type, and are named after their operations."""
    return bool(_REFORMAT.fullmatch(layer.name if layer.type == "kgen" else layer.type))


def is_subgraph(layer: Layer) -> bool:
    """Many kernels, which the runtime shows as one layer."""
    return layer.type in _SUBGRAPHS


def type_of(layer: Layer) -> str:
    if is_reformat(layer):
        return "reformat"
    return next((name for name, words in _TYPES.items() if re.fullmatch(words, layer.type)), layer.type)


def size_of(tensor: Tensor) -> int:
    """Releases show the same memory in different shapes."""
    return math.prod(tensor.shape)


def same_tensors(old: Sequence[Tensor], new: Sequence[Tensor]) -> bool:
    """As far as both releases tell, and in any order."""

    def told(tensors: Sequence[Tensor]) -> list[tuple[int, str, list[str]]]:
        return sorted((size_of(t), t.dtype, _NO_LAYOUT.sub("", t.format.lower()).split()) for t in tensors)

    return len(old) == len(new) and all(
        one[0] == other[0]
        and (one[1] == other[1] or not (one[1] and other[1]))
        and all(a == b for a, b in zip(one[2], other[2], strict=False))
        for one, other in zip(told(old), told(new), strict=True)
    )
