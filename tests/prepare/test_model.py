import os
import shutil
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import numpy as np
import onnx
import onnx_ir as ir
import pytest

from tests.prepare.models import normal, run, stage, write_model
from trtmatrix.core.errors import InputError, UnavailableError
from trtmatrix.graph import onnx_file
from trtmatrix.graph.staged import TensorSpec
from trtmatrix.graph.staging import derive_graph

DENSE = "g (float[N,32] x) => (float[N,32] y) { h = MatMul(x, w)  y = Relu(h) }"
X, W = normal(2, 32), normal(32, 32)


@pytest.fixture
def external(tmp_path):
    return write_model(tmp_path / "my modèle" / "m.onnx", DENSE, external=True, w=W)


def edit(path, change):
    model = onnx.load(path, load_external_data=False)
    change(model)
    path.write_bytes(model.SerializeToString())


def assert_dense(graph, weights=W):
    np.testing.assert_allclose(run(graph.path, {"x": X})[0], np.maximum(X @ weights, 0), atol=1e-5)


def test_the_copy_stands_alone_and_keeps_its_data_external(cache, external):
    graph = stage(cache, external).graph
    shutil.rmtree(external.parent)
    assert graph.path.is_relative_to(cache.root) and graph.path.stat().st_size < W.nbytes
    assert graph.inputs == (TensorSpec("x", "float32", ("N", 32)),)
    assert_dense(graph)


def test_a_second_run_parses_nothing_but_sees_changed_weights(cache, external, monkeypatch):
    first = stage(cache, external)
    with monkeypatch.context() as patch:
        patch.delattr(onnx_file, "parse")
        assert stage(cache, external) == first
    (external.parent / "weights.bin").write_bytes((-W).tobytes())
    assert_dense(stage(cache, external).graph, -W)


def test_a_file_that_changes_while_it_is_read_is_not_cached(cache, external, monkeypatch):
    parse = onnx_file.parse
    monkeypatch.setattr(onnx_file, "parse", lambda path: (os.utime(path, (1, 1)), parse(path))[1])
    with pytest.raises(InputError, match="changed while"):
        stage(cache, external)


def test_links_as_in_the_hugging_face_cache(cache, external, tmp_path):
    (tmp_path / "blobs").mkdir()
    for index, file in enumerate(list(external.parent.iterdir())):
        file.symlink_to(file.rename(tmp_path / "blobs" / str(index)))
    assert_dense(stage(cache, external).graph)


def test_nodes_get_unique_names_and_keep_their_own(cache, tmp_path):
    path = write_model(
        tmp_path / "m.onnx", "g (float[1] x) => (float[1] y) {a=Abs(x) b=Neg(a) c=Abs(b) y=Neg(c)}"
    )

    def rename(model):
        for node, name in zip(model.graph.node, ["", "Abs_0", "twin", "twin"], strict=True):
            node.name = name

    edit(path, rename)
    names = [node.name for node in onnx.load(stage(cache, path).graph.path).graph.node]
    assert names == ["Abs_0_1", "Abs_0", "twin", "twin_3"]


def test_plugins_stage_and_initializers_are_not_inputs(cache, tmp_path):
    text = "g (float[2] x, float[2] w) => (float[2] y) { y = acme.Plugin(x, w) }"
    assert [
        spec.name for spec in stage(cache, write_model(tmp_path / "m.onnx", text, w=normal(2))).inputs
    ] == ["x"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda whole: whole[: len(whole) // 2], "truncated"),
        (lambda _: b"", "is empty"),
        (lambda _: b"<!DOCTYPE html>", "not an ONNX model"),
        (lambda _: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
    ],
)
def test_broken_files(cache, tmp_path, content, cause):
    path = write_model(tmp_path / "m.onnx", DENSE, w=W)
    path.write_bytes(content(path.read_bytes()))
    with pytest.raises(InputError, match=f"models.m.path: .*{cause}"):
        stage(cache, path)


@pytest.mark.parametrize("damage", ["operator", "attribute"])
def test_a_damaged_node(cache, tmp_path, damage):
    path = write_model(tmp_path / "m.onnx", "g (float[2] x) => (float[2] y) { y = Softmax<axis=0>(x) }")
    if damage == "operator":
        path.write_bytes(path.read_bytes().replace(b"Softmax", b"S\xc3ftmax"))
    else:
        edit(path, lambda model: model.graph.node[0].attribute[0].ClearField("type"))
    with pytest.raises(InputError, match="node is damaged"):
        stage(cache, path)


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_data_outside_the_folder_is_refused(cache, external, tmp_path, way):
    outside = (external.parent / "weights.bin").rename(tmp_path / "outside.bin")
    (external.parent / "link").symlink_to(outside)
    location = {"relative": "../outside.bin", "absolute": str(outside), "link": "link"}[way]
    edit(external, lambda model: onnx_file.relocate(model, {"weights.bin": location}))
    with pytest.raises(InputError, match="leaves the model's folder"):
        stage(cache, external)


def test_short_or_missing_data(cache, external):
    (external.parent / "weights.bin").write_bytes(b"1234")
    with pytest.raises(InputError, match="4 of 4,096 bytes"):
        stage(cache, external)
    (external.parent / "weights.bin").unlink()
    with pytest.raises(InputError, match=r"weights\.bin does not exist"):
        stage(cache, external)


@pytest.mark.parametrize("kind", ["string[2]", "seq(float[2])", "map(int64, float[2])"])
def test_only_numeric_tensors_go_in_and_out(cache, tmp_path, kind):
    path = write_model(tmp_path / "m.onnx", f"g ({kind} x) => ({kind} y) {{ y = Identity(x) }}")
    with pytest.raises(InputError, match="input 'x'"):
        stage(cache, path)


def test_a_malformed_hub_address(cache):
    with pytest.raises(InputError, match="hf://org/repo"):
        stage(cache, "hf://model.onnx")


def test_a_derived_graph_is_made_once_and_stays_external(cache, external):
    graph, calls = stage(cache, external).graph, []

    def expose(model):
        calls.append(model)
        model.graph.outputs.append(model.graph[0].outputs[0])

    derived = derive_graph(graph, cache, "expose", expose)
    assert derive_graph(graph, cache, "expose", expose) == derived and len(calls) == 1
    assert [(spec.name, spec.dtype) for spec in derived.outputs] == [("y", "float32"), ("h", "float32")]
    assert isinstance(ir.load(derived.path).graph.initializers["w"].const_value, ir.ExternalTensor)
    assert_dense(derived)


@pytest.mark.parametrize(
    ("status", "code", "error", "words"),
    [
        (404, "EntryNotFound", InputError, "has no file m.onnx"),
        (404, "RepoNotFound", InputError, "no repository org/repo"),
        (None, "", UnavailableError, "not cached and could not be fetched"),
    ],
)
def test_the_hubs_refusals_are_told_apart(cache, tmp_path, monkeypatch, status, code, error, words):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        here = {"endpoint": f"http://127.0.0.1:{hub.server_port}", "cache_dir": tmp_path, "token": False}
        download = partial(huggingface_hub.hf_hub_download, **here, local_files_only=status is None)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 10**9)  # Meant as "for ever".
        with pytest.raises(error, match=words):
            stage(cache, "hf://org/repo/m.onnx")
        hub.shutdown()
