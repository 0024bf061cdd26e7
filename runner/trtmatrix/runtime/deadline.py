import time
from dataclasses import dataclass


class OutOfTimeError(Exception):
    """The budget is spent."""


@dataclass
class Deadline:
    at: float
    """On the clock of `time.monotonic`."""

    @classmethod
    def after(cls, seconds: float) -> "Deadline":
        return cls(time.monotonic() + seconds)

    def seconds_left(self) -> float:
        """Raises OutOfTimeError."""
        if (left := self.at - time.monotonic()) <= 0:
            raise OutOfTimeError
        return left
