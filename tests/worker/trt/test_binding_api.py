"""The branches of TensorRT 8.0 to 8.4, taken on 8.5 or 8.6, against the tensor API on the same engine."""

import numpy as np
import pytest

from tests.gpu import UNDER_TEST
from tests.worker.trt import models
from tests.worker.trt.harness import Harness
from tests.worker.trt.models import WEIGHTS, random
from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import FailureError
from trtmatrix.launch.provision import provision
from trtmatrix.store.cache import Cache
from trtmatrix.worker.backends.trt.release import ACT_AS

pytestmark = pytest.mark.gpu

X = random(64, 256)
EXPECTED = np.maximum(X @ WEIGHTS, 0)
ROWS = {"x": [[1, 256], [8, 256], [64, 256]]}


@pytest.fixture
def gpu(tmp_path, tmp_path_factory):
    environment = Environment(**UNDER_TEST)
    launcher = provision(environment, Cache(tmp_path_factory.getbasetemp() / "gpu"), print)
    with Harness(launcher, environment.backend, tmp_path) as harness:
        harness.versions = harness.worker().call("describe", options={})["versions"]
        if not harness.versions["runtime"].startswith(("8.5.", "8.6.")):
            pytest.skip("only TensorRT 8.5 and 8.6 have both APIs")
        yield harness


def both(gpu, model, release="8.4", precision="fp32", **fields):
    """Two workers on one engine, which the older release's branches built: by name, and by index."""
    load = {"job": gpu.job(model, precision, **fields), "folder": gpu.path()}
    by_name, by_index = gpu.worker(), gpu.worker({ACT_AS: release})
    by_index.options = by_index.call("build", **load)["options"]
    for worker in (by_name, by_index):
        worker.call("load", **load)
    return by_name, by_index


def same_outputs(gpu, workers, **feed):
    by_name, by_index = (gpu.run(worker, **feed) for worker in workers)
    assert by_index.keys() == by_name.keys()
    for name in by_name:
        np.testing.assert_array_equal(by_index[name], by_name[name], err_msg=name, strict=True)
    return by_index


@pytest.mark.parametrize(("release", "workspace"), [("8.0", "all free memory"), ("8.4", "default")])
def test_static_shapes_and_layers(gpu, release, workspace):
    workers = both(gpu, models.dense(), release)
    np.testing.assert_allclose(same_outputs(gpu, workers, x=X)["y"], EXPECTED, atol=1e-4)
    assert workers[1].options["workspace"] == workspace
    layers = workers[1].call("layers", inputs=gpu.saved({"x": X}))
    assert any(layer["ms"] for layer in layers)
    assert any(layer["type"] for layer in layers) == (release != "8.0")


def test_dynamic_shapes_to_beyond_the_profile(gpu):
    workers = both(gpu, models.dense(rows="n"), profile=ROWS)
    for rows in (8, 64, 1):
        np.testing.assert_allclose(same_outputs(gpu, workers, x=X[:rows])["y"], EXPECTED[:rows], atol=1e-4)
    with pytest.raises(FailureError, match=r"refuses the shape \[65, 256\] for x"):
        gpu.run(workers[1], x=random(65, 256))
    same_outputs(gpu, workers, x=X)


def test_integers_booleans_and_scalars(gpu):
    ids, keep = np.array([1, -2, 3, 70000]), np.array([True, False, False, True])
    feed = {"ids": ids, "keep": keep, "scale": np.float32(3), "x": np.ones(4, np.float32)}
    assert same_outputs(gpu, both(gpu, models.mixed_types()), **feed)["total"] == 12


def test_an_input_that_is_a_shape(gpu):
    feed = {"x": random(24), "shape": np.array([4, 6])}
    outputs = same_outputs(gpu, both(gpu, models.reshape_by_input(), sample=gpu.saved(feed)), **feed)
    np.testing.assert_array_equal(outputs["y"], -feed["x"].reshape(4, 6))


def test_an_output_that_is_a_shape(gpu):
    model = models.model("(float[n,256] x) => (float[n,256] y, int64[2] size) { y = Neg(x) size = Shape(x) }")
    assert same_outputs(gpu, both(gpu, model, profile=ROWS), x=X[:5])["size"].tolist() == [5, 256]


def test_timing_with_and_without_a_graph(gpu):
    workers, inputs = both(gpu, models.dense(rows="n"), profile=ROWS), gpu.saved({"x": X})
    captured = workers[1].call("capture", inputs=inputs)
    assert captured == (gpu.versions["cuda_binding"] == "cuda-python")
    for graph in (captured, False):
        samples = workers[1].call("time", inputs=inputs, iterations=7, graph=graph)
        timed = {name: len(values) for name, values in samples.items() if min(values) > 0}
        assert timed == dict.fromkeys(("compute", "enqueue", "end_to_end"), 7)
        same_outputs(gpu, workers, x=X[:8])


def test_threads_agree(gpu):
    _, worker = both(gpu, models.dense(rows="n"), profile=ROWS)
    how = {"ignore": [], "threads": 3, "rounds": 5, "seconds": 60}
    rounds = worker.call("repeat_concurrently", inputs=gpu.saved({"x": X}), keep=gpu.path(), **how)
    assert [problem for _, problem in {tuple(run) for results in rounds for run in results}] == [None]


def test_8_0_keeps_named_nodes_in_fp32_with_strict_types(gpu):
    workers = both(gpu, models.dense(), "8.0", "fp16", method="flags", keep_fp32=["MatMul_0", "Relu_1"])
    assert "STRICT_TYPES" in workers[1].options["flags"]
    assert np.isfinite(same_outputs(gpu, workers, x=X * 1e6)["y"]).all()


def test_a_data_dependent_shape_shows_that_the_binding_api_is_in_use(gpu):
    by_name, by_index = both(gpu, models.non_zero())
    x = np.float32(np.arange(64) < 3)
    assert gpu.run(by_name, x=x)["where"].shape == (1, 3)
    # No release that has only this API builds such a shape, and it has no way to learn one.
    assert gpu.run(by_index, x=x)["where"].shape != (1, 3)
