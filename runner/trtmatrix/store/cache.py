"""A cache of folders keyed by content. An entry appears whole or not at all."""

import json
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import xxhash

from trtmatrix.store.files import remove, writing_to
from trtmatrix.store.flock import locked

MANIFEST = ".manifest.json"
LOCK_SUFFIX = ".trtmatrix-lock"
"""The file beside an entry also marks it as ours, from before its first byte is written."""
SCRATCH = "scratch"
DIGEST_GLOB = "[0-9a-f]" * 32
_CHUNK_BYTES = 1 << 22


def digest(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True, default=str).encode())


def content_digest(path: Path) -> str:
    """Covers a file's bytes, or the names and bytes of every file below a folder."""
    if path.is_dir():
        return digest({str(file.relative_to(path)): content_digest(file) for file in _files(path)})
    hasher = xxhash.xxh3_128()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            hasher.update(chunk)
    return hasher.hexdigest()


@dataclass(frozen=True)
class Cache:
    """Entries are `root/<kind>/<digest>/`. Workers see all of `root` read-only, at the same path."""

    root: Path

    @classmethod
    def default(cls) -> Cache:
        shared = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "trtmatrix"
        return cls(Path(os.environ.get("TRTMATRIX_CACHE") or shared).expanduser().resolve())

    def create(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)

    def private_folder(self, kind: str) -> Path:
        """It holds the user's models, data or secrets, and the root may be open to others."""
        self.create()
        (folder := self.root / kind).mkdir(mode=0o700, exist_ok=True)
        if self.root.stat().st_mode & 0o077 and folder.stat().st_mode & 0o077:
            folder.chmod(0o700)
        return folder

    def scratch(self, run: Path) -> Path:
        """Where the run in that folder keeps its working files. They outlive an interruption."""
        return self.private_folder(SCRATCH) / digest(run)

    def find(self, kind: str, key: object) -> Path | None:
        """The entry, unless it is missing or a file in it has changed since it was made."""
        folder = self.root / kind / digest(key)
        try:
            stamps = json.loads((folder / MANIFEST).read_bytes())
            if not isinstance(stamps, dict):
                return None
            if any(_stamp(folder / name) != stamp for name, stamp in stamps.items()):
                return None
            os.utime(folder / MANIFEST)  # Retention drops the entries that were used longest ago.
        except OSError, ValueError:
            return None
        return folder

    def entry(self, kind: str, key: object, make: Callable[[Path], object]) -> Path:
        """The entry for `key`; `make` fills the empty folder once, whoever else is asking.

        The folder is made in its final place, so what is in it may hold absolute paths.
        """
        if found := self.find(kind, key):
            return found
        folder = self.private_folder(kind) / digest(key)
        with writing_to(folder), locked(folder.with_suffix(LOCK_SUFFIX)):
            if found := self.find(kind, key):
                return found
            remove(folder)
            folder.mkdir()
            try:
                make(folder)
                stamps = {str(file.relative_to(folder)): _stamp(file) for file in _files(folder)}
                (folder / MANIFEST).write_text(json.dumps(stamps))
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
        return folder


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")


def _stamp(file: Path) -> list[int]:
    status = file.stat()
    return [status.st_size, status.st_mtime_ns]
