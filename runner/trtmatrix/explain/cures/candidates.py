"""The changes of settings that a fault suggests, cheapest first."""

from collections.abc import Callable, Iterator, Sequence
from itertools import batched
from typing import Any, NamedTuple

from trtmatrix.checks.cuts.shrink import halve, thin_out
from trtmatrix.config.releases import numbers
from trtmatrix.core.results import WRONG, Cell, FindingKind
from trtmatrix.explain.cures.matrix import Change, ailments_of
from trtmatrix.explain.fp32_nodes import takes_keep_fp32
from trtmatrix.explain.leads import Leads
from trtmatrix.graph.index import GraphIndex
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.worker.build_options import too_new
from trtmatrix.worker.optimizers import optimizers_of
from trtmatrix.worker.precisions import NEWEST, Version

Helps = Callable[[Change], bool]
_Kinds = frozenset[FindingKind]

_WRONG, _VARYING, _SLOW = _Kinds(WRONG), _Kinds({"nondeterministic"}), _Kinds({"slower"})
_BROKEN = _WRONG | _VARYING | _Kinds({"failed", "batch-dependent"})
_AT_ONCE = 8
_LIBRARIES = ("cublas", "cublas_lt", "cudnn")


class _Remedy(NamedTuple):
    option: str
    value: Any
    kinds: _Kinds = _BROKEN | _SLOW
    releases: tuple[Version, Version] | None = None
    """From the first to before the second. In the others, the value is the default or has no effect."""
    operator: str = ""
    """It bears only on a model that has this."""


_OF_THE_BUILDER = (
    _Remedy("calibrator", "minmax", _WRONG),
    _Remedy("optimization_level", 4, _SLOW),
    _Remedy("optimization_level", 5, _SLOW),
    _Remedy("max_aux_streams", 0),
    _Remedy("optimization_level", 2),
    _Remedy("tactic_sources", ["-jit_convolutions"], operator="Conv"),
    _Remedy("tactic_sources", ["-edge_mask_convolutions"], operator="Conv"),
    _Remedy("tactic_sources", [f"-{name}" for name in _LIBRARIES], releases=((8, 0), (8, 6))),
    _Remedy("tactic_sources", [f"+{name}" for name in _LIBRARIES], releases=((10, 0), (11, 0))),
    _Remedy("preview_features", ["+faster_dynamic_shapes"], releases=((8, 5), (8, 6))),
    _Remedy("preview_features", ["-disable_external_tactic_sources"], releases=((8, 6), (10, 0))),
    _Remedy("preview_features", ["-faster_dynamic_shapes"], releases=((8, 6), (10, 0))),
    _Remedy("tiling_level", "moderate", _SLOW),
    _Remedy("optimization_level", 5, _BROKEN),
    _Remedy("no_tf32", True, _WRONG),
    _Remedy("optimization_level", 0, _BROKEN),
)


class Candidates:
    """`known` has cured the same model in other cells. Some may be options that this cell cannot take."""

    def __init__(self, cell: ReadyCell, record: Cell, leads: Leads, known: Sequence[Change]) -> None:
        self._cell, self._record, self._leads, self._known = cell, record, leads, known
        # A slowdown is left for later, since a cure of the results may change it.
        kinds = _BROKEN & ailments_of(record) or _SLOW & ailments_of(record)
        self.kinds = _Kinds() if cell.plan.prebuilt else kinds

    def cheapest_first(self, helps: Helps | None) -> Iterator[Change]:
        """`helps` is a quick trial, with which lists are made short. Without one, they are not tried."""
        cell, leads, backend = self._cell, self._leads, self._cell.plan.environment.backend
        if leads.keep_fp32:
            yield {"keep_fp32": list(leads.keep_fp32)}
        yield from self._known
        if self.kinds & _VARYING:
            yield self._building("deterministic", True)
        optimizers, unoptimised = optimizers_of(backend), self._building("graph_optimization", "none")
        # What is wrong without any optimiser is no optimiser's doing, and no fusion's.
        if self.kinds == _SLOW or leads.tensor or not (optimizers and helps) or helps(unoptimised):
            yield from self._fewest("disabled_optimizers", optimizers, helps)
            yield from self._outputs(helps)
            if helps and backend == "onnxruntime":
                yield from (self._building("graph_optimization", level) for level in ("extended", "basic"))
        yield unoptimised
        slow = [
            name for finding in self._record.findings if finding.kind == "slower" for name in finding.nodes
        ]
        # For wrong results, such a list has been searched for already.
        if not self.kinds & _WRONG and (nodes := leads.nodes or slow) and takes_keep_fp32(cell):
            yield {"keep_fp32": nodes}
        yield from self._of_the_builder()
        if cell.id.precision not in ("fp32", "tf32"):
            yield from (
                {"method": each} for each in cell.environment.description.precisions[cell.id.precision]
            )

    def _outputs(self, helps: Helps | None) -> Iterator[Change]:
        if self._leads.tensor:
            yield self._building("extra_outputs", [self._leads.tensor])
        elif part := self._leads.slow if self.kinds == _SLOW else self._leads.failing:
            yield from self._fewest("extra_outputs", part.cutter.inner_tensors(part.steps), helps)

    def _fewest(self, option: str, items: Sequence[str], helps: Helps | None) -> Iterator[Change]:
        def holds(some: Sequence[str]) -> bool:
            return bool(helps and helps(self._building(option, list(some))))

        if not (items and helps):
            return
        # Turning all off can cost more time than the one that is at fault does.
        groups = batched(items, _AT_ONCE, strict=False) if self.kinds == _SLOW else ()
        found = next(filter(holds, [tuple(items), *groups]), None)
        yield self._building(option, list(thin_out(halve(found, holds), holds) if found else items))

    def _of_the_builder(self) -> Iterator[Change]:
        cell, described = self._cell, self._cell.environment.description
        if not cell.graph or described.builds == "none":
            return
        version = described.versions.get("tensorrt", described.versions["runtime"])
        release = NEWEST if cell.plan.environment.backend == "tensorrt-rtx" else numbers(version)
        operators = " ".join({node.op_type for node in GraphIndex(cell.graph.path).nodes})
        for option, value, kinds, releases, operator in _OF_THE_BUILDER:
            exists = not too_new({option: value}, release) and (
                not releases or releases[0] <= release < releases[1]
            )
            needless = operator not in operators or (option, cell.id.precision) == ("no_tf32", "fp32")
            if self.kinds & kinds and exists and not needless:
                yield self._building(option, value)

    def _building(self, option: str, value: Any) -> Change:
        """A list keeps what the user has in it."""
        if isinstance(value, list):
            named = {item.lstrip("+-") for item in value}
            given = getattr(self._cell.plan.environment.build, option)
            value = [item for item in given if item.lstrip("+-") not in named] + value
        return {"build": {option: value}}
