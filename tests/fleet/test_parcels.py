import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.matrix.harness import HOST, normal, save_model, small_network, write_matrix
from trtmatrix.config.loading import load_settings
from trtmatrix.config.plan import expand, plan_cells
from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import UnavailableError
from trtmatrix.fleet.exchange import FileExchange
from trtmatrix.fleet.parcels import pack, unpack
from trtmatrix.fleet.parts import Order, orders_of
from trtmatrix.fleet.placement import Placement
from trtmatrix.prepare.materials import Materials
from trtmatrix.store.cache import Cache


@pytest.fixture
def packed(tmp_path, cache):
    """The inputs are the project's own folder, which also holds the expected outputs and a secret."""
    (project := tmp_path / "project").mkdir()
    model = small_network(project) | {"inputs": ".", "expected": "expected.npz"}
    np.savez(project / "expected.npz", y=normal(4, 64))
    (project / "token.txt").write_text("secret")
    write_matrix(project, model, {"only": HOST})
    settings = load_settings(project / "matrix.yaml")
    order = pack(
        Materials(settings, cache, print), orders_of(settings, plan_cells(settings, expand(settings)))["m"]
    )
    return order, {content: Path(path).read_bytes() for path, content in order.files["models.m"].items()}


def test_only_what_a_run_reads_travels_and_it_travels_once(tmp_path, packed):
    order, contents = packed
    assert sorted(Path(path).name for path in order.files["models.m"]) == [
        "expected.npz",
        "inputs.npz",
        "model.onnx",
    ]
    shutil.rmtree(tmp_path / "project")
    node = Cache(tmp_path / "node")
    for _ in range(2):
        moved, _ = unpack(order, node, lambda content: [contents.pop(content)])
    (batch,) = Materials(moved.settings, node, print).dataset("m", "default").batches
    assert batch.expected


def test_a_file_that_changed_on_the_way_is_refused(tmp_path, packed):
    with pytest.raises(UnavailableError, match="changed during the run"):
        unpack(packed[0], Cache(tmp_path / "node"), lambda _: [b"something else"])


@pytest.mark.parametrize("path", ["cells/../../x", "results.json", "cells"])
def test_a_node_writes_only_into_its_parts_folders(tmp_path, path):
    with pytest.raises(ValueError, match="no file of a part"):
        FileExchange({}, str(tmp_path / "incoming")).append(1, path, 0, b"")


@pytest.mark.parametrize(
    ("gpus", "optional", "asked"),
    [(2, False, (1, 0)), (2, True, (1, 0)), (0, False, (1, 0)), (0, True, (0, 8))],
)
def test_a_part_holds_a_whole_gpu_or_else_a_whole_node(gpus, optional, asked):
    node = {"Alive": True, "Labels": {}, "Resources": {"CPU": 8, "GPU": gpus}}
    placement = Placement.of({}, [Environment(optional=optional)], [node])
    assert (placement.gpus, placement.cpus) == asked


def test_the_data_of_each_shape_travels_whatever_its_names(tmp_path, cache):
    (project := tmp_path / "project").mkdir()
    model = save_model(project, "g (float[N, 4] x) => (float[N, 4] output) { output = Neg(x) }")
    normal(2, 4).tofile(project / "y.bin")
    (project / "make.py").write_text("import numpy\ndef rows(): yield numpy.ones((2, 4))")
    data = {"count": {"inputs": "make.py:rows", "expected": {"files": {"output": "y.bin"}}}}
    write_matrix(project, model | {"data": data}, {"only": HOST})
    settings = load_settings(project / "matrix.yaml")
    order = pack(Materials(settings, cache, print), Order(settings=settings, cells=[]))
    contents = {content: Path(path).read_bytes() for path, content in order.files["models.m"].items()}
    shutil.rmtree(project)
    moved, _ = unpack(order, node := Cache(tmp_path / "node"), lambda content: [contents[content]])
    assert Materials(moved.settings, node, print).dataset("m", "count").batches[0].expected
