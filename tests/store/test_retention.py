import os
import shutil
import time

import pytest

from tests.checks.nights import night, store
from tests.store.processes import holder
from tests.store.test_cache import HALF_MADE
from trtmatrix.config.settings import Retention
from trtmatrix.store.cache import MANIFEST
from trtmatrix.store.locks import cache_in_use
from trtmatrix.store.retention import apply_retention
from trtmatrix.store.runs import MARKER, open_run, save_results


def age(path, days):
    os.utime(path, (time.time() - days * 86400,) * 2)


def entry(cache, key, days):
    folder = cache.entry("engines", key, lambda folder: (folder / "engine").write_bytes(bytes(1000)))
    age(folder / MANIFEST, days)
    return folder


def test_nothing_of_use_goes_by_default(tmp_path, cache):
    kept = [store(tmp_path, night(0)), store(tmp_path, night(1)), entry(cache, 1, days=900)]
    apply_retention(Retention(), tmp_path, cache, "matrix.yaml")
    assert all(path.exists() for path in kept)


def test_only_this_matrixs_oldest_runs_go(tmp_path, cache):
    reports = tmp_path / "reports"
    runs = [store(reports, night(n), name=f"2025-06-0{9 - n}_00-00-00") for n in range(5)]
    (runs[0] / "notes.txt").write_text("mine")
    copied = store(reports, night(-1))
    (copied / MARKER).unlink()
    (reports / "linked").symlink_to(store(tmp_path / "archive", night(-2)))
    others = [store(reports, night(n).model_copy(update={"matrix": "other.yaml"})) for n in (6, 7, 8)]
    kept = [*runs[3:], *others, copied, reports / "linked", store(reports, night(-3), name="sample")]

    apply_retention(Retention(runs=2), reports, cache, str(tmp_path / "matrix.yaml"))

    assert {file.parent for file in reports.glob("*/results.json")} == set(kept)
    assert [path.name for path in runs[0].iterdir()] == ["notes.txt"]
    assert not runs[1].exists()


def test_only_folders_that_we_named_go(tmp_path, cache):
    reports = tmp_path / "reports"
    with (
        open_run(None, reports, False) as named,
        open_run(reports / "2020-01-01_00-00-00", reports, False) as out,
    ):
        save_results(night(0), named)
        save_results(night(0), out)
    copies = [shutil.copytree(named, reports / name) for name in ("signed-off", f"{named.name}_2")]
    old_copy = store(reports, night(0), name="approved")
    with open_run(None, reports, False) as newest:
        save_results(night(-1), newest)  # The clock was set back.
    future = store(reports, night(1))
    apply_retention(Retention(runs=1), reports, cache, "matrix.yaml")
    assert set(reports.iterdir()) == {out, *copies, old_copy, newest, future, reports / "latest"}


@pytest.mark.parametrize(
    ("kinds", "limit", "left"),
    [("wp", 1, "wp"), ("wpp", 1, "w-p"), ("wip", 1, "w-p"), ("wpw", 1, "--w"), ("wpwpp", 2, "w-wpp")],
)
def test_partial_and_interrupted_runs_push_out_no_whole_one(tmp_path, cache, kinds, limit, left):
    fields = {"w": {}, "p": {"only": "fp16"}, "i": {"complete": False}}
    runs = [store(tmp_path, night(n).replace(**fields[kind])) for n, kind in enumerate(kinds)]
    apply_retention(Retention(runs=limit), tmp_path, cache, "matrix.yaml")
    assert [run.exists() for run in runs] == [kind != "-" for kind in left]


def test_a_run_in_progress_stays(tmp_path, cache):
    old = store(tmp_path, night(0))
    store(tmp_path, night(1))
    with open_run(old, tmp_path, True):
        apply_retention(Retention(runs=1), tmp_path, cache, "matrix.yaml")
    assert (old / "results.json").exists()
    apply_retention(Retention(runs=1), tmp_path, cache, "matrix.yaml")
    assert not old.exists()


def test_runs_that_died_early_push_out_no_real_one(tmp_path, cache):
    real = store(tmp_path, night(0))
    with open_run(None, tmp_path, False) as old, open_run(None, tmp_path, False) as new:
        os.utime(old / MARKER, (0, 0))
    apply_retention(Retention(runs=1), tmp_path, cache, "matrix.yaml")
    assert [path.exists() for path in (old, real, new)] == [False, True, True]


def test_the_entries_used_longest_ago_go_first(tmp_path, cache):
    entries = [entry(cache, key, days=10 - key) for key in range(4)]
    cache.find("engines", 0)
    (cache.root / "engines" / "mine.bin").write_bytes(bytes(9000))
    apply_retention(Retention(cache=2500), tmp_path, cache, "matrix.yaml")
    assert [path.exists() for path in entries] == [True, False, False, True]
    assert (cache.root / "engines" / "mine.bin").exists()


def test_nothing_leaves_a_cache_in_use(tmp_path, cache):
    folder = entry(cache, 1, days=1)
    with cache_in_use(cache):
        apply_retention(Retention(cache=1), tmp_path, cache, "matrix.yaml")
    assert folder.exists()


def test_leftovers_go_and_recent_scratch_stays(tmp_path, cache):
    with holder(HALF_MADE, cache.root):
        pass
    stale, recent = cache.scratch(tmp_path / "a"), cache.scratch(tmp_path / "b")
    for folder, days in ((stale, 8), (recent, 6)):
        folder.mkdir(parents=True)
        age(folder, days)
    apply_retention(Retention(), tmp_path, cache, "matrix.yaml")
    assert list(cache.root.glob("*/*")) == [recent]
