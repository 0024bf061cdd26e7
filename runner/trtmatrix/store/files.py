"""Writing and removing files so that an interruption leaves nothing half done."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trtmatrix.core.errors import DiskFullError
from trtmatrix.worker.failures import is_disk_full

PARTIAL = ".trtmatrix-partial"


@contextmanager
def writing_to(place: Path) -> Iterator[None]:
    """A write that finds the disk full does not know its path. The innermost of these blocks supplies it."""
    try:
        yield
    except OSError as error:
        if isinstance(error, DiskFullError) or not is_disk_full(error):
            raise
        known = error.filename2 or error.filename
        raise DiskFullError(known if known and PARTIAL not in str(known) else place) from error


def write_atomically(path: Path, text: str) -> None:
    """Readers see the old text or the new, even after a full disk or a power cut."""
    partial = partial_path(path)
    try:
        with writing_to(path), partial.open("x", encoding="utf-8", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def partial_path(path: Path) -> Path:
    """A name of its own beside `path`, from which to rename."""
    return path.with_name(f".{secrets.token_hex(6)}{PARTIAL}")


def remove(path: Path) -> None:
    """A link is removed, never what it points at."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def size_of(path: Path) -> int:
    """Bytes in a file or below a folder. Links are not followed."""
    if path.is_symlink() or not path.is_dir():
        return path.lstat().st_size
    with os.scandir(path) as children:
        return sum(size_of(Path(child)) for child in children)
