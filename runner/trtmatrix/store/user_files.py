"""Checks that apply to any file that a user names."""

from collections.abc import Callable, Iterable
from pathlib import Path

from trtmatrix.core.errors import InputError


def check_file(path: Path, at_least: int = 1) -> None:
    """Refuses what a failed download or checkout leaves in a file's place."""
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    if (size := path.stat().st_size) < at_least:
        cause = f"is truncated: it has {size:,} of {at_least:,} bytes" if size else "is empty"
        raise InputError(f"{path} {cause}.")


def watch(files: Iterable[Path]) -> Callable[[], None]:
    """Returns a check that none has been written to since, which would put new bytes under an old key."""
    stamps = {file: file.stat().st_mtime_ns for file in files if file.exists()}

    def check() -> None:
        for file, stamp in stamps.items():
            if not file.exists() or file.stat().st_mtime_ns != stamp:
                raise InputError(f"{file} changed while it was being read.")

    return check
