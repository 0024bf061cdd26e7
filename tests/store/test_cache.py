import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.store.processes import holder
from trtmatrix.store.cache import MANIFEST, content_digest
from trtmatrix.store.locks import cache_in_use

HALF_MADE = """
def make(folder):
    (folder / "half").write_text("theirs")
    hold()
Cache(Path(argument)).entry("engines", 1, make)
"""

FULL_DISK = """
import errno, sys
from pathlib import Path
from trtmatrix.store.cache import Cache
from trtmatrix.store.files import write_atomically

disk = Path(sys.argv[1])
cache = Cache(disk / "cache")
write_atomically(disk / "results.json", "old")
for attempt in (
    lambda: cache.entry("engines", 1, lambda folder: (folder / "big").write_bytes(bytes(1 << 20))),
    lambda: write_atomically(disk / "results.json", "x" * (1 << 20)),
):
    try:
        attempt()
    except OSError as error:
        print(errno.errorcode[error.errno])
print(cache.find("engines", 1), (disk / "results.json").read_text(), len(list(disk.iterdir())))
print((cache.entry("engines", 1, lambda folder: (folder / "small").write_text("fits")) / "small").read_text())
"""


def fill(folder):
    (folder / "engine").write_text("whole")


def test_an_entry_is_made_once_per_key(cache):
    made = []
    folders = [
        cache.entry("engines", key, made.append) for key in ({"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 2})
    ]
    assert folders[0] == folders[1] != folders[2]
    assert len(made) == 2
    assert cache.root.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "engine").write_text("who"),
        lambda folder: (folder / "engine").unlink(),
        lambda folder: (folder / MANIFEST).unlink(),
        lambda folder: (folder / MANIFEST).write_text(""),
        lambda folder: (folder / MANIFEST).write_text("[1]"),
        lambda folder: (folder / MANIFEST).write_bytes(b"\xff\x00\xfe"),
        lambda folder: (shutil.rmtree(folder), folder.write_text("a file")),
    ],
)
def test_a_damaged_entry_is_made_again(cache, damage):
    damage(cache.entry("engines", 1, fill))
    assert cache.find("engines", 1) is None
    assert (cache.entry("engines", 1, fill) / "engine").read_text() == "whole"


def test_entries_are_private_in_a_folder_that_is_not(cache):
    cache.root.mkdir(mode=0o755)
    (cache.root / "mine").mkdir(mode=0o755)
    cache.entry("settings", 1, fill).parent.chmod(0o755)  # As release 0.1 left it.
    with cache_in_use(cache):
        cache.entry("engines", 1, fill)
        cache.scratch(cache.root)
    modes = {path.name: path.stat().st_mode & 0o777 for path in (cache.root, *cache.root.glob("[!.]*"))}
    assert modes == {cache.root.name: 0o755, "mine": 0o755} | dict.fromkeys(
        ("settings", "engines", "scratch"), 0o700
    )


def test_a_failed_maker_leaves_no_entry(cache):
    def make(folder):
        fill(folder)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.entry("engines", 1, make)
    assert not list(cache.root.rglob("engine"))


def test_a_second_process_gets_the_first_ones_entry(cache):
    with ThreadPoolExecutor() as pool, holder(HALF_MADE, cache.root) as first:
        assert cache.find("engines", 1) is None
        second = pool.submit(cache.entry, "engines", 1, fill)
        first.stdin.close()
        assert {path.name for path in second.result().iterdir()} == {MANIFEST, "half"}


def test_a_killed_maker_is_replaced(cache):
    with ThreadPoolExecutor() as pool, holder(HALF_MADE, cache.root) as first:
        second = pool.submit(cache.entry, "engines", 1, fill)
        first.kill()
        assert {path.name for path in second.result().iterdir()} == {MANIFEST, "engine"}


def test_a_full_disk_loses_nothing_and_leaves_nothing(tmp_path):
    mount = 'mount -t tmpfs -o size=64k tmpfs "$0" && exec "$@"'
    small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, tmp_path]
    if not shutil.which("unshare") or subprocess.run([*small_disk, "true"], capture_output=True).returncode:
        pytest.skip("mounting a tmpfs is not permitted")
    output = subprocess.check_output([*small_disk, sys.executable, "-c", FULL_DISK, tmp_path], text=True)
    assert output.splitlines() == ["ENOSPC", "ENOSPC", "None old 2", "fits"]


def test_a_folders_digest_covers_names_and_bytes(tmp_path):
    (tmp_path / "a").write_text("1")
    digests = {content_digest(tmp_path)}
    (tmp_path / "a").write_text("2")
    digests.add(content_digest(tmp_path))
    (tmp_path / "a").rename(tmp_path / "b")
    assert len(digests | {content_digest(tmp_path)}) == 3
