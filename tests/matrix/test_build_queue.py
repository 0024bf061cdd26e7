"""How builds share a GPU and their kernel times. A stand-in builder on ONNX Runtime keeps a record."""

import json
import os
import pty
import re
import subprocess
import sys
from itertools import combinations

from tests.matrix.harness import finish, normal, planted, run, save_model, small_network, start, write_matrix

_BUILDER = """
import abc, json, sys

def graft(cls):
    if cls.__name__ != "OnnxRuntime":
        return
    describe = cls.describe
    precisions = dict.fromkeys({precisions}, ["graph"])
    cls.describe = lambda self, options: dict(describe(self, options), builds="timed", precisions=precisions)

    def build(self, job, folder):
        gpu_use = next(module for name, module in sys.modules.items() if name.endswith(".gpu_use"))
        known = sorted({{name for file in job.timing_caches for name in open(file).read().split()}})
        if {poisoned} and known:
            raise RuntimeError("a timing cache misled it")
        stretches = []
        for use, seconds in {phases}:
            gpu_use.announce(use)
            start = time.monotonic()
            time.sleep(seconds)
            stretches.append((use, start, time.monotonic()))
        (folder / "plan").write_text(str(os.getpid()))
        (folder / "timing.cache").write_text(" ".join([*known, job.precision]))
        with open({record!r}, "a") as record:
            entry = dict(name={name!r}, precision=job.precision, known=known, did=stretches)
            print(json.dumps(entry), file=record)
        return {{}}

    cls.build = build

abc.ABC.__init_subclass__ = classmethod(graft)
"""
TIMES_KERNELS = [("idle", 0.3), ("timing", 0.3)] * 3
COMPILES = [("compiling", 3), ("timing", 0.05)]
ONE_BUILD = {"precisions": ["fp32", "fp16"], "determinism": {"builds": 1, "threads": 1}}


def builder(folder, name, phases, poisoned=False, precisions=("fp32", "fp16")):
    settings = planted(folder, "pass", name)
    with (folder / name / "sitecustomize.py").open("a") as file:
        file.write(
            _BUILDER.format(
                record=str(folder / "record"),
                name=name,
                phases=phases,
                poisoned=poisoned,
                precisions=precisions,
            )
        )
    return settings


def builds(folder):
    """Those since the last call, in the order that they ended."""
    lines = (folder / "record").read_text().splitlines()
    (folder / "record").write_text("")
    return list(map(json.loads, lines))


def overlap(one, other, use=None):
    return any(
        use in (None, a[0]) and use in (None, b[0]) and max(a[1], b[1]) < min(a[2], b[2])
        for a in one["did"]
        for b in other["did"]
    )


def test_releases_build_together_but_time_in_turns_and_share_nothing(tmp_path, cache):
    environments = {name: builder(tmp_path, name, TIMES_KERNELS) for name in ("old", "new")}
    assert run(tmp_path, cache, small_network(tmp_path), environments, **ONE_BUILD).code == 0
    made = builds(tmp_path)
    assert any(overlap(*pair) for pair in combinations(made, 2))
    assert not any(overlap(*pair, "timing") for pair in combinations(made, 2))
    for name in environments:
        first, second = (build for build in made if build["name"] == name)
        assert (first["known"], second["known"]) == ([], [first["precision"]])


def test_retrained_weights_start_from_the_last_runs_times_and_a_check_for_luck_from_none(tmp_path, cache):
    only = {"only": builder(tmp_path, "only", [("timing", 0)])}
    run(tmp_path, cache, small_network(tmp_path), only, **ONE_BUILD)
    assert len(builds(tmp_path)) == 2
    text = "g (float[N, 64] x) => (float[N, 64] y) { y = MatMul(x, w) }"
    retrained = save_model(tmp_path, text, {"w": normal(64, 64, seed=9)}, {"x": normal(4, 64)})
    run(tmp_path, cache, retrained, only, determinism={"builds": 2})
    assert [build["known"] for build in builds(tmp_path)] == [["fp16", "fp32"], []]


def test_fp32_shares_no_times_with_builds_that_may_use_tf32(tmp_path, cache):
    only = {"only": builder(tmp_path, "only", [("timing", 0)], precisions=("fp32", "tf32", "fp16"))}
    for precision in ("fp16", "fp32"):
        run(tmp_path, cache, small_network(tmp_path), only, **ONE_BUILD | {"precisions": [precision]})
    assert [build["known"] for build in builds(tmp_path)] == [[], []]


def test_precisions_do_not_wait_for_a_build_that_only_compiles(tmp_path, cache):
    run(tmp_path, cache, small_network(tmp_path), {"only": builder(tmp_path, "only", COMPILES)}, **ONE_BUILD)
    assert overlap(*builds(tmp_path), "compiling")


def test_a_release_is_not_blamed_for_a_timing_cache_of_ours(tmp_path, cache):
    only = {"only": builder(tmp_path, "only", [("timing", 0)], poisoned=True)}
    assert run(tmp_path, cache, small_network(tmp_path), only, **ONE_BUILD).code == 0


def test_waiting_for_the_gpu_is_no_hang_and_no_build_time(tmp_path, cache):
    environments = {name: builder(tmp_path, name, [("idle", 0.5), ("timing", 3)] * 2) for name in "ab"}
    settings = {"determinism": {"builds": 1}, "budgets": {"explain": 0, "step": 9}}
    outcome = run(tmp_path, cache, small_network(tmp_path), environments, **settings)
    assert outcome.code == 0
    assert all(7 <= outcome.cell(name)["build"]["seconds"] < 8.5 for name in environments)
    assert "building; about" in outcome.output
    plan = finish(start(tmp_path, cache, "plan"), tmp_path).output
    assert re.search(r"takes about 2[05] s after any downloads, or about 5 s if no engine", plan)


def test_a_terminal_shows_which_cells_are_building_and_which_wait(tmp_path, cache):
    only = {"only": builder(tmp_path, "only", [("timing", 2.5)])}
    write_matrix(tmp_path, small_network(tmp_path), only, **ONE_BUILD)
    screen, terminal = pty.openpty()
    variables = os.environ | {"TRTMATRIX_CACHE": str(cache.root), "TERM": "xterm", "COLUMNS": "100"}
    command = [sys.executable, "-m", "trtmatrix", "run"]
    with subprocess.Popen(command, cwd=tmp_path, env=variables, stdout=subprocess.DEVNULL, stderr=terminal):
        os.close(terminal)
        shown = b""
        try:
            while chunk := os.read(screen, 1 << 16):
                shown += chunk
        except OSError:  # How a terminal says that its other end has closed.
            os.close(screen)
    assert b"0 of 2 cells checked, 1 building, 1 queued; about" in shown
    assert b"building        m/only/fp" in shown
