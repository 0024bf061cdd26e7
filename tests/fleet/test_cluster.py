import signal
import subprocess
import sys

import numpy as np
import onnx
import pytest

from tests.fleet.cluster import free_port, wait_until
from tests.matrix.harness import HOST, finish, normal, planted, run, small_network, start, write_matrix
from tests.matrix.test_runs import without_gpu
from trtmatrix.fleet.exchange import CHUNK_BYTES
from trtmatrix.graph.staging import stage_graph

BIG = {"big": {"kind": "big"}}
# Tells the test which node runs it, and stalls there for as long as the test likes.
STALLS = """
open({folder!r} + "/seen-" + os.path.basename(os.environ["CUDA_TEST_NODE"]), "w").close()
while feed["x"].shape[0] == 5 and os.path.exists({folder!r} + "/stall"):
    time.sleep(0.1)
"""


def models(folder, **rows):
    found = {}
    for name, count in rows.items():
        (folder / name).mkdir()
        found[name] = {key: f"{name}/{file}" for key, file in small_network(folder / name, count).items()}
    return found


def launch(folder, cache, cluster, *arguments):
    return start(folder, cache, "run", "--out", "out", "--ray", cluster.address, *arguments)


def on_cluster(folder, cache, cluster, model, environments, **settings):
    write_matrix(folder, model, environments, **settings)
    return finish(launch(folder, cache, cluster), folder)


def findings(outcome):
    return {
        (cell["model"], cell["environment"], cell["precision"]): (
            cell["status"],
            cell["accuracy"],
            {name: probe["distinct"] > 1 for name, probe in cell["determinism"].items()},
            [(own["kind"], own["severity"]) for own in cell["findings"]],
        )
        for cell in outcome.results["cells"]
    }


def stalling(folder):
    (folder / "stall").touch()
    return {"only": planted(folder, STALLS.format(folder=str(folder)))}


def workers(cluster, *names):
    commands = (" ".join(own.info["cmdline"] or []) for name in names for own in cluster.processes(name))
    return [command for command in commands if "boot.py" in command or "fleet.process" in command]


def test_findings_are_those_of_a_local_run_and_files_travel_once(tmp_path, cache, cluster):
    environments = {
        "old": HOST,
        "wrong": planted(tmp_path, "return [y + 1 for y in outputs]", "wrong"),
        "varying": planted(tmp_path, "return [y + (call % 4 == 1) for y in outputs]", "varying"),
    }
    settings = {"models": models(tmp_path, one=4, two=3)}
    local = findings(run(tmp_path, cache, None, environments, **settings))
    fleet = on_cluster(tmp_path, cache, cluster, None, environments, **settings)
    assert fleet.code == 1
    assert findings(fleet) == local
    assert {"inaccurate", "nondeterministic"} <= {kind for *_, own in local.values() for kind, _ in own}
    assert all((fleet.folder / cell["folder"] / "worker.log").exists() for cell in fleet.results["cells"])
    assert fleet.results["models"][0]["source"] == str(tmp_path / "one/model.onnx")
    # Each node got the one model that both share, and the inputs of its own part.
    assert [len(list(cluster.cache(name).glob("received/*/content"))) for name in "ab"] == [2, 2]


def test_each_target_runs_the_whole_matrix_without_the_users_folder(tmp_path, cache, cluster):
    cluster.add("c", "small")
    model = small_network(tmp_path)
    graph = onnx.load(tmp_path / "model.onnx")
    onnx.save(graph, tmp_path / "model.onnx", save_as_external_data=True, location="weights.bin")
    (tmp_path / "neighbour.py").write_text("ROWS = 4")
    (tmp_path / "data.py").write_text(
        "import numpy, neighbour\ndef batches(): yield {'x': numpy.ones((neighbour.ROWS, 64), 'f')}"
    )
    (tmp_path / "score.py").write_text(
        f"def away(*_):\n    print('chatter')\n    return float(not __file__.startswith({str(tmp_path)!r}))"
    )
    model |= {"inputs": "data.py:batches", "metrics": ["score.py:away"]}
    targets = BIG | {"small one": {"kind": "in(small,tiny)"}}
    outcome = on_cluster(tmp_path, cache, cluster, model, {"only": HOST}, targets=targets)
    results = outcome.results
    assert outcome.code == 0
    for records in ("cells", "hosts", "environments"):
        assert [own["target"] for own in results[records]] == list(targets)
    assert len({cell["folder"] for cell in results["cells"]}) == 2
    assert [cell["accuracy"]["metrics"][0]["value"] for cell in results["cells"]] == [1, 1]
    assert results["models"][0]["digest"] == stage_graph(tmp_path / "model.onnx", cache).digest
    assert "small one: pass" in outcome.output
    cluster.kill("c")


def test_each_model_holds_one_gpu_and_large_files_arrive_whole(tmp_path, cache, cluster):
    """Ray only counts GPUs, so a node can offer two that it does not have."""
    cluster.add("g", "dual", gpus=2)
    (tmp_path / "score.py").write_text(
        "import os\ndef gpu(*_): return float(os.environ['CUDA_VISIBLE_DEVICES'])"
    )
    both = {name: own | {"metrics": ["score.py:gpu"]} for name, own in models(tmp_path, x=4, y=4).items()}
    np.savez(tmp_path / "x/inputs.npz", x=normal(40_000, 64))
    assert (tmp_path / "x/inputs.npz").stat().st_size > CHUNK_BYTES
    environments = {"cpu": HOST, "gpu": {"python": sys.executable, "optional": True}}
    outcome = on_cluster(
        tmp_path, cache, cluster, None, environments, models=both, targets={"t": {"kind": "dual"}}
    )
    cells = [cell for cell in outcome.results["cells"] if cell["environment"] == "cpu"]
    assert sorted(cell["accuracy"]["metrics"][0]["value"] for cell in cells) == [0, 1]
    cluster.kill("g")


@without_gpu
def test_a_node_settles_what_it_skips_and_adds_the_baseline_that_this_needs(tmp_path, cache, cluster):
    cpu = HOST | {"baseline": "trt"}
    environments = {"trt": {"tensorrt": "10", "optional": True}, "first": cpu, "second": cpu}
    write_matrix(tmp_path, small_network(tmp_path), environments, targets=BIG)
    outcome = finish(launch(tmp_path, cache, cluster, "--only", "second"), tmp_path)
    assert (outcome.code, outcome.cell("second")["baseline"]) == (0, "first")
    assert outcome.cell("trt")["failure"]["cause"] == "optional"


def test_a_repro_bundle_comes_back(tmp_path, cache, cluster):
    environments = {
        "old": HOST,
        "new": planted(tmp_path, "return [y + (y.shape == (4, 64)) for y in outputs]"),
    }
    settings = {"targets": BIG, "budgets": {"explain": 120}}
    outcome = on_cluster(tmp_path, cache, cluster, small_network(tmp_path), environments, **settings)
    (bundle,) = {own["bundle"] for own in outcome.cell("new")["explanations"]} - {None}
    assert bundle.startswith("repro/big")
    assert (outcome.folder / bundle / "repro.py").exists()


def test_a_lost_nodes_model_runs_again_elsewhere(tmp_path, cache, cluster):
    cluster.add("d", "frail")
    write_matrix(tmp_path, small_network(tmp_path, 5), stalling(tmp_path), targets={"t": {"kind": "frail"}})
    process = launch(tmp_path, cache, cluster)
    wait_until((tmp_path / "seen-d").exists)
    cluster.add("e", "frail")
    cluster.kill("d")
    (tmp_path / "stall").unlink()
    assert finish(process, tmp_path).code == 0
    assert (tmp_path / "seen-e").exists()
    cluster.kill("e")


def test_ctrl_c_cleans_up_and_resume_runs_only_what_is_left(tmp_path, cache, cluster):
    write_matrix(tmp_path, None, stalling(tmp_path), models=models(tmp_path, quick=4, slow=5), targets=BIG)
    process = launch(tmp_path, cache, cluster)
    wait_until(
        lambda: list(tmp_path.glob("out/progress/" + "?" * 32)) and len(list(tmp_path.glob("seen-*"))) == 2
    )
    assert workers(cluster, "a", "b")
    process.send_signal(signal.SIGINT)
    stopped = finish(process, tmp_path)
    assert (stopped.code, stopped.results["complete"]) == (3, False)
    assert not workers(cluster, "a", "b")
    assert not [path for name in "ab" for path in cluster.cache(name).glob("scratch/*")]

    (tmp_path / "stall").unlink()
    before = stopped.results["cells"]
    resumed = finish(launch(tmp_path, cache, cluster, "--resume"), tmp_path)
    assert resumed.code == 0
    assert resumed.results["cells"][0]["latency"] == before[0]["latency"] is not None


def test_a_killed_command_leaves_nothing_running(tmp_path, cache, cluster):
    write_matrix(tmp_path, small_network(tmp_path, 5), stalling(tmp_path), targets=BIG)
    with launch(tmp_path, cache, cluster) as process:
        wait_until(lambda: list(tmp_path.glob("seen-*")))
        assert workers(cluster, "a", "b")
        process.kill()
    wait_until(lambda: not workers(cluster, "a", "b"))


def test_targets_without_a_fit_node_are_undecided_and_say_why(tmp_path, cache, cluster):
    (tmp_path / "older/trtmatrix-0.0.1.dist-info").mkdir(parents=True)
    (tmp_path / "older/trtmatrix-0.0.1.dist-info/METADATA").write_text("Name: trtmatrix\nVersion: 0.0.1\n")
    (tmp_path / "bare").mkdir()
    (tmp_path / "bare/sitecustomize.py").write_text("import sys; sys.modules['trtmatrix'] = None")
    for name in ("older", "bare"):
        cluster.add(name, name, PYTHONPATH=str(tmp_path / name))
    kinds = {name: name for name in ("older", "bare", "absent")} | {"mixed": "in(older,bare,big)"}
    targets = {name: {"kind": kind} for name, kind in kinds.items()}
    outcome = on_cluster(tmp_path, cache, cluster, small_network(tmp_path), {"only": HOST}, targets=targets)
    older, bare, absent, mixed = (cell["undecided"] for cell in outcome.results["cells"])
    assert (outcome.code, mixed) == (3, None)
    assert "has trtmatrix 0.0.1. Install trtmatrix" in older
    assert "has no working trtmatrix" in bare
    assert "No living node of the Ray cluster has the label kind=absent" in absent
    for name in ("older", "bare"):
        cluster.kill(name)


def test_a_mistake_that_shows_on_a_node_is_bad_input(tmp_path, cache, cluster):
    model = small_network(tmp_path) | {"keep_fp32": ["nothing"], "precisions": ["fp16"]}
    outcome = on_cluster(tmp_path, cache, cluster, model, {"only": HOST})
    assert outcome.code == 2
    assert "no node 'nothing'" in outcome.output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("address", "code", "message"),
    [("127.0.0.1:{}", 3, "No Ray cluster answers"), ("ray://127.0.0.1:{}", 2, "HOST:PORT")],
)
def test_a_wrong_address_is_refused(tmp_path, cache, address, code, message):
    outcome = run(
        tmp_path, cache, small_network(tmp_path), {"only": HOST}, "--ray", address.format(free_port())
    )
    assert outcome.code == code
    assert message in outcome.output


def test_local_runs_do_not_import_ray():
    check = "import sys, trtmatrix.commands.run; sys.exit('ray' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
