"""The runs that are stored under a reports folder."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel
from pydantic_core import from_json

from trtmatrix.core.results import Verdict
from trtmatrix.store.outputs import RESULTS
from trtmatrix.store.runs import MARKER, has_our_name

SAMPLE = "sample"
"""The committed example: from another machine, and never removed."""
INDEX = "index.html"
INDEX_SIGNATURE = "<!-- trtmatrix rewrites this index after every run. -->"
_HEAD_BYTES = 4096


class HostName(BaseModel):
    name: str


class Heading(BaseModel):
    """The first few fields of results.json."""

    format: Literal[1]
    verdict: Verdict
    started: Annotated[datetime, AfterValidator(datetime.astimezone)]
    seconds: float
    matrix: str
    complete: bool = True
    only: str | None = None
    hosts: list[HostName]

    @property
    def whole(self) -> bool:
        """Its verdict is that of the whole matrix."""
        return self.complete and self.only is None


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    heading: Heading | None
    """None if the results are missing, damaged or in a newer format."""
    started: datetime

    @property
    def removable(self) -> bool:
        """A folder that the user named is read, and never removed."""
        return has_our_name(self.folder)

    def is_of(self, matrix: str) -> bool:
        reports = self.folder.parent
        return bool(
            self.heading and matrix_name(self.heading.matrix, reports) == matrix_name(matrix, reports)
        )


def stored_runs(reports: Path) -> list[StoredRun]:
    """Oldest first. The sample, links to other runs here and folders that are not runs are left out."""
    if not reports.is_dir():
        return []
    reports = reports.absolute()
    runs = []
    for folder in reports.iterdir():
        if folder.name == SAMPLE or (folder.is_symlink() and folder.resolve().parent == reports.resolve()):
            continue
        with suppress(OSError):  # Neither results nor a marker, or removed just now.
            heading = heading_of(folder)
            started = heading.started if heading else _modified(folder / MARKER)
            runs.append(StoredRun(folder, heading, started))
    return sorted(runs, key=lambda run: (run.started, run.folder.name))


def has_index(reports: Path) -> bool:
    """An index.html without the signature is the user's."""
    with suppress(OSError):
        page = reports / INDEX
        return page.is_file() and not page.is_symlink() and INDEX_SIGNATURE.encode() in page.read_bytes()
    return False


@lru_cache
def matrix_name(matrix: str, reports: Path) -> str:
    """One name for a matrix file, whether it was given by a relative or an absolute path."""
    project = reports.absolute().parent.resolve()
    try:
        path = (project / matrix).resolve()
    except ValueError, RuntimeError:  # No path at all, or a loop of links.
        return matrix
    return str(path.relative_to(project) if path.is_relative_to(project) else path)


def heading_of(folder: Path) -> Heading | None:
    """Reads only the start where that is enough: a thousand large runs are hundreds of megabytes."""
    with suppress(OSError, ValueError), (folder / RESULTS).open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
        if len(head) == _HEAD_BYTES:
            with suppress(ValueError):
                return Heading.model_validate(from_json(head, allow_partial=True))
        return Heading.model_validate_json(head + stream.read())
    return None


def _modified(file: Path) -> datetime:
    return datetime.fromtimestamp(file.stat().st_mtime).astimezone()
