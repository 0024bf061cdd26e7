"""Lines up two engines' layers. Releases name layers differently, so they meet at the graph's nodes."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from trtmatrix.core.results import Layer
from trtmatrix.judge.layer_words import is_reformat, is_subgraph, size_of, type_of

Work = dict[int, frozenset[str]]
"""The nodes that each layer computes, by its `id`."""


@dataclass(eq=False)
class Match:
    """Layers that do the same work. One side is empty where the other engine has nothing like them."""

    old: list[Layer] = field(default_factory=list)
    new: list[Layer] = field(default_factory=list)

    @property
    def one_to_one(self) -> bool:
        return len(self.old) == len(self.new) == 1

    @property
    def old_ms(self) -> float:
        return total_ms(self.old)

    @property
    def new_ms(self) -> float:
        return total_ms(self.new)


def total_ms(layers: Sequence[Layer]) -> float:
    return sum(layer.ms or 0 for layer in layers)


def align(old: Sequence[Layer], new: Sequence[Layer]) -> list[Match]:
    """Every layer is in exactly one match. They come in the order in which the new engine runs them."""
    work = _work(old) | _work(new)
    matches = _by_nodes(Match(list(old), list(new)), work)
    alone = Match()
    for gap in _gaps(old, new, matches):
        paired, rest = _by_place(gap, work)
        matches += paired
        alone.old += rest.old
        alone.new += rest.new
    paired, alone = _pair_by(alone, lambda layer: (layer.name, form_of(layer)), form_of)
    for side, layers in (("old", old), ("new", new)):
        _complete(matches, alone, side, layers, work)
    matches += paired
    matches += [Match(old=[layer]) for layer in alone.old] + [Match(new=[layer]) for layer in alone.new]
    position = {id(layer): index for index, layer in enumerate([*new, *old])}
    return sorted(matches, key=lambda match: position[id((match.new or match.old)[0])])


def form_of(layer: Layer) -> Hashable:
    return layer.type, tuple(tuple(tensor.shape) for tensor in layer.outputs)


def _work(layers: Sequence[Layer]) -> Work:
    """A reformat inherits the nodes of the layer that it serves, and a subgraph names only its ends."""
    computed = {node for layer in layers if not is_reformat(layer) for node in layer.nodes}
    return {
        id(layer): frozenset(() if is_subgraph(layer) else layer.nodes).difference(
            computed if is_reformat(layer) else ()
        )
        for layer in layers
    }


def _by_nodes(layers: Match, work: Work) -> list[Match]:
    # Exact pairs go first: a folded constant can appear in many layers, and would tie them all together.
    before, after = (Counter(work[id(layer)] for layer in side) for side in (layers.old, layers.new))
    exact = {nodes for nodes in before if nodes and before[nodes] == after[nodes]}
    pairs, rest = _pair(layers, lambda layer: work[id(layer)] if work[id(layer)] in exact else None)
    return pairs + [match for match in _overlapping(rest, work) if match.old and match.new]


def _gaps(old: Sequence[Layer], new: Sequence[Layer], matches: Sequence[Match]) -> list[Match]:
    """The layers outside `matches`, by the match that they follow."""
    match_of = {id(layer): match for match in matches for layer in (*match.old, *match.new)}
    gaps: dict[Match | None, Match] = defaultdict(Match)
    for side, layers in (("old", old), ("new", new)):
        last = None
        for layer in layers:
            last = match_of.get(id(layer), last)
            if id(layer) not in match_of:
                getattr(gaps[last], side).append(layer)
    return list(gaps.values())


def _by_place(gap: Match, work: Work) -> tuple[list[Match], Match]:
    """In one place, a layer that names no nodes does the work of whatever the other engine has there."""
    if gap.old and gap.new and any(map(is_subgraph, gap.old)) != any(map(is_subgraph, gap.new)):
        return [gap], Match()
    pairs, rest = _pair_by(gap, form_of, _likeness, lambda layer: is_reformat(layer) or None)
    unnamed = any(not (work[id(layer)] or is_reformat(layer)) for layer in (*rest.old, *rest.new))
    if unnamed and not any(all(map(is_reformat, side)) for side in (rest.old, rest.new)):
        return [*pairs, rest], Match()
    return pairs, rest


def _complete(matches: Sequence[Match], alone: Match, side: str, layers: Sequence[Layer], work: Work) -> None:
    """A layer that names no nodes joins the match beside it, if that is short of layers on its side."""
    match_of = {id(layer): match for match in matches for layer in getattr(match, side)}
    for place, layer in enumerate(layers):
        if work[id(layer)] or is_reformat(layer) or not any(layer is each for each in getattr(alone, side)):
            continue
        for match in filter(None, (match_of.get(id(near)) for near in layers[max(place - 1, 0) : place + 2])):
            if 2 * len(getattr(match, side)) < len(match.old) + len(match.new):
                getattr(match, side).append(layer)
                setattr(alone, side, [each for each in getattr(alone, side) if each is not layer])
                break


def _likeness(layer: Layer) -> Hashable:
    return type_of(layer), *map(size_of, layer.outputs)


def _pair_by(layers: Match, *keys: Callable[[Layer], Hashable]) -> tuple[list[Match], Match]:
    """Each key gets what those before it left over."""
    pairs = []
    for key in keys:
        found, layers = _pair(layers, key)
        pairs += found
    return pairs, layers


def _pair(layers: Match, key: Callable[[Layer], Hashable]) -> tuple[list[Match], Match]:
    """Pairs, in order, of layers with the same key, and the layers left over."""
    waiting: dict[Hashable, deque[Layer]] = defaultdict(deque)
    for layer in layers.old:
        waiting[key(layer)].append(layer)
    pairs, rest = [], Match()
    for layer in layers.new:
        if (wanted := key(layer)) is not None and waiting[wanted]:
            pairs.append(Match([waiting[wanted].popleft()], [layer]))
        else:
            rest.new.append(layer)
    taken = {id(pair.old[0]) for pair in pairs}
    rest.old = [layer for layer in layers.old if id(layer) not in taken]
    return pairs, rest


def _overlapping(layers: Match, work: Work) -> list[Match]:
    """The connected sets of layers that share nodes."""
    both = [*layers.old, *layers.new]
    parents = list(range(len(both)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    first_with: dict[str, int] = {}
    for index, layer in enumerate(both):
        for node in work[id(layer)]:
            parents[root(first_with.setdefault(node, index))] = root(index)
    sets: dict[int, Match] = defaultdict(Match)
    for index, layer in enumerate(both):
        match = sets[root(index)]
        (match.old if index < len(layers.old) else match.new).append(layer)
    return list(sets.values())
