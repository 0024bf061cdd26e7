"""How a graph's outputs may differ and still be right. `graph/` finds it out, and `judge/` allows for it."""

from typing import NamedTuple

from pydantic import BaseModel

SCORES_PREFIX = "trtmatrix/scores/"
"""Before the name of a tensor that a probe exposes because it decides an output."""


class Bits(NamedTuple):
    """The significant bits that each kind of tensor keeps. FP32 has 24."""

    plain: int
    matrix_operand: int
    float16: int = 11
    bfloat16: int = 8
    quantizer_input: int = 24


class OutputTraits(BaseModel):
    scores: str | None = None
    """For indices from ArgMax, ArgMin or TopK: the tensor that they point into, along `axis`."""
    axis: int = 0
    indices: str | None = None
    lookup: list[tuple[str, str]] = []
    """For ids that are made from those `indices`: each operator on the way, and its other operand."""
    sides: list[str] = []
    """For the result of a comparison: the two tensors that are compared."""
    selected: bool = False
    """Its rows were picked by value, so rounding may reorder, add or drop some."""
    ranked: bool = False
    """Only TopK picked them, so there are always as many."""
    in_order: bool = False
    """Any rows that are picked keep the order that they had."""
    ranks: str | None = None
    """The scores that one TopK sorted them by."""
    quantized: bool = False
    """A quantizer lies upstream."""
    stepwise: bool = False
    """A comparison or rounding of data lies upstream, so the smallest error can make a large step."""
    saturating: bool = False
    """It ends in a sigmoid, whose kernels promise an absolute error and not a relative one."""
    squashed: bool = False
    """It ends in a sigmoid, softmax or tanh, which gives only 0, 1 or -1 for large values."""
    gated: bool = False
    """It ends in a product of two computed tensors, so one rounded value may scale many."""
    random: bool = False
    """A random operator lies upstream."""
    sampled: bool = False
    """One of those draws choices, which may repeat by chance."""
    structural: bool = False
    """It follows from shapes and constants alone."""
    whole: bool = False
    """It holds labels or counts, whatever its type."""

    @property
    def deciders(self) -> list[str]:
        """The tensors that show how near each of its values is to a tie."""
        names = (self.scores, self.indices, self.ranks, *(operand for _, operand in self.lookup))
        return [*filter(None, names), *self.sides]


class Traits(BaseModel):
    outputs: dict[str, OutputTraits] = {}
    types: set[str] = set()
    """The reduced precisions that the graph computes in as given: fp16, bf16, int8."""
    narrow: bool = False
    """Whether any tensor is FP16 or BF16, be it only a stored weight."""
    integer_products: bool = False
