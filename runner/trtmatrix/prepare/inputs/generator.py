"""Runs a user's generator and saves what it yields, so that it is cached by content like any other data.

It gets its own process: it may import its neighbours, print, seed NumPy or change directory.
"""

import errno
import multiprocessing
import re
import runpy
import shutil
import subprocess
import sys
import traceback
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import numpy as np

from trtmatrix.config.settings import Function
from trtmatrix.core.errors import DiskFullError, InputError
from trtmatrix.core.redaction import with_output
from trtmatrix.store.cache import Cache
from trtmatrix.worker.failures import is_disk_full

MAX_ITEMS = 10_000
ITEM = re.compile(r"item \d+\.npz")
"""The name of a saved item."""


@contextmanager
def spooled(source: Function, cache: Cache) -> Iterator[Path]:
    """A folder with a file for each item. It lasts as long as the block."""
    folder = cache.scratch(source.python / uuid4().hex)  # `clean` finds it there after a kill.
    folder.mkdir()
    try:
        _spool(source, folder)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _spool(source: Function, folder: Path) -> None:
    if not source.python.is_file():
        raise InputError(f"{source.python} does not exist.")
    command = [sys.executable, "-B", "-P", __file__, str(source.python), source.function, str(folder)]
    done = subprocess.run(
        command,
        cwd=source.python.parent,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    if done.returncode == errno.ENOSPC:
        raise DiskFullError(folder)
    if done.returncode:
        cause = f"{source.function}() in {source.python} failed with exit status {done.returncode}:"
        raise InputError(with_output(cause, done.stderr, {}))
    if not any(folder.iterdir()):
        raise InputError(f"{source.function}() in {source.python} yielded nothing.")


def _save_items(file: str, function: str, folder: str) -> None:
    sys.path.insert(0, str(Path(file).parent))
    sys.argv = [file]
    multiprocessing.set_start_method("fork")  # What the file defines cannot be pickled for a child.
    make = runpy.run_path(file, run_name=Path(file).stem).get(function)
    if not callable(make):
        sys.exit(f"The file defines no function '{function}'.")
    items = make()
    for index, item in enumerate([items] if isinstance(items, Mapping | np.ndarray) else items):
        if index == MAX_ITEMS:
            sys.exit(f"It yielded more than {MAX_ITEMS:,} items, which is the limit.")
        if not isinstance(item, Mapping):
            item = {
                f"arr_{at}": array for at, array in enumerate(item if isinstance(item, tuple) else [item])
            }
        try:
            _save(Path(folder, f"item {index}.npz"), item)
        except OSError as error:
            sys.exit(errno.ENOSPC if is_disk_full(error) else str(error))


def _save(file: Path, item: Mapping[str, object]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in item.items():
            # Not savez, which takes some names for its options. ZipInfo has no time stamp.
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, np.asarray(array), allow_pickle=False)


if __name__ == "__main__":
    try:
        _save_items(*sys.argv[1:])
    except Exception as error:  # Where it was raised, and what it says.
        sys.exit("".join(traceback.format_exception(error, limit=-1, chain=False)[1:]))
