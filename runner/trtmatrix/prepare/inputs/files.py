"""Finds the samples in a file or folder."""

import os
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from trtmatrix.core.errors import InputError
from trtmatrix.prepare.inputs import polygraphy, raw
from trtmatrix.prepare.inputs.arrays import Array
from trtmatrix.store.cache import content_digest

KINDS = ".npz, .npy, input_0.pb, Polygraphy's .json or raw .bin files. For pictures, write {images: FOLDER}."
_HIDDEN = (".", "__MACOSX", "lost+found")

Listing = dict[str, list[Path]]
"""The files of each sample, by the sample's name, in order. A Polygraphy file may hold several samples."""
_Finder = Callable[[Path, list[Path], str, Collection[str]], Listing]


@dataclass(frozen=True)
class Sample:
    """The arrays of one file, test_data_set folder, picture or generated item."""

    name: str
    arrays: dict[str, Array]


def visible(paths: Iterable[Path]) -> list[Path]:
    """In the order that people count (2 before 10), without hidden files such as macOS's `._*`."""

    def natural(path: Path) -> list[str | int]:
        return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(path)))]

    return sorted((path for path in paths if not path.name.startswith(_HIDDEN)), key=natural)


def contents(folder: Path) -> list[Path]:
    """A folder that cannot be read is refused: passing over it would test a part of the data unnoticed."""
    if not os.access(folder, os.R_OK | os.X_OK):
        raise InputError(f"{folder} is not readable. Check its permissions.")
    return visible(folder.iterdir())


def list_samples(path: Path, role: str, names: Collection[str], skip: Collection[Path] = ()) -> Listing:
    """`role` is "input" or "output"; `skip` has the files that other settings claim. May be empty."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if not path.is_dir():
        return {path.name: [path]}

    def below(folder: Path, find: _Finder) -> Listing:
        children = [child for child in contents(folder) if child not in skip]
        return find(folder, children, role, names) or {
            name if name == child.name else f"{child.name}/{name}": found
            for child in children
            if child.is_dir() and not folder.resolve().is_relative_to(child.resolve())
            for name, found in below(child, find).items()
        }

    # JSON and raw files also lie beside data for other reasons, so they count only where nothing else does.
    return below(path, _numpy_files) or below(path, _polygraphy_files) or below(path, _raw_files)


def _numpy_files(folder: Path, children: list[Path], role: str, names: Collection[str]) -> Listing:
    if protos := [child for child in children if re.fullmatch(rf"{role}_\d+\.pb", child.name)]:
        return {folder.name: protos}
    files = [child for child in children if child.suffix.lower() in (".npy", ".npz")]
    loose = [file for file in files if file.suffix.lower() == ".npy"]
    if any(unquote(file.stem) in names for file in loose):
        return {folder.name: loose}
    return {file.name: [file] for file in files}


def _polygraphy_files(folder: Path, children: list[Path], role: str, names: Collection[str]) -> Listing:
    """Beside good files, one that is not recognised is taken too: it may be a damaged one."""
    roles = {child: polygraphy.role_of(child) for child in children if child.suffix.lower() == ".json"}
    return {file.name: [file] for file in roles if roles[file] in (role, None) and role in roles.values()}


def _raw_files(folder: Path, children: list[Path], role: str, names: Collection[str]) -> Listing:
    files = [c for c in children if c.suffix.lower() in raw.SUFFIXES and raw.role_of(c) in (role, None)]
    named = [file for file in files if raw.tensor_of(file, names) in names]
    if len(names) == 1 and not named:
        return {file.name: [file] for file in files}
    return {folder.name: named if len(named) >= len(names) else files} if files else {}


def fingerprint(listing: Listing) -> object:
    try:
        return [
            (name, {file.name: content_digest(file) for file in files}) for name, files in listing.items()
        ]
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from error
