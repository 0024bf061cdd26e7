"""How coarsely each precision computes, and how much room it gets above the measured rounding noise."""

import math
from dataclasses import dataclass, replace

from trtmatrix.core.cells import Precision
from trtmatrix.core.traits import Bits


@dataclass(frozen=True)
class Level:
    name: str
    bits: Bits
    margin: float
    """A runtime may be this many times as far from the reference as the rounding probes are."""
    floor: float
    """A relative error that is never a fault."""
    assumed: float
    """The limit for a model that cannot be probed."""
    smallest: float = 1e-37
    """An absolute error that is never a fault, since the type cannot resolve less."""
    sigmoid: float = 2.4e-7
    """The absolute error of this precision's sigmoid kernels."""
    arithmetic: Level | None = None
    """For a quantized level: how the cell computes between its quantizers."""

    @property
    def quantized(self) -> bool:
        return self.arithmetic is not None

    @property
    def between_steps(self) -> Level:
        """How the cell computes, apart from any quantizers."""
        return self.arithmetic or self

    @property
    def strict(self) -> Level:
        """Lets only those steps flip that the cell's arithmetic can reach."""
        if self.arithmetic is None:
            return self
        return replace(self.arithmetic, name=self.name, margin=self.margin, arithmetic=self.arithmetic)

    def weigh(self, scale: float) -> float:
        """Brings a probe's error to this level's. Half the rounding flips half the steps, not half a step."""
        return min(math.sqrt(scale), 1) if self.quantized else scale


# FP32 gets fewer than its 24 bits: kernels approximate functions, and long sums lose several bits more.
# Tensor cores cut sums off rather than round them, and FP16 kernels may add in FP16: hence the margins.
FP32 = Level("FP32", Bits(21, 17), margin=8, floor=2e-5, assumed=2e-4)
TF32 = Level("TF32", Bits(21, 11), margin=8, floor=2e-5, assumed=1e-2)
FP16 = Level("FP16", Bits(11, 11), margin=8, floor=2e-3, assumed=2e-2, smallest=6e-8, sigmoid=1e-5)
BF16 = Level("BF16", Bits(8, 8), margin=5, floor=1.6e-2, assumed=0.1, sigmoid=1e-5)
# Without the room for tensor cores. It judges a CPU's release only where its baseline does far better.
CPU_FP32 = replace(FP32, bits=Bits(21, 20))

# No sensitivity excuses an output that has lost most of its likeness to the reference.
MOST_REL_L2 = 0.5

_COARSEST_FIRST = {"bf16": BF16, "fp16": FP16, "tf32": TF32, "fp32": FP32}


def level_of(precision: Precision, types_in_graph: set[str], on_gpu: bool = True) -> Level:
    has_quantizers = "int8" in types_in_graph
    # Between quantizers, a GPU's runtime takes TF32 or FP16 as it likes.
    asked = _COARSEST_FIRST.get(precision, FP32 if has_quantizers and not on_gpu else FP16)
    coarsest = next(
        level for name, level in _COARSEST_FIRST.items() if level is asked or name in types_in_graph
    )
    # The probes round a graph's own FP16 and BF16 tensors as they are typed. The others keep their bits.
    level = coarsest if coarsest is asked else replace(coarsest, bits=asked.bits)
    if precision in _COARSEST_FIRST and not has_quantizers:
        return level
    # Integer kernels round biases and approximate functions, which flips steps as FP16 would.
    bits = level.bits._replace(quantizer_input=FP16.bits.plain)
    floor = max(level.floor, FP16.floor)
    return replace(FP16, name="quantized", bits=bits, margin=4, floor=floor, assumed=0.2, arithmetic=level)
