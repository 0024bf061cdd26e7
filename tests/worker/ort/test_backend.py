from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

from tests.worker.ort.workers import outputs_of, saved, worker_in
from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import FailureError

CASE = Path(__file__).parents[2] / "cases/pad-avgpool-fusion"
RELEASES = {"host": (), "oldest": ("onnxruntime==1.15.0",)}


@pytest.fixture(params=RELEASES)
def worker(request, shared_cache, tmp_path):
    (tmp_path / "tmp").mkdir()
    packages, env = RELEASES[request.param], {"TMPDIR": str(tmp_path / "tmp")}
    with worker_in(
        Environment(backend="onnxruntime", packages=packages, env=env), shared_cache, tmp_path
    ) as it:
        yield it


def job(model, **options):
    return {"model": str(model), "precision": "fp32", "method": "graph", "options": options}


def written(folder, text):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}')
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def test_layers_name_the_users_nodes_and_leave_no_file(worker, tmp_path):
    worker.call("load", job=job(CASE / "model.onnx"), folder=tmp_path)
    layers = worker.call("layers", inputs=saved(tmp_path, dict(np.load(CASE / "inputs.npz"))))

    own = {node.name for node in onnx.load(CASE / "model.onnx").graph.node}
    convolutions = [layer for layer in layers if "Conv" in layer["type"]]
    assert convolutions
    assert all(len(layer["nodes"]) == 1 and layer["nodes"][0] in own for layer in convolutions)
    assert all(layer["outputs"][0]["shape"][0] == 2 for layer in convolutions)
    assert {layer["precision"] for layer in layers} == {"fp32"}
    assert sum(layer["ms"] for layer in layers) > 0
    assert not [*tmp_path.rglob("profile*"), *(tmp_path / "tmp").glob("tmp*")]


def test_fp16_inputs_are_cast_and_a_widened_node_says_so(worker, tmp_path):
    model = written(tmp_path, "g (float16[2] x) => (float16[2] y) { s = Sin(x) y = Cos(s) }")
    feed = {"x": np.array([0.5, 1], np.float32)}
    worker.call("load", job=job(model), folder=tmp_path)

    np.testing.assert_allclose(outputs_of(worker, tmp_path, feed)["y"], np.cos(np.sin(feed["x"])), rtol=2e-3)
    assert {layer["precision"] for layer in worker.call("layers", inputs=saved(tmp_path, feed))} == {"fp32"}


@pytest.mark.parametrize(("optimize", "precision"), [(True, "int8"), (False, "fp32")])
def test_a_quantized_product_is_int8_only_where_it_was_fused(worker, tmp_path, optimize, precision):
    model = written(
        tmp_path,
        """g (float[1,2] x) => (float[1,2] y) <float s = {0.1}, uint8 z = {0}, uint8[2,2] w = {1,2,3,4}> {
            q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)  b = DequantizeLinear(w, s, z)
            p = MatMul(a, b)  r = QuantizeLinear(p, s, z)  y = DequantizeLinear(r, s, z) }""",
    )
    worker.call("load", job=job(model, optimize=optimize), folder=tmp_path)
    layers = worker.call("layers", inputs=saved(tmp_path, {"x": np.ones((1, 2), np.float32)}))

    assert [layer["precision"] for layer in layers if "MatMul" in layer["type"]] == [precision]


@pytest.mark.parametrize("provider", ["cuda", "tensorrt"])
def test_a_package_without_the_provider_is_a_fallback(worker, tmp_path, provider):
    assert worker.call("describe", options={"provider": provider})["builds"] != "none"
    for request in ("build", "load"):
        with pytest.raises(FailureError, match="Install onnxruntime-gpu") as raised:
            worker.call(request, job=job(CASE / "model.onnx", provider=provider), folder=tmp_path)
        assert raised.value.failure.cause == "fallback"


def test_a_model_that_does_not_load_is_an_ordinary_failure(worker, tmp_path):
    model = written(tmp_path, "g (float[2] x) => (float[2] y) { y = Unheard(x) }")
    with pytest.raises(FailureError, match="Unheard") as raised:
        worker.call("load", job=job(model), folder=tmp_path)
    assert raised.value.failure.cause == "error"
