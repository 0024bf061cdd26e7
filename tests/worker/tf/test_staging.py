import json
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from tests.worker.ort.workers import big, outputs_of, saved, worker_in
from tests.worker.tf.helpers import TINY_CNN, job, stage
from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import FailureError, InputError
from trtmatrix.launch.provision import provision
from trtmatrix.prepare.tensorflow import TENSORFLOW_REFERENCE

FORMATS = {"heads.keras": {}, "sequential.h5": {}, "frozen.pb": {}, "signatures": {"signature": "scaled"}}
OLD_TENSORFLOW = Environment(
    backend="tensorflow", packages=("tensorflow==2.13.1",), env=TENSORFLOW_REFERENCE.env
)


@pytest.fixture(scope="module")
def reference(shared_cache, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    with worker_in(TENSORFLOW_REFERENCE, shared_cache, folder) as worker:
        yield worker


def in_tensorflow(worker, staged, feed, folder, optimize=False):
    worker.call("load", job=job(staged.saved_model, optimize=optimize), folder=folder)
    return outputs_of(worker, folder, feed)


def in_onnx_runtime(staged, feed):
    names = [output.name for output in staged.graph.outputs]
    return dict(zip(names, onnxruntime.InferenceSession(staged.graph.path).run(names, feed), strict=True))


def recorded(models, name):
    return (dict(np.load(models / f"{name}.{side}.npz")) for side in ("inputs", "outputs"))


def assert_same(outputs, expected):
    assert outputs.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(outputs[name], expected[name], rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("name", FORMATS)
def test_both_stages_keep_the_models_names_and_results(models, reference, shared_cache, tmp_path, name):
    feed, expected = recorded(models, name)
    staged = stage(models / name, shared_cache, **FORMATS[name])

    assert {spec.name for spec in staged.inputs} == {spec.name for spec in staged.graph.inputs} == set(feed)
    assert_same(in_tensorflow(reference, staged, feed, tmp_path), expected)
    assert_same(in_onnx_runtime(staged, feed), expected)


def test_the_all_convolution_model_agrees_across_stages_and_rows(models, reference, shared_cache, tmp_path):
    staged = stage(models / "allconv.keras", shared_cache)
    feed = {"image": np.random.default_rng(0).random((1, 128, 128, 3), np.float32).repeat(2, axis=0)}
    native = in_tensorflow(reference, staged, feed, tmp_path)

    assert np.count_nonzero(native["heatmap"]) > native["heatmap"].size / 2
    np.testing.assert_allclose(*native["heatmap"], atol=1e-5)
    assert_same(in_onnx_runtime(staged, feed), native)


def test_a_model_that_does_not_convert_still_runs_natively(models, reference, shared_cache, tmp_path):
    feed, expected = recorded(models, "two_ends.pb")
    staged = stage(models / "two_ends.pb", shared_cache, outputs=["right:0"])

    assert staged.graph is None
    assert "no rule for this use of Digamma" in staged.conversion_error
    assert_same(in_tensorflow(reference, staged, feed, tmp_path), expected)


def test_the_conversion_is_cached_by_content(shared_cache, tmp_path):
    first, said = stage(TINY_CNN, shared_cache), []
    copy = shutil.copytree(TINY_CNN, tmp_path / "another name")

    assert stage(copy / "saved_model.pb", shared_cache, said.append) == first
    assert not said


def test_on_a_cpu_tensorflow_has_only_fp32_and_lists_what_it_runs(reference, tmp_path):
    assert reference.call("describe", options={})["precisions"] == {"fp32": ["flags"]}
    reference.call("load", job=job(TINY_CNN), folder=tmp_path)
    feed = {"image": np.ones((1, 32, 32, 3), np.float32)}
    outputs_of(reference, tmp_path, feed)
    layers = reference.call("layers", inputs=saved(tmp_path, feed))

    assert [layer["precision"] for layer in layers if "Conv2D" in layer["type"]] == ["fp32", "fp32"]


def test_a_gpu_environment_whose_tensorflow_sees_no_gpu_is_a_fallback(reference, tmp_path):
    with pytest.raises(FailureError, match="built without CUDA") as raised:
        reference.call("load", job=job(TINY_CNN, on_gpu=True), folder=tmp_path)
    assert raised.value.failure.cause == "fallback"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("lambda.h5", "a Lambda layer"),
        ("only.weights.h5", "only weights"),
        ("two_ends.pb", "nothing reads: left, right"),
        ("signatures", r"no signature serving_default \(it has: scaled\)"),
        ("missing.keras", "No such file"),
        (".", "no saved_model.pb"),
    ],
)
def test_what_cannot_be_used_is_refused_with_its_cause(models, shared_cache, name, cause):
    with pytest.raises(InputError, match=cause):
        stage(models / name, shared_cache)


def test_a_file_cut_short_is_refused(models, shared_cache, tmp_path):
    (tmp_path / "cut.keras").write_bytes((models / "heads.keras").read_bytes()[:2000])
    with pytest.raises(InputError, match="neither a whole"):
        stage(tmp_path / "cut.keras", shared_cache)


def test_a_layer_from_the_users_own_module_is_not_imported(shared_cache, tmp_path):
    with zipfile.ZipFile(tmp_path / "custom.keras", "w") as archive:
        archive.writestr("metadata.json", json.dumps({"keras_version": "2.15.0"}))
        archive.writestr("config.json", json.dumps({"module": "my_layers", "class_name": "Block"}))
    with pytest.raises(InputError, match=r"Python code \(my_layers.Block\)"):
        stage(tmp_path / "custom.keras", shared_cache)


@big
def test_an_old_tensorflow_runs_the_staged_models(models, shared_cache, tmp_path):
    with worker_in(OLD_TENSORFLOW, shared_cache, tmp_path) as worker:
        for name, graph in FORMATS.items():
            feed, expected = recorded(models, name)
            staged = stage(models / name, shared_cache, **graph)
            assert_same(in_tensorflow(worker, staged, feed, tmp_path, optimize=True), expected)


@pytest.fixture(scope="module")
def old_models(shared_cache, tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    python = provision(OLD_TENSORFLOW, shared_cache, lambda _: None).python
    subprocess.run([python, Path(__file__).with_name("make_old_models.py")], cwd=folder, check=True)
    return folder


@big
@pytest.mark.parametrize("name", ["nested.h5", "nested", "nested.keras", "trained.keras", "text.keras"])
def test_what_keras_2_13_saved(old_models, reference, shared_cache, tmp_path, name):
    feed, expected = recorded(old_models, name)
    staged = stage(old_models / name, shared_cache)

    assert_same(in_tensorflow(reference, staged, feed, tmp_path), expected)
    assert_same(in_onnx_runtime(staged, feed), expected)
