"""The right answer for one batch, and how far rounding alone moves it."""

from dataclasses import dataclass, field

from trtmatrix.config.settings import Tolerance
from trtmatrix.core.threads import once
from trtmatrix.core.traits import OutputTraits
from trtmatrix.judge.difference import Difference, difference
from trtmatrix.judge.levels import FP32, MOST_REL_L2, Level
from trtmatrix.worker.tensors import Tensors

# A largest error scatters more than an average does.
_PEAK_MARGIN = 1.5
# No limit is closer to the noise than this, however far the output has strayed.
_LEAST_MARGIN = 3
COARSEST_COUNTED = 2.0**-3
"""A run of a smaller scale shows only that there is a tie nearby, not how many may flip."""
_AS_COARSE_AS_INT8 = 2.0**-5


@dataclass(frozen=True)
class RoundedRun:
    """The reference's outputs with rounding added. `scale` brings its error to the precision's own."""

    outputs: Tensors
    scale: float = 1


@dataclass(frozen=True)
class Limits:
    rel_l2: float
    max_abs: float
    noise_rel_l2: float = 0
    mean_rel: float = 1
    """Not a limit: above this, a batch is looked at element by element."""
    negligible: float = 0
    """Up to this absolute error, the relative limits do not apply."""

    def exceeded_by(self, error: Difference) -> bool:
        return error.max_abs > self.negligible and (
            error.rel_l2 > self.rel_l2 or error.max_abs > self.max_abs
        )


@dataclass(frozen=True)
class Evidence:
    level: Level
    truth: Tensors
    unrounded: Tensors = field(default_factory=dict)
    """What `rounded` is measured from. It differs from `truth` when that comes from elsewhere."""
    rounded: tuple[RoundedRun, ...] = ()
    traits: dict[str, OutputTraits] = field(default_factory=dict)
    tolerances: dict[str, Tolerance] = field(default_factory=dict)
    batch_size: int | None = None
    rolled: Tensors = field(default_factory=dict)
    """`unrounded` again, with the picks of every choice in another order."""
    has_quantizers: bool = False
    """Whether the probes' graph has. Without any, a quantized cell's runtime has placed its own."""

    def traits_of(self, name: str) -> OutputTraits:
        return self.traits.get(name) or OutputTraits()

    def level_of(self, name: str) -> Level:
        """Quantizers loosen only what lies behind them."""
        spared = self.has_quantizers and name in self.traits and not self.traits[name].quantized
        return self.level.between_steps if spared else self.level

    def self_calibrated(self, name: str) -> bool:
        return self.level_of(name).quantized and not self.has_quantizers

    def coarsest_counted(self, name: str) -> float:
        """A runtime that calibrates by itself has other steps than any probe, so 7 bits count too."""
        return _AS_COARSE_AS_INT8 if self.self_calibrated(name) else COARSEST_COUNTED

    def comparable(self, name: str) -> list[RoundedRun]:
        """The runs in which rounding left this tensor's shape alone."""
        if name not in self.unrounded:
            return []
        return [run for run in self.rounded if run.outputs[name].shape == self.unrounded[name].shape]

    @property
    @once
    def noise(self) -> dict[str, list[tuple[Difference, float]]]:
        return {
            name: [(difference(run.outputs[name], array), run.scale) for run in self.comparable(name)]
            for name, array in self.unrounded.items()
        }

    def moved(self, name: str) -> float:
        """The relative L2 by which rounding was seen to move a tensor. Nothing is scaled up."""
        weigh, noise = self.level_of(name).weigh, self.noise.get(name, [])
        sizes = (moved.rel_l2 * min(weigh(scale), 1) for moved, scale in noise if moved.squared_truth)
        return max(sizes, default=0)

    def limits(self, name: str, largest_truth: float) -> Limits:
        given = self.tolerances.get(name)
        if given and (given.rel_l2 is not None or given.max_abs is not None):
            unlimited = float("inf")
            return Limits(*(unlimited if limit is None else limit for limit in (given.rel_l2, given.max_abs)))
        level = self.level_of(name)
        noise = [(moved, level.weigh(scale)) for moved, scale in self.noise.get(name, [])]
        floor = level.floor if noise else level.assumed
        rel_l2 = max((moved.rel_l2 * scale for moved, scale in noise), default=0)
        max_abs = max((moved.max_abs * scale for moved, scale in noise), default=0)
        mean_rel = max((moved.mean_rel * scale for moved, scale in noise), default=0)
        peak = _PEAK_MARGIN * max(level.margin * max_abs, floor * largest_truth)
        sigmoid = FP32.sigmoid if self.traits_of(name).saturating else 0
        return Limits(
            rel_l2=max(min(max(level.margin * rel_l2, floor), MOST_REL_L2), _LEAST_MARGIN * self.moved(name)),
            max_abs=peak,
            noise_rel_l2=rel_l2,
            mean_rel=max(2 * mean_rel, floor),
            # A truth of all zeros has no relative error, only what cancellation leaves.
            negligible=max(level.smallest, sigmoid, 0 if largest_truth else peak),
        )
