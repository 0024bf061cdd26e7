"""How a report points outside itself. A link is made only where there is something to open."""

import shlex
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from trtmatrix.store.catalog import INDEX, SAMPLE, has_index


def file_link(folder: Path, place: str) -> str | None:
    """`place` comes from results.json, which may be anyone's, so it must stay inside the run folder."""
    file = folder / place
    inside = not Path(place).is_absolute() and ".." not in Path(place).parts
    with suppress(OSError):  # A name that is too long, or a folder that is someone else's.
        if inside and file.is_file() and file.stat().st_size:
            return f"./{quote(place)}"
    return None


def index_link(folder: Path) -> str | None:
    folder = folder.resolve()
    return f"../{INDEX}" if folder.name != SAMPLE and has_index(folder.parent) else None


def command(program: str, file: str, *arguments: str) -> str:
    """A line for a shell. `file` is never taken for an option."""
    return f"{program} {shlex.join(['./' * file.startswith('-') + file, *arguments])}"


def cell_anchor(position: int) -> str:
    """From its place in results.json, so that the index can link to it without reading the report."""
    return f"cell-{position + 1}"
