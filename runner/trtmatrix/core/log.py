"""The host's own log. Whatever leaves it has passed through the redaction."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path

from trtmatrix.core.redaction import without_url_paths, without_values
from trtmatrix.core.words import printable

Progress = Callable[[str], None]
"""Takes one short line on what is happening now, such as "pulling, 41% of 6.8 GB"."""

RUN_LOG = "run.log"

log = logging.getLogger("trtmatrix")
log.setLevel(logging.DEBUG)
log.addHandler(logging.NullHandler())
log.propagate = False  # The handlers of a program that calls us would not redact.

_hidden: list[Mapping[str, str]] = []


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redacted(super().format(record))


def redacted(text: str) -> str:
    return printable(without_url_paths(reduce(without_values, _hidden or [{}], text)))


def hide(variables: Iterable[Mapping[str, str]]) -> None:
    _hidden.extend(env for env in variables if env not in _hidden)


def add_handler(handler: logging.Handler) -> None:
    handler.setFormatter(_Redacting("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(handler)


def logged(progress: Progress) -> Progress:
    def both(text: str) -> None:
        log.info(text)
        progress(text)

    return both


@contextmanager
def logging_to(folder: Path) -> Iterator[None]:
    handler = _RunLog(folder / RUN_LOG, encoding="utf-8")
    add_handler(handler)
    try:
        yield
    except Exception:
        log.exception("stopped by an error")
        raise
    finally:
        log.removeHandler(handler)
        with suppress(OSError):
            handler.close()


class _RunLog(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported by the step that needs the room."""
