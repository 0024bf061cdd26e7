"""What the product made in a cache folder, which may hold other things too."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from trtmatrix.store.cache import DIGEST_GLOB, LOCK_SUFFIX, MANIFEST, SCRATCH, Cache
from trtmatrix.store.files import remove, size_of


@dataclass(frozen=True)
class Item:
    """An entry, what is left of one, or a run's scratch."""

    folder: Path

    @property
    def kind(self) -> str:
        return self.folder.parent.name

    @property
    def abandoned(self) -> bool:
        """Its maker failed or was killed. Meaningful only while nobody uses the cache."""
        return self.kind != SCRATCH and not (self.folder / MANIFEST).is_file()

    @property
    def last_used(self) -> float:
        paths = [self.folder, *self.folder.glob("*")] if self.kind == SCRATCH else [self.folder / MANIFEST]
        return max((path.stat().st_mtime for path in paths if path.exists()), default=0.0)

    @property
    def size(self) -> int:
        return size_of(self.folder) if self.folder.exists() else 0

    def remove(self) -> None:
        remove(self.folder)
        remove(self.folder.with_suffix(LOCK_SUFFIX))  # Last, so that half a removal is still known as ours.
        with suppress(OSError):
            self.folder.parent.rmdir()


def close_to_others(cache: Cache) -> None:
    """Also the kinds that this run will only read, or not use: they may have been left open."""
    if cache.root.stat().st_mode & 0o077:
        for folder in cache.root.iterdir():
            if any(folder.glob(DIGEST_GLOB if folder.name == SCRATCH else f"{DIGEST_GLOB}{LOCK_SUFFIX}")):
                cache.private_folder(folder.name)


def items_in(cache: Cache) -> list[Item]:
    """Those used longest ago come first."""
    folders = {lock.with_suffix("") for lock in cache.root.glob(f"*/{DIGEST_GLOB}{LOCK_SUFFIX}")}
    folders |= {manifest.parent for manifest in cache.root.glob(f"*/{DIGEST_GLOB}/{MANIFEST}")}
    folders |= {folder for folder in cache.root.glob(f"{SCRATCH}/{DIGEST_GLOB}") if folder.is_dir()}
    return sorted(map(Item, folders), key=lambda item: (item.last_used, item.folder))
