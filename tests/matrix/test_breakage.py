"""Things break, and nothing is lost, left running, or passed by accident."""

import os
import signal
import subprocess

import psutil
import pytest

from tests.disks import small_disk
from tests.matrix.harness import (
    HOST,
    eventually,
    finish,
    planted,
    read_until,
    run,
    small_network,
    start,
    upgrade,
    write_matrix,
)

# Once a worker is stuck, the command is killed as soon as it has sent so many signals.
DIES_AFTER_SIGNALS = """
import itertools, os, signal

kill, sent = os.kill, itertools.count(1)


def counted(send):
    def sending(target, number):
        try:
            send(target, number)
        finally:
            if number and os.path.exists("stuck") and next(sent) == {count}:
                kill(os.getpid(), signal.SIGKILL)

    return sending


os.kill, os.killpg = counted(os.kill), counted(os.killpg)
"""


def workers(cache):
    """Every spawner and worker of runs with this cache."""
    found = []
    for process in psutil.process_iter(["cmdline", "cwd"]):
        words = " ".join([*(process.info["cmdline"] or []), process.info["cwd"] or ""])
        if "boot.py" in words and str(cache.root) in words:
            found.append(process)
    return found


def counting(folder):
    """An environment that notes each of its processes, and the file with the notes."""
    return planted(
        folder, f"if call == 0: open({str(folder / 'starts')!r}, 'a').write('x')"
    ), folder / "starts"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("os.abort()", "crashed with SIGABRT"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "SIGKILL"),
        ("time.sleep(600)", "hung"),
        ("os._exit(0)", "exited with status 0"),
    ],
)
def test_a_worker_that_dies_or_hangs_is_recorded_and_the_others_go_on(tmp_path, cache, fault, cause):
    body = f"print('last words', flush=True); {fault}"
    outcome = upgrade(tmp_path, cache, small_network(tmp_path), body, budgets={"step": 20, "explain": 0})
    assert (outcome.code, outcome.cell("new")["status"], outcome.cell("old")["status"]) == (1, "failed", "ok")
    assert cause in outcome.findings("new")["failed"]
    assert "last words" in outcome.cell("new")["log_excerpt"]
    assert not workers(cache)


def test_a_worker_killed_once_from_outside_is_not_the_releases_fault(tmp_path, cache):
    mark = str(tmp_path / "killed")
    body = f"if not os.path.exists({mark!r}): open({mark!r}, 'w'); os.kill(os.getpid(), signal.SIGKILL)"
    assert upgrade(tmp_path, cache, small_network(tmp_path), body).code == 0


def test_a_worker_killed_while_its_runtime_loads_is_not_the_releases_fault(tmp_path, cache):
    (tmp_path / "doomed").mkdir()
    (tmp_path / "doomed/onnxruntime.py").write_text("import os; os.kill(os.getpid(), 9)")
    environments = {"old": HOST, "new": HOST | {"env": {"PYTHONPATH": str(tmp_path / "doomed")}}}
    outcome = run(tmp_path, cache, small_network(tmp_path), environments)
    assert outcome.code == 3
    assert "SIGKILL" in outcome.cell("new")["undecided"]


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_worker_that_is_told_to_stop_leaves_its_cell_undecided_until_resumed(tmp_path, cache, name):
    (mark := tmp_path / "stop").touch()
    body = f"if os.path.exists({str(mark)!r}): os.kill(os.getpid(), signal.{name})"
    stopped = upgrade(tmp_path, cache, small_network(tmp_path), body)
    assert (stopped.code, stopped.findings("new")) == (3, {})
    assert name in stopped.cell("new")["undecided"]
    mark.unlink()
    assert finish(start(tmp_path, cache, "run", "--out", "out", "--resume"), tmp_path).code == 0


@pytest.mark.parametrize("stage", ["running", "fresh processes"])
@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name
)
def test_an_interrupted_run_leaves_nothing_running_and_resumes(tmp_path, cache, number, stage):
    environment, starts = counting(tmp_path)
    write_matrix(tmp_path, small_network(tmp_path), {"old": HOST, "new": environment})
    process = start(tmp_path, cache, "run", "--out", "out")
    read_until(process, stage)
    process.send_signal(number)
    stopped = finish(process, tmp_path)
    assert stopped.code == (-number if number == signal.SIGKILL else 3)
    eventually(lambda: not workers(cache))
    if number != signal.SIGKILL:
        assert (stopped.results["verdict"], stopped.results["complete"]) == ("undecided", False)

    starts.write_text("")
    resumed = finish(start(tmp_path, cache, "run", "--out", "out", "--resume"), tmp_path)
    assert (resumed.code, resumed.results["complete"]) == (0, True)
    assert resumed.cell("new")["latency"]["rounds"] == resumed.cell("old")["latency"]["rounds"] > 0
    if stage != "running":
        assert "running" not in resumed.output
        assert starts.read_text() == "x"


def hanging(folder, cache):
    """A run whose worker is stuck where no Python code can end it."""
    mark = folder / "stuck"
    body = f"open({str(mark)!r}, 'w'); import ctypes; ctypes.PyDLL(None).pause()"
    write_matrix(folder, small_network(folder), {"only": planted(folder, body)})
    process = start(folder, cache, "run", "--out", "out")
    eventually(mark.exists)
    return process


def test_a_hung_worker_ends_when_all_above_it_are_killed(tmp_path, cache):
    process = hanging(tmp_path, cache)
    process.send_signal(signal.SIGSTOP)
    for spawner in psutil.Process(process.pid).children():
        spawner.kill()
    process.kill()
    finish(process, tmp_path)
    eventually(lambda: not workers(cache))


@pytest.mark.parametrize("signals", [1, 2])
def test_a_run_that_is_killed_while_it_cleans_up_leaves_nothing_running(
    tmp_path, cache, monkeypatch, signals
):
    (tmp_path / "sitecustomize.py").write_text(DIES_AFTER_SIGNALS.format(count=signals))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    process = hanging(tmp_path, cache)
    process.send_signal(signal.SIGINT)
    assert finish(process, tmp_path).code == -signal.SIGKILL
    eventually(lambda: not workers(cache))


def test_resuming_a_finished_run_repeats_only_what_has_changed(tmp_path, cache):
    environment, starts = counting(tmp_path)
    model = small_network(tmp_path)
    first = run(tmp_path, cache, model, {"only": environment}).results["cells"]
    starts.write_text("")
    assert run(tmp_path, cache, model, {"only": environment}, "--resume").results["cells"] == first
    assert not starts.read_text()
    changed = run(tmp_path, cache, small_network(tmp_path, rows=6), {"only": environment}, "--resume")
    assert changed.cell("only")["accuracy"]["samples"] == 6


def test_corrupt_cache_entries_are_made_again(tmp_path, cache):
    model = small_network(tmp_path)
    assert run(tmp_path, cache, model, {"only": HOST}, precisions=["fp16"]).code == 0
    for file in [*cache.root.rglob("*.npy"), *cache.root.rglob("*.onnx")]:
        file.write_bytes(file.read_bytes()[:-64] + b"\x7f" * 64)
    assert run(tmp_path, cache, model, {"only": HOST}, precisions=["fp16"]).code == 0


def test_two_runs_at_once_share_one_cache(tmp_path, cache):
    write_matrix(tmp_path, small_network(tmp_path), {"only": HOST}, precisions=["fp16"])
    processes = [start(tmp_path, cache, "run") for _ in range(2)]
    assert [finish(process, tmp_path).code for process in processes] == [0, 0]
    assert len(list((tmp_path / "reports").glob("2*/report.html"))) == 2


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
@pytest.mark.parametrize("size", ["64k", "200k", "320k"])
def test_a_full_disk_is_undecided_and_the_run_resumes_once_there_is_room(tmp_path, cache, size):
    cache.root.mkdir()
    with small_disk(cache.root, size):
        model, environments = small_network(tmp_path, rows=64), {"old": HOST, "new": HOST}
        assert run(tmp_path, cache, model, environments).code == 3
        subprocess.run(["mount", "-o", "remount,size=64m", cache.root], check=True)
        assert run(tmp_path, cache, model, environments, "--resume").code == 0
