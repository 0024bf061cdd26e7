"""Whole matrices in real containers."""

import signal

import pytest

from tests.matrix.harness import (
    CASES,
    eventually,
    finish,
    read_until,
    release,
    run,
    save_model,
    small_network,
    start,
    write_matrix,
)
from trtmatrix.launch.docker_client import connect

pytestmark = pytest.mark.docker


def containers_of(process):
    return connect().containers.list(
        all=True, filters={"label": f"trtmatrix.pid={process.pid}"}, ignore_removed=True
    )


@pytest.fixture
def container(base_image):
    return lambda version, **more: release(version) | {"image": base_image} | more


def test_a_real_defect_is_found_between_two_containers(tmp_path, shared_cache, container):
    case = CASES / "pad-avgpool-fusion"
    model = {"path": str(case / "model.onnx"), "inputs": str(case / "inputs.npz")}
    outcome = run(tmp_path, shared_cache, model, {"good": container("1.21.1"), "bad": container("1.20.1")})
    assert outcome.code == 1
    assert "inaccurate" in outcome.findings("bad")
    assert outcome.cell("good")["latency"]["median_ms"] > 0
    environments = outcome.results["environments"]
    assert [own["versions"]["runtime"] for own in environments] == ["1.21.1", "1.20.1"]
    assert environments[0]["digest"] != environments[1]["digest"]


def test_a_worker_that_runs_out_of_memory_is_recorded(tmp_path, shared_cache, container):
    text = """g (float[1] x) => (float y) { size = Constant<value = int64[1] {150000000}>()
        wide = Expand(x, size) y = ReduceMax<keepdims = 0>(wide) }"""
    environments = {"roomy": container("1.21.1"), "tight": container("1.21.1", docker={"memory": "300m"})}
    outcome = run(tmp_path, shared_cache, save_model(tmp_path, text), environments)
    assert (outcome.code, outcome.cell("roomy")["status"]) == (1, "ok")
    assert "out of memory" in outcome.findings("tight")["failed"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_no_container_outlives_an_interrupted_run(tmp_path, shared_cache, container, number):
    write_matrix(tmp_path, small_network(tmp_path), {"only": container("1.21.1")})
    process = start(tmp_path, shared_cache, "run", "--out", "out")
    read_until(process, "fresh processes")
    assert containers_of(process)
    process.send_signal(number)
    assert finish(process, tmp_path).code != 0
    eventually(lambda: not containers_of(process))
    assert finish(start(tmp_path, shared_cache, "run", "--out", "out", "--resume"), tmp_path).code == 0


def test_a_container_that_is_stopped_under_a_run_leaves_it_undecided(tmp_path, shared_cache, container):
    """What a restart of the daemon does to a run."""
    write_matrix(tmp_path, small_network(tmp_path), dict.fromkeys(("old", "new"), container("1.21.1")))
    process = start(tmp_path, shared_cache, "run", "--out", "out")
    read_until(process, "fresh processes")
    for own in containers_of(process):
        own.kill(signal.SIGTERM)
    assert finish(process, tmp_path).code == 3
    resumed = finish(start(tmp_path, shared_cache, "run", "--out", "out", "--resume"), tmp_path)
    assert resumed.code == 0
    assert "running" not in resumed.output
