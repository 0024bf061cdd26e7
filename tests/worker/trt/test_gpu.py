"""The backend on a real GPU, with each CUDA binding that the environment under test has."""

import os

import numpy as np
import pytest

from tests.gpu import UNDER_TEST
from tests.worker.trt import models
from tests.worker.trt.harness import Harness
from tests.worker.trt.models import WEIGHTS, random
from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import FailureError
from trtmatrix.core.results import Layer
from trtmatrix.launch.provision import provision
from trtmatrix.store.cache import Cache

pytestmark = pytest.mark.gpu

X = random(64, 256)
EXPECTED = np.maximum(X.astype(np.float64) @ WEIGHTS, 0)


@pytest.fixture(params=["cuda-python", "pycuda"])
def binding(request):
    return request.param


@pytest.fixture
def gpu(binding, tmp_path, tmp_path_factory):
    environment = Environment(**UNDER_TEST)
    launcher = provision(environment, Cache(tmp_path_factory.getbasetemp() / "gpu"), print)
    hidden = {"cuda-python": "pycuda", "pycuda": "cuda"}[binding]
    (tmp_path / f"{hidden}.py").write_text("raise ImportError('hidden')")
    path = os.pathsep.join(filter(None, [str(tmp_path), environment.env.get("PYTHONPATH")]))
    with Harness(launcher, environment.backend, tmp_path, {"PYTHONPATH": path}) as harness:
        try:
            harness.description = harness.worker().call("describe", options={})
        except FailureError as error:
            if "can be imported" not in str(error):
                raise
            pytest.skip(f"{binding} is not installed")
        yield harness


def require(gpu, precision, method="graph"):
    if method not in gpu.description["precisions"].get(precision, []):
        pytest.skip(f"this release and GPU have no {precision} by {method}")


def error(actual, expected=EXPECTED):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def precisions_of(gpu, worker, feed):
    return {layer["precision"] for layer in worker.call("layers", inputs=gpu.saved(feed))}


def test_describes_what_is_loaded(gpu, binding):
    versions = gpu.description["versions"]
    assert versions["cuda_binding"] == binding
    assert all(versions[key] for key in ("runtime", "cuda", "driver", "gpu", "compute_capability"))


def test_a_hidden_gpu_is_the_hosts_fault(gpu):
    with pytest.raises(FailureError, match="no usable NVIDIA driver and GPU") as raised:
        gpu.worker({"CUDA_VISIBLE_DEVICES": ""}).call("describe", options={})
    assert raised.value.failure.cause == "unavailable"


def test_fp32_has_no_tf32(gpu):
    worker = gpu.loaded(models.dense())
    assert error(gpu.run(worker, x=X)["y"]) < 2e-6
    assert precisions_of(gpu, worker, {"x": X}) == {"fp32"}


def test_layers_show_tf32_where_results_do(gpu):
    require(gpu, "tf32")
    worker = gpu.loaded(models.dense(), "tf32")
    rounded = error(gpu.run(worker, x=X)["y"]) > 1e-5
    assert ("tf32" in precisions_of(gpu, worker, {"x": X})) == rounded


def test_fp16_graph_takes_fp32_feeds_and_names_its_nodes(gpu):
    worker = gpu.loaded(models.dense("float16"), "fp16")
    assert 1e-5 < error(gpu.run(worker, x=X)["y"]) < 3e-3
    layers = [Layer(**layer) for layer in worker.call("layers", inputs=gpu.saved({"x": X}))]
    (product,) = [layer for layer in layers if "MatMul_0" in layer.nodes]
    # Without strong typing, the builder takes a wider kernel if that is faster.
    is_weak = gpu.description["versions"]["runtime"].startswith("8.")
    assert product.precision in (("fp16", "tf32", "fp32") if is_weak else ("fp16",))
    assert product.ms > 0
    assert worker.call("facts")["memory_bytes"] > WEIGHTS.size * 2


def test_bf16_comes_back_as_float32_or_is_refused(gpu):
    if "bf16" not in gpu.description["precisions"]:
        with pytest.raises(FailureError, match="does not parse"):
            gpu.loaded(models.bf16_product(), "bf16")
        return
    a = np.arange(32, dtype=np.float32).reshape(4, 8)
    y = gpu.run(gpu.loaded(models.bf16_product(), "bf16"), a=a, b=np.full_like(a, -0.5))["y"]
    np.testing.assert_array_equal(y, a * -0.5, strict=True)


def test_int8_graph(gpu):
    worker = gpu.loaded(models.quantized_dense(), "int8")
    assert 1e-3 < error(gpu.run(worker, x=X)["y"], X @ WEIGHTS) < 0.03
    assert "int8" in precisions_of(gpu, worker, {"x": X})


def test_int8_flags_calibrate(gpu):
    require(gpu, "int8", "flags")
    batches = [gpu.saved({"x": random(64, 256, seed=seed)}) for seed in range(4)]
    worker = gpu.loaded(models.dense(), "int8", method="flags", calibration=batches)
    assert error(gpu.run(worker, x=X)["y"]) < 0.1


def test_fp16_flags_keep_named_nodes_in_fp32(gpu):
    require(gpu, "fp16", "flags")
    worker = gpu.loaded(models.dense(), "fp16", method="flags", keep_fp32=["MatMul_0", "Relu_1"])
    assert error(gpu.run(worker, x=X * 1e6)["y"], EXPECTED * 1e6) < 3e-3


def test_integers_booleans_and_scalars(gpu):
    ids, keep = np.array([1, -2, 3, 70000]), np.array([True, False, False, True])
    worker = gpu.loaded(models.mixed_types())
    outputs = gpu.run(worker, ids=ids, keep=keep, scale=np.float32(3), x=np.ones(4, np.float32))
    np.testing.assert_array_equal(outputs["twice"], ids * 2)
    np.testing.assert_array_equal(outputs["drop"], ~keep, strict=True)
    np.testing.assert_array_equal(outputs["total"], np.array(12, np.float32), strict=True)


def test_dynamic_shapes_from_empty_to_beyond_the_profile(gpu):
    worker = gpu.loaded(models.dense(rows="n"), profile={"x": [[0, 256], [8, 256], [64, 256]]})
    for rows in (8, 64, 0, 1):
        np.testing.assert_allclose(gpu.run(worker, x=X[:rows])["y"], EXPECTED[:rows], atol=1e-4)
    with pytest.raises(FailureError, match=r"refuses the shape \[65, 256\] for x: .*profile"):
        gpu.run(worker, x=random(65, 256))
    assert error(gpu.run(worker, x=X)["y"]) < 2e-6


def test_an_input_that_is_a_shape(gpu):
    feed = {"x": random(24), "shape": np.array([4, 6])}
    worker = gpu.loaded(models.reshape_by_input(), sample=gpu.saved(feed))
    np.testing.assert_array_equal(gpu.run(worker, **feed)["y"], -feed["x"].reshape(4, 6))


def test_data_dependent_outputs_run_and_are_timed_without_a_graph(gpu):
    if UNDER_TEST.get("backend") == "tensorrt-rtx":
        pytest.skip("TensorRT-RTX builds no data-dependent shapes")
    worker = gpu.loaded(models.non_zero())
    for count in (3, 64, 0, 5):
        x = (np.arange(64) < count).astype(np.float32)
        np.testing.assert_array_equal(gpu.run(worker, x=x)["where"], [np.arange(count)])
    inputs = gpu.saved({"x": x})
    assert not worker.call("capture", inputs=inputs)
    assert len(worker.call("time", inputs=inputs, iterations=3, graph=False)["compute"]) == 3


def test_timing_leaves_the_context_usable(gpu, binding):
    worker, inputs = gpu.loaded(models.dense()), gpu.saved({"x": X})
    captured = worker.call("capture", inputs=inputs)
    assert captured == (binding == "cuda-python")
    for graph in (captured, False, captured):
        samples = worker.call("time", inputs=inputs, iterations=7, graph=graph)
        assert {name: len(values) for name, values in samples.items() if min(values) > 0} == dict.fromkeys(
            ("compute", "enqueue", "end_to_end"), 7
        )
        assert error(gpu.run(worker, x=X)["y"]) < 2e-6


def test_twenty_threads_agree(gpu):
    worker = gpu.loaded(models.dense(rows="n"), profile={"x": [[1, 256], [64, 256], [64, 256]]})
    rounds = worker.call(
        "repeat_concurrently",
        inputs=gpu.saved({"x": X}),
        keep=gpu.path(),
        ignore=[],
        threads=20,
        rounds=100,
        seconds=600,
        other=gpu.saved({"x": -X}),
    )
    runs = [tuple(run) for results in rounds for run in results]
    assert len(runs) == 2000
    assert [problem for _, problem in set(runs)] == [None]


def test_a_fresh_process_gives_the_same_from_what_was_compiled(gpu):
    first = gpu.loaded(models.dense("float16"), "fp16")
    outputs = gpu.run(first, x=X)
    first.call("keep_compiled", folder=first.load["folder"])
    second = gpu.worker()
    second.call("load", **first.load)
    np.testing.assert_array_equal(gpu.run(second, x=X)["y"], outputs["y"])


def test_an_engine_that_does_not_load_gives_tensorrts_reason(gpu):
    worker = gpu.loaded(models.dense())
    (worker.load["folder"] / "engine.plan").write_bytes(b"not an engine" * 100)
    with pytest.raises(FailureError, match=r"does not load: .*Error Code") as raised:
        worker.call("load", **worker.load)
    assert raised.value.failure.cause == "error"
