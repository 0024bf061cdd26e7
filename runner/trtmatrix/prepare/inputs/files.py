"""Finds the samples in a file or folder, and gives their arrays the names of the model's tensors."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from urllib.parse import unquote

from trtmatrix.core.errors import InputError
from trtmatrix.prepare.inputs.arrays import Array, open_npy, open_npz, open_tensor_proto
from trtmatrix.store.cache import content_digest

_HIDDEN = (".", "__MACOSX", "lost+found")

Listing = dict[str, list[Path]]
"""The files of each sample, by the sample's name, in order."""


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


def list_samples(
    path: Path, role: str, names: Collection[str], skip: Collection[Path | None] = ()
) -> Listing:
    """`role` is "input" or "output"; `skip` has the files that other settings claim. May be empty."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if not path.is_dir():
        return {path.name: [path]}
    children = [child for child in contents(path) if child not in skip]
    if protos := [child for child in children if re.fullmatch(rf"{role}_\d+\.pb", child.name)]:
        return {path.name: protos}
    files = [child for child in children if child.suffix.lower() in (".npy", ".npz")]
    loose = [file for file in files if file.suffix.lower() == ".npy"]
    if any(unquote(file.stem) in names for file in loose):
        return {path.name: loose}
    if files:
        return {file.name: [file] for file in files}
    return {
        name if name == folder.name else f"{folder.name}/{name}": found
        for folder in children
        if folder.is_dir() and not path.resolve().is_relative_to(folder.resolve())
        for name, found in list_samples(folder, role, names, skip).items()
    }


def fingerprint(listing: Listing) -> object:
    try:
        return [
            (name, {file.name: content_digest(file) for file in files}) for name, files in listing.items()
        ]
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from error


def read_samples(
    listing: Listing, role: str, names: Sequence[str], notes: set[str], optional: Collection[str] = ()
) -> list[Sample]:
    samples = []
    for name, files in listing.items():
        arrays = _open(files, names)
        extra = [key for key in arrays if key not in names]
        for wanted in names:
            if wanted not in arrays and wanted not in optional:
                raise InputError(_missing(name, role, wanted, list(arrays), extra))
        if extra:
            notes.add(f"Arrays that are no {role} of the model were left out: {', '.join(extra)}.")
        samples.append(Sample(name, {key: arrays[key] for key in names if key in arrays}))
    return samples


def _open(files: list[Path], names: Sequence[str]) -> dict[str, Array]:
    """Arrays that were saved without names go by position."""
    suffix = files[0].suffix.lower()
    if suffix == ".npz":
        by_position = {f"arr_{index}": name for index, name in enumerate(names)}
        arrays = open_npz(files[0])
        return (
            arrays
            if arrays.keys() & names
            else {by_position.get(key, key): array for key, array in arrays.items()}
        )
    if suffix == ".npy":
        if len(files) == len(names) == 1:
            return {names[0]: open_npy(files[0])}
        return {unquote(file.stem): open_npy(file) for file in files}
    if suffix == ".pb":
        by_position = {f"{role}_{i}": name for i, name in enumerate(names) for role in ("input", "output")}
        opened = {file.stem: open_tensor_proto(file) for file in files}
        named = {stored_name for stored_name, _ in opened.values()} <= set(names)
        return {
            stored_name if named else by_position.get(stem, stem): array
            for stem, (stored_name, array) in opened.items()
        }
    raise InputError(f"{files[0]} is not a .npz, .npy or .pb file. For pictures, write {{images: FOLDER}}.")


def _missing(sample: str, role: str, wanted: str, found: list[str], extra: list[str]) -> str:
    if not found:
        return f"{sample} is empty: it has no array for the {role} '{wanted}'."
    close = get_close_matches(wanted, extra, 1, cutoff=0 if len(extra) == 1 else 0.6)
    hint = f" Should '{close[0]}' be named '{wanted}'?" if close else ""
    if role == "output" and not close:
        hint = f" To leave it unchecked, set tolerances.{wanted}.ignore."
    return f"{sample} has no array for the {role} '{wanted}', only {', '.join(found)}.{hint}"
