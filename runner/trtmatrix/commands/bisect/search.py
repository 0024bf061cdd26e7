"""Bisection that steps around what cannot be judged."""

from collections.abc import Callable
from typing import Literal

State = Literal["good", "bad", "unknown"]


def narrow(count: int, judge: Callable[[int], State]) -> tuple[int, int]:
    """The last good and the first bad of `count` items, whose first is good and whose last is bad.

    Whatever lies between the two could not be judged.
    """
    good, bad = 0, count - 1
    untried = list(range(1, bad))
    while untried:
        index = untried.pop(len(untried) // 2)
        state = judge(index)
        good, bad = index if state == "good" else good, index if state == "bad" else bad
        untried = [other for other in untried if good < other < bad]
    return good, bad
