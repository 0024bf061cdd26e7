"""Optimisation profiles as plain numbers."""

from __future__ import annotations

from typing import Mapping, Sequence

Ranges = Mapping[str, Sequence[Sequence[int]]]
"""One profile: each input's smallest, usual and largest shape."""
Shapes = Mapping[str, Sequence[int]]


def holds(profile: Ranges, shapes: Shapes) -> bool:
    return all(
        len(shapes[name]) == len(low) and all(a <= b <= c for a, b, c in zip(low, shapes[name], high))
        for name, (low, _, high) in profile.items()
    )


def best_for(profiles: Sequence[Ranges], shapes: Shapes) -> int | None:
    """The first profile that is tuned for these shapes, or else the first that holds them."""

    def mistuned(index: int) -> bool:
        return any(tuple(usual) != tuple(shapes[name]) for name, (_, usual, _) in profiles[index].items())

    return min((i for i, each in enumerate(profiles) if holds(each, shapes)), key=mistuned, default=None)
