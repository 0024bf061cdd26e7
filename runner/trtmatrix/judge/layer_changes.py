"""Names what changed between two engines, folds repeated blocks together, and tells changes from noise."""

import math
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import median

from trtmatrix.core.results import Layer
from trtmatrix.judge.layer_words import is_reformat, is_subgraph
from trtmatrix.judge.layers import Match, align, form_of, total_ms

SLOWER, LOST_FUSION = "slower", "lost fusion"
# How much slower a layer must be before it counts: more, the more its neighbours' times scatter.
_LEAST_FACTOR, _MOST_FACTOR, _DEVIATIONS = 1.15, 2.0, 4
_LEAST_SHARE = 0.01
SLIGHT = 0.1
"""A share of a slowdown below which a change is not named as its cause."""
_FEWEST_WITNESSES = 5


@dataclass
class Change:
    kind: str
    detail: str
    places: list[Match] = field(default_factory=list)
    nodes: list[str] = field(default_factory=list)
    """Those that the change is about. In a lost fusion, the ones that fell out of it."""
    lost_ms: float = 0
    """Without the drift between the two profiles."""

    @property
    def old_ms(self) -> float:
        return sum(place.old_ms for place in self.places)

    @property
    def new_ms(self) -> float:
        return sum(place.new_ms for place in self.places)


def changes_between(old: Sequence[Layer], new: Sequence[Layer], ratio: float | None) -> list[Change]:
    """Most time lost first. `ratio` is from the timed rounds; without one, no layer is called slower."""
    matches = align(old, new)
    drift, factor = _noise(matches, ratio)
    folded: dict[Hashable, Change] = {}
    for match in matches:
        slower = ratio is not None and 0 < match.old_ms * drift * factor < match.new_ms
        if not (named := _restructured(match) or ((SLOWER, "") if slower else None)):
            continue
        nodes = _nodes(match)
        block = frozenset(re.sub(r"\d+", "", node) for node in nodes)
        form = form_of((match.new or match.old)[0]) if len(match.old) < 2 > len(match.new) else None
        # A place that costs time is not averaged away among its harmless twins.
        costly = match.one_to_one and slower
        change = folded.setdefault((named, block, form, costly), Change(*named))
        change.places.append(match)
        change.nodes += nodes
        change.lost_ms += match.new_ms / drift - match.old_ms
    least = total_ms(old) * min(_LEAST_SHARE, SLIGHT * ((ratio or 1) - 1))
    kept = [change for change in folded.values() if change.kind != SLOWER or change.lost_ms >= least]
    return sorted(kept, key=lambda change: change.old_ms - change.new_ms)


def _restructured(match: Match) -> tuple[str, str] | None:
    old, new = match.old, match.new
    if not (old and new):
        layer = (old or new)[0]
        what = "reformat" if is_reformat(layer) else "layer"
        return (f"new {what}" if new else f"removed {what}"), ""
    counts = f"{len(old)} layer{'s' * (len(old) > 1)} became {len(new)}"
    if any(map(is_subgraph, old)) != any(map(is_subgraph, new)):
        return "regrouped", counts
    if len(old) != len(new):
        return (LOST_FUSION if len(new) > len(old) else "new fusion"), counts
    was, now = ("+".join(sorted({layer.precision for layer in side} - {""})) for side in (old, new))
    return ("changed type", f"{was} became {now}") if was and now and was != now else None


def _nodes(match: Match) -> list[str]:
    if any(map(is_subgraph, (*match.old, *match.new))):  # Any of its nodes could be the one.
        return []
    few, many = sorted((match.old, match.new), key=len)
    if len(few) < len(many):
        heirs = {id(max(many, key=partial(_likeness, layer))) for layer in few}
        many = [layer for layer in many if id(layer) not in heirs]
    return list(dict.fromkeys(node for layer in many for node in layer.nodes))


def _likeness(one: Layer, other: Layer) -> tuple[bool, bool, int]:
    shared = len({*one.nodes} & {*other.nodes})
    return shared > 0, form_of(one) == form_of(other), shared


def _noise(matches: Sequence[Match], ratio: float | None) -> tuple[float, float]:
    """The drift between the two profiles, and the factor beyond it that makes one layer slower.

    Profiles are taken at different moments, so one may be slower throughout. That counts as drift only as
    far as the typical layer shows it and the timed rounds do not: every layer may really be slower.
    """
    logs = [math.log(m.new_ms / m.old_ms) for m in matches if m.one_to_one and m.old_ms > 0 < m.new_ms]
    if not (logs and ratio):
        return 1, _LEAST_FACTOR
    typical = median(logs)
    whole = sum(match.new_ms for match in matches) / sum(match.old_ms for match in matches)
    drift = math.exp(median([0, typical, math.log(whole / ratio)]))
    scatter = median(abs(log - typical) for log in logs) if len(logs) >= _FEWEST_WITNESSES else 0
    return drift, min(max(math.exp(_DEVIATIONS * scatter), _LEAST_FACTOR), _MOST_FACTOR)
