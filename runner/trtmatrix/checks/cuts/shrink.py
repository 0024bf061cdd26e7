"""Finds a small part of a sequence that still has some property, asking as few times as it can."""

from collections.abc import Callable

type Holds[Item] = Callable[[tuple[Item, ...]], bool]


def halve[Item](items: tuple[Item, ...], holds: Holds[Item]) -> tuple[Item, ...]:
    """Bets on a single cause: where the first half lacks it, the second is not asked until the end."""
    proven = guess = items
    while len(guess) > 1:
        first, guess = guess[: len(guess) // 2], guess[len(guess) // 2 :]
        if holds(first):
            proven = guess = first
    return guess if guess == proven or holds(guess) else proven


def thin_out[Item](items: tuple[Item, ...], holds: Holds[Item]) -> tuple[Item, ...]:
    """Drops ever smaller runs, down to single items, so it also keeps causes that lie far apart."""
    size = len(items)
    while size > 1:
        size = (min(size, len(items)) + 1) // 2
        start = 0
        while start < len(items):
            rest = items[:start] + items[start + size :]
            if rest and holds(rest):
                items = rest
            else:
                start += size
    return items
