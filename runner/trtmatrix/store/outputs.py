"""What trtmatrix wrote in a run folder. Nothing else there is ever removed or replaced.

A few names are always trtmatrix's. Any other file is, for as long as it has the content that was listed.
"""

import json
import os
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

from trtmatrix.core.log import RUN_LOG
from trtmatrix.store.cache import DIGEST_GLOB, content_digest
from trtmatrix.store.files import PARTIAL, partial_path, remove, writing_to
from trtmatrix.store.unlisted import unlisted_outputs

RESULTS = "results.json"
LIST = ".trtmatrix-files"
"""Lines of JSON, each with digests by path. Files are listed before they appear."""
WITHDRAWN = ".trtmatrix-withdrawn"
"""Says that the results are older than the last attempt at a run in this folder."""
# What `--resume` trusts goes first, then the verdicts: removal can be interrupted too.
_RESERVED = (
    *("settings.json", RESULTS, "junit.xml", "summary.md", "report.html", "results.csv", RUN_LOG, WITHDRAWN),
    *(
        f"progress/{DIGEST_GLOB}",
        "progress/incoming",
        "cells/sources.json",
    ),
    *(f"{folder}.*{PARTIAL}" for folder in ("", "progress/", "cells/")),
)
_placing = threading.Lock()


def add_output(run: Path, place: str, write: Callable[[Path], object]) -> str:
    """`write` makes a file or a folder at the path that it gets, and that becomes `place` in the run folder.

    Returns where it went, which is a numbered name where it would have replaced a file of the user's.
    """
    staging = partial_path(run / LIST)
    try:
        with writing_to(run / place):
            staging.mkdir(mode=0o700, parents=True)
            write(staging / "made")
            with _placing:
                return _place(run, staging / "made", place)
    finally:
        remove(staging)


def outputs_of(run: Path) -> list[Path]:
    reserved = [path for pattern in _RESERVED for path in run.glob(pattern) if _is_inside(path, run)]
    return [*reserved, *_listed_files(run), *run.glob(LIST)]


def remove_outputs(run: Path, prefix: str = "") -> None:
    """All, or the listed ones whose path starts with `prefix`."""
    if prefix:
        start_list(run)
    _remove(run, _listed_files(run, prefix) if prefix else outputs_of(run))


def move_outputs(run: Path, to: Path) -> None:
    start_list(run)
    outputs = outputs_of(run)
    for path in outputs:
        (place := to / path.relative_to(run)).parent.mkdir(parents=True, exist_ok=True)
        path.rename(place)
    _close_bundles(to)
    _remove(run, outputs)


def start_list(run: Path) -> None:
    """Must come before the results of a run without a list are replaced, as only they tell its files."""
    if not (run / LIST).exists():
        _append(run, _inferred(run))


def numbered(path: Path) -> Iterator[Path]:
    """`a.yaml`, `a-2.yaml` and so on."""
    suffix = path.suffix if path.suffix[1:].isalpha() else ""
    stem = path.name.removesuffix(suffix)
    return chain([path], (path.with_name(f"{stem}-{number}{suffix}") for number in count(2)))


def _place(run: Path, made: Path, place: str) -> str:
    files = [file for file in (made, *made.rglob("*")) if file.is_file()]
    for target in numbered(run / place):
        moves = {file: target / file.relative_to(made) for file in files}
        if target.exists():
            remove_outputs(run, str(target.relative_to(run)) + "/" * target.is_dir())
        if not any(map(os.path.lexists, moves.values())):
            break
    start_list(run)
    _append(run, {str(path.relative_to(run)): content_digest(file) for file, path in moves.items()})
    target.parent.mkdir(parents=True, exist_ok=True)
    _close_bundles(run)
    for file, path in moves.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(file, path)
    return str(target.relative_to(run))


def _close_bundles(run: Path) -> None:
    """They hold weights and inputs."""
    with suppress(OSError):  # There are none, or the file system has no modes.
        (run / "repro").chmod(0o700)


def _append(run: Path, digests: dict[str, str]) -> None:
    with writing_to(run / LIST), (run / LIST).open("a") as file:
        file.write(f"\n{json.dumps(digests)}")  # The last line may have been cut short.


def _inferred(run: Path) -> dict[str, str]:
    return {str(file.relative_to(run)): content_digest(file) for file in unlisted_outputs(run / RESULTS)}


def _listed_files(run: Path, prefix: str = "") -> list[Path]:
    digests: dict[str, str] = {}
    if not (run / LIST).exists():
        digests = _inferred(run)
    else:
        for line in (run / LIST).read_bytes().splitlines():
            with suppress(ValueError, TypeError):
                digests |= json.loads(line)
    return [
        path
        for name, content in digests.items()
        if name.startswith(prefix)
        and _is_inside(path := run / name, run)
        and (path.is_file() and not path.is_symlink())
        and content_digest(path) == content
    ]


def _is_inside(path: Path, run: Path) -> bool:
    """Neither a link nor a line in the list may lead a removal out of the folder."""
    return path.is_relative_to(run) and path.parent.resolve() == run.resolve() / path.relative_to(run).parent


def _remove(run: Path, paths: Iterable[Path]) -> None:
    """With the folders that this leaves empty."""
    for path in paths:
        remove(path)
        with suppress(OSError):
            for parent in path.relative_to(run).parents[:-1]:
                (run / parent).rmdir()
