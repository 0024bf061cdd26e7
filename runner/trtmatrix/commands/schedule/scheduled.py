"""What a scheduler needs to know to run a matrix with nobody logged in."""

import os
import re
import sys
from dataclasses import dataclass
from datetime import time
from pathlib import Path

from trtmatrix.core.errors import InputError
from trtmatrix.store.cache import Cache, digest

DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_WEEKDAY = re.compile(r"(?ai)(mon|tue|tues|wed|wednes|thu|thur|thurs|fri|sat|satur|sun)(days?)?")
_CARRIED = re.compile(
    r"LD_LIBRARY_PATH|PYTHONPATH|CUDA_(VISIBLE_DEVICES|DEVICE_ORDER)|HF_(HOME|HUB_CACHE|HUB_OFFLINE|ENDPOINT)"
    r"|DOCKER_(HOST|CONTEXT|CONFIG|CERT_PATH|TLS_VERIFY)|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE"
    r"|XDG_CONFIG_HOME|(UV|PIP)_CONFIG_FILE|(?i:(https?|no)_proxy)"
)
# A package index's address often has a token in its path.
_SECRET = re.compile(r"HF_TOKEN|(UV|PIP)_\w*INDEX\w*")
_LOGIN = re.compile(r"(?!/|ssh://[^:@]*@).*@")
"""An address with a login in it. Paths and ssh://user@host hold no secret."""


@dataclass(frozen=True)
class When:
    at: time
    days: tuple[str, ...]
    """Empty for every day."""

    @classmethod
    def parse(cls, at: str, days: str | None) -> When:
        clock = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", at.strip())
        if not clock:
            raise InputError(f"--at {at} is not a time of day. Write it like 02:30 or 23:00.")
        words = (days or "").replace(",", " ").split()
        named = {word[:3].title() for word in words}
        if days is not None and not (words and all(map(_WEEKDAY.fullmatch, words))):
            raise InputError(f"--days {days} is not a list of weekdays. Write it like sat or mon,thu.")
        return cls(time(int(clock[1]), int(clock[2])), tuple(day for day in DAYS if day in named))


@dataclass(frozen=True)
class ScheduledRun:
    matrix: Path
    folder: Path
    """Where it runs, and so where reports/ is."""
    python: str
    environment: dict[str, str]
    withheld: tuple[str, ...] = ()
    """Variables that are set now, may matter, and may hold a secret."""

    def __post_init__(self) -> None:
        for text in (*self.command, str(self.folder), *self.environment.values()):
            if re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", text):
                raise InputError(
                    f"{text!r} cannot be scheduled: it holds a character that is not plain text."
                )

    @classmethod
    def here(cls, matrix: Path) -> ScheduledRun:
        """`trtmatrix run MATRIX` as it would run from this shell."""
        relevant = {name: value for name, value in sorted(os.environ.items()) if _CARRIED.fullmatch(name)}
        withheld = [name for name in os.environ if _SECRET.fullmatch(name)]
        withheld += [name for name, value in relevant.items() if _LOGIN.match(value)]
        environment = {
            "PATH": os.pathsep.join(dict.fromkeys(filter(os.path.isdir, os.get_exec_path()))),
            "TRTMATRIX_CACHE": str(Cache.default().root),
            **{name: value for name, value in relevant.items() if name not in withheld},
        }
        file = matrix.parent.resolve() / matrix.name
        return cls(file, Path.cwd(), sys.executable, environment, tuple(sorted(withheld)))

    @property
    def command(self) -> list[str]:
        # -P: a numpy.py or trtmatrix/ in the project is not imported. -u: the log keeps up with the run.
        return [self.python, "-P", "-u", "-m", "trtmatrix", "run", str(self.matrix)]

    @property
    def name(self) -> str:
        """The same for the same matrix file, and different for another."""
        words = re.findall(r"[a-z0-9]+", f"{self.matrix.parent.name} {self.matrix.stem}".lower())
        return "-".join(["trtmatrix", "-".join(words)[:40], digest(self.matrix)[:6]])
