"""The failures that a user can act on. Anything else is a bug in trtmatrix."""

import errno
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trtmatrix.core.results import Failure


class InputError(Exception):
    """Bad settings or input files (exit 2). Each problem is one self-contained message."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class UnavailableError(Exception):
    """This host cannot provide something that a measurement needs, so the run is undecided (exit 3)."""


class DiskFullError(OSError):
    """A disk or a quota has no room for the path (exit 3)."""

    def __init__(self, path: object) -> None:
        super().__init__(errno.ENOSPC, "the disk is full", str(path))

    def __str__(self) -> str:
        return (
            f"The disk is full: cannot write {self.filename}. Make room there. "
            "`trtmatrix clean` empties the cache, and TRTMATRIX_CACHE moves it."
        )


class FailureError(Exception):
    """One cell cannot go on. The others do."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.text)
        self.failure = failure
