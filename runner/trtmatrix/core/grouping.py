from collections import defaultdict
from collections.abc import Callable, Iterable


def grouped[V, K](items: Iterable[V], key: Callable[[V], K]) -> dict[K, list[V]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
