"""The GPUs are made up and the cells run on the CPU. The processes, files and results are real."""

import numpy as np
import pytest

from tests.matrix.harness import HOST, normal, small_network, write_matrix
from trtmatrix.config.loading import load_settings
from trtmatrix.config.plan import expand, plan_cells
from trtmatrix.fleet import gpus
from trtmatrix.launch.host import Gpu
from trtmatrix.prepare.materials import Materials

PRESENT = [Gpu(index, f"GPU-{index}", name, "1", (9, 0), 1) for index, name in enumerate("ABA")]


def load(folder, environment):
    model = small_network(folder)
    np.savez(folder / "other.npz", x=normal(2, 64))
    models = {"one": model, "two": model | {"inputs": "other.npz"}}
    write_matrix(folder, None, {"only": environment}, models=models)
    return load_settings(folder / "matrix.yaml")


@pytest.mark.slow
def test_models_get_a_gpu_each_and_resuming_repeats_only_what_changed(tmp_path, cache, monkeypatch):
    monkeypatch.setattr(gpus, "_usable", lambda *_: PRESENT[::2])
    settings = load(tmp_path, HOST)

    def measure():
        return gpus.measure(
            Materials(settings, cache, print),
            plan_cells(settings, expand(settings)),
            tmp_path / "out",
            resume=True,
        )

    first = measure()
    assert {host.name.rpartition(", ")[2] for host in first.hosts} == {"GPU 0", "GPU 2"}
    assert all((tmp_path / "out" / cell.folder / "worker.log").exists() for cell in first.cells)
    np.savez(tmp_path / "other.npz", x=normal(3, 64))
    assert [old == new for old, new in zip(first.cells, measure().cells, strict=True)] == [True, False]


@pytest.mark.parametrize(
    ("choice", "used"),
    [({}, [0, 2]), ({"gpu": "1"}, []), ({"env": {"CUDA_VISIBLE_DEVICES": "1"}}, []), (HOST, [])],
)
def test_only_like_gpus_are_used_and_only_if_the_matrix_chooses_none(tmp_path, monkeypatch, choice, used):
    monkeypatch.setattr(gpus, "visible_gpus", lambda _: PRESENT)
    settings = load(tmp_path, {"python": "python3"} | choice)
    assert [gpu.index for gpu in gpus._usable(settings, plan_cells(settings, expand(settings)))] == used
