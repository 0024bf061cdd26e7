"""What overlapping runs share: a device, and the cache."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from trtmatrix.core.errors import UnavailableError
from trtmatrix.core.log import Progress
from trtmatrix.store.cache import Cache
from trtmatrix.store.files import writing_to
from trtmatrix.store.flock import locked, refuse
from trtmatrix.store.inventory import close_to_others

# Not TMPDIR: every user, and every timer, must arrive at the same place.
DEVICE_LOCKS = Path("/tmp")
CACHE_LOCK = ".trtmatrix-in-use"


@contextmanager
def device_lock(device: str, progress: Progress) -> Iterator[None]:
    """One run at a time on a device (a GPU's UUID, or "cpu"), across caches and users."""
    folder = DEVICE_LOCKS / f"trtmatrix-{quote(device, safe='')}.lock"
    waiting = f"waiting for another run to finish with {'the CPU' if device == 'cpu' else device}"
    with ExitStack() as stack:
        try:
            with suppress(FileExistsError):
                folder.mkdir()
                folder.chmod(0o755)  # Whatever the umask, other users must be able to open it.
            stack.enter_context(locked(folder, on_wait=lambda: progress(waiting)))
        except OSError as error:
            raise UnavailableError(f"Cannot lock {device} with {folder}: {error.strerror}.") from error
        yield


@contextmanager
def cache_in_use(cache: Cache) -> Iterator[None]:
    """Held by every run. Nothing is removed from the cache meanwhile."""
    with ExitStack() as stack:
        try:
            cache.create()
            stack.enter_context(locked(cache.root / CACHE_LOCK, shared=True))
            close_to_others(cache)
        except OSError as error:
            raise UnavailableError(
                f"Cannot use the cache at {cache.root}: {error.strerror}. TRTMATRIX_CACHE moves it."
            ) from error
        with writing_to(cache.root):
            yield


@contextmanager
def cache_alone(cache: Cache) -> Iterator[None]:
    """Keeps runs out while entries are removed. Raises BusyError if one is using the cache."""
    with locked(cache.root / CACHE_LOCK, on_wait=refuse):
        yield
        (cache.root / CACHE_LOCK).unlink()  # An emptied cache holds nothing of ours.
