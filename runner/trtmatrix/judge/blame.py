"""Shares a measured slowdown out among changed layers, if they add up to it."""

from collections.abc import Sequence
from typing import NamedTuple

from trtmatrix.judge.layer_changes import SLIGHT, SLOWER, Change

_MOST_NAMED = 3
# Changes are named until they cover this much of the slowdown.
_COVERED = 0.8
# A profile is rough, so this is what adding up means.
_LEAST, _MOST = 0.5, 1.5


class Account(NamedTuple):
    shares: list[tuple[Change, float]]
    """The largest losses, each as its share of the measured slowdown."""
    adds_up: bool


def account_for(changes: Sequence[Change], old_ms: float, new_ms: float, ratio: float) -> Account:
    """`old_ms` and `new_ms` are the profiles' totals. Profiling inflates times, so only shares carry over."""
    expected = old_ms * (ratio - 1)
    shares: list[tuple[Change, float]] = []
    for change in sorted(changes, key=lambda change: -change.lost_ms)[:_MOST_NAMED]:
        if change.lost_ms >= SLIGHT * expected and sum(share for _, share in shares) < _COVERED:
            shares.append((change, change.lost_ms / expected))
    named = sum(share for _, share in shares)
    # A layer that is new may only stand in for one that is gone.
    moved = sum(min(change.lost_ms, 0) for change in changes if change.kind != SLOWER) / expected
    # More than the whole is credible only where the other layers won the excess back.
    credible = named + moved <= _MOST or _LEAST <= (new_ms - old_ms) / expected <= _MOST
    return Account(shares, credible and named + moved >= _LEAST)
