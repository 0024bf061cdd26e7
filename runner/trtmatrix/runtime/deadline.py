import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


class OutOfTimeError(Exception):
    """The budget is spent."""


@dataclass
class Deadline:
    at: float
    """On the clock of `time.monotonic`."""

    @classmethod
    def after(cls, seconds: float) -> Deadline:
        return cls(time.monotonic() + seconds)

    @contextmanager
    def halved(self) -> Iterator[None]:
        """Keeps half of the time that is left for what follows."""
        end = self.at
        self.at -= self.seconds_left() / 2
        try:
            yield
        finally:
            self.at = end

    def seconds_left(self) -> float:
        """Raises OutOfTimeError."""
        if (left := self.at - time.monotonic()) <= 0:
            raise OutOfTimeError
        return left
