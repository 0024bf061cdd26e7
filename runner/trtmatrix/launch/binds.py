"""Makes the host's paths mean the same inside a container."""

import os
from collections.abc import Iterator
from pathlib import Path

from docker.types import Mount

from trtmatrix.launch.launcher import Mounts


def binds(mounts: Mounts, cache: Path) -> list[Mount]:
    """Links below `cache` are not followed: those of its virtualenvs would cover the image's Python."""
    wanted = [(mounts.writable, False), *((path, True) for path in mounts.read_only if path.exists())]
    for path in mounts.read_only:
        wanted += [(linked, True) for linked in _linked_from(path.resolve(), cache.resolve())]
    chosen: dict[Path, bool] = {}
    for path, read_only in sorted(wanted, key=lambda pair: len(pair[0].parts)):
        for target in (path.resolve(), Path(os.path.normpath(path.absolute()))):
            # Below a mount, a link is there already and leads to its resolved path.
            above = next((parent for parent in target.parents if parent in chosen), None)
            if above is None or (target == path.resolve() and chosen[above] != read_only):
                chosen[target] = chosen.get(target, True) and read_only
    return [
        Mount(str(target), str(target.resolve()), type="bind", read_only=read_only)
        for target, read_only in chosen.items()
    ]


def _linked_from(folder: Path, skipped: Path) -> Iterator[Path]:
    """What the links below `folder` lead to outside it, as in a snapshot of the Hugging Face cache."""
    for parent, folders, files in folder.walk():
        if parent.is_relative_to(skipped):
            folders.clear()
            continue
        for link in (parent / name for name in files):
            if link.is_symlink() and link.exists() and not link.resolve().is_relative_to(folder):
                yield Path(os.path.normpath(link.parent / link.readlink()))
