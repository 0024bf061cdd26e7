"""What is known about one cell's fault."""

from dataclasses import dataclass, field

from trtmatrix.checks.cuts.cutter import Cut, GraphCutter
from trtmatrix.core.results import Explanation
from trtmatrix.graph.index import Steps
from trtmatrix.runtime.ready import ReadyCell


@dataclass(frozen=True)
class Isolated:
    """A cut-out that shows a fault, and the means to cut it again."""

    cutter: GraphCutter
    steps: Steps
    cut: Cut


@dataclass(frozen=True)
class SlowCut(Isolated):
    baseline: ReadyCell
    ratio: float


@dataclass
class Leads:
    """Filled in step by step, so that it can be told whenever the time runs out."""

    explanations: list[Explanation] = field(default_factory=list)
    nodes: list[str] = field(default_factory=list)
    """Those behind a wrong result or a failure."""
    failing: Isolated | None = None
    slow: SlowCut | None = None
    tensor: str | None = None
    """As one more output, it has cured the whole model on one sample."""
    keep_fp32: tuple[str, ...] = ()
    """With these nodes in FP32, the whole model was right."""
    any_model: bool = False
    """An unrelated model fails in the same way."""
    beyond_settings: str | None = None
    """Why the fault is not the runtime's."""
