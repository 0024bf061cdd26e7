"""Runs a user's generator and saves what it yields, so that it is cached by content like any other data.

It gets its own process: it may import its neighbours, print, seed NumPy or change directory.
"""

import runpy
import subprocess
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from trtmatrix.config.settings import Function
from trtmatrix.core.errors import InputError

MAX_ITEMS = 10_000


def spool(source: Function, folder: Path) -> None:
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
    if done.returncode:
        ending = done.stderr.decode(errors="replace").strip().splitlines()[-4:]
        cause = "\n".join(ending) or f"exit status {done.returncode}"
        raise InputError(f"{source.function}() in {source.python} failed:\n{cause}")
    if not any(folder.iterdir()):
        raise InputError(f"{source.function}() in {source.python} yielded nothing.")


def _save_items(file: str, function: str, folder: str) -> None:
    sys.path.insert(0, str(Path(file).parent))
    sys.argv = [file]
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
        with zipfile.ZipFile(Path(folder, f"item {index}.npz"), "w") as archive:
            for name, array in item.items():
                # Not savez, which takes some names for its options. ZipInfo has no time stamp.
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    np.save(member, np.asarray(array), allow_pickle=False)


if __name__ == "__main__":
    _save_items(*sys.argv[1:])
