"""Sharing work and room between threads."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import wraps
from itertools import count
from typing import Any, cast


def once[Method: Callable[..., Any]](method: Method) -> Method:
    """Remembers a method's result, or its exception, for each argument. Later callers wait for the first."""
    guard = threading.Lock()

    @wraps(method)
    def remembered(self: object, *arguments: Hashable) -> object:
        mine: Future[object] = Future()
        with guard:
            future = vars(self).setdefault("_once", defaultdict(dict))[method].setdefault(arguments, mine)
        if future is mine:
            _settle(mine, lambda: method(self, *arguments))
        return future.result()

    return cast(Method, remembered)


def in_background[Result](work: Callable[[], Result]) -> Future[Result]:
    """On a daemon thread, so that an interrupted run does not wait for a pull or a conversion."""
    future: Future[Result] = Future()
    threading.Thread(target=_settle, args=(future, work), daemon=True).start()
    return future


def side_by_side[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], most: int = 64
) -> list[Result]:
    """Like `map`. The first error is raised once the items that were under way have ended."""
    pending = list(enumerate(items))[::-1]
    results: dict[int, Result] = {}

    def drain() -> None:
        while True:
            try:
                index, item = pending.pop()
            except IndexError:
                return
            try:
                results[index] = work(item)
            except BaseException:
                pending.clear()
                raise

    futures = [in_background(drain) for _ in range(min(most, len(pending)))]
    for error in [future.exception() for future in futures]:
        if error:
            raise error
    return [results[index] for index in sorted(results)]


def _settle[Result](future: Future[Result], work: Callable[[], Result]) -> None:
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)


class Capacity:
    """Something of which threads take shares, in the order that they ask. A share of 1 is all of it."""

    _WHOLE = 720_720  # Divisible by every usual number of processors.

    def __init__(self) -> None:
        self._free = self._WHOLE
        self._line: list[tuple[bool, int]] = []
        self._numbers = count()
        self._changed = threading.Condition()

    @contextmanager
    def share(self, fraction: float, *, last: bool = False) -> Iterator[None]:
        """With `last`, all who ask without it go first."""
        parts = int(min(fraction, 1) * self._WHOLE)
        with self._changed:
            self._line.append(place := (last, next(self._numbers)))
            try:
                self._changed.wait_for(lambda: min(self._line) == place and self._free >= parts)
            finally:
                self._line.remove(place)
                self._changed.notify_all()
            self._free -= parts
        try:
            yield
        finally:
            with self._changed:
                self._free += parts
                self._changed.notify_all()
