"""Lines up two engines' layers. Releases name layers differently, so they meet at the graph's nodes."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from trtmatrix.core.results import Layer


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
    # Exact pairs go first: a folded constant can appear in many layers, and would tie them all together.
    matches, rest = _pair(Match(list(old), list(new)), lambda layer: frozenset(layer.nodes) or None)
    alone = Match()
    for match in _overlapping(rest):
        if match.old and match.new:
            matches.append(match)
        else:
            alone.old += match.old
            alone.new += match.new
    for key in (lambda layer: (layer.name, form_of(layer)), form_of):
        paired, alone = _pair(alone, key)
        matches += paired
    matches += [Match(old=[layer]) for layer in alone.old] + [Match(new=[layer]) for layer in alone.new]
    position = {id(layer): index for index, layer in enumerate([*new, *old])}
    return sorted(matches, key=lambda match: position[id((match.new or match.old)[0])])


def form_of(layer: Layer) -> Hashable:
    return layer.type, tuple(tuple(tensor.shape) for tensor in layer.outputs)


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


def _overlapping(layers: Match) -> list[Match]:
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
        for node in layer.nodes:
            parents[root(first_with.setdefault(node, index))] = root(index)
    sets: dict[int, Match] = defaultdict(Match)
    for index, layer in enumerate(both):
        match = sets[root(index)]
        (match.old if index < len(layers.old) else match.new).append(layer)
    return list(sets.values())
