"""Build options on TensorRT 8.6, and engines to and from Polygraphy. Few builds, since each takes seconds."""

import os
import subprocess

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from tests.gpu import UNDER_TEST
from tests.matrix.harness import finish, run, start
from tests.worker.trt import models
from tests.worker.trt.test_binding_api import gpu  # noqa: F401
from trtmatrix.core.errors import FailureError

pytestmark = pytest.mark.gpu

CONV = models.model(
    "(float[n,6,8,8] x) => (float[n,5,6,6] y) { h = Conv(x, w)  y = Relu(h) }",
    w=models.random(5, 6, 3, 3) / 8,
)
X = models.random(16, 6, 8, 8, seed=1)
Y = ReferenceEvaluator(CONV).run(None, {"x": X})[0]
SMALL, LARGE = ({"x": [[rows, 6, 8, 8] for rows in sizes]} for sizes in ((1, 2, 4), (8, 16, 16)))
PLUGINS = """
#include <stdio.h>
void setLoggerFinder(void *finder) {}
void *getPluginCreators(int *count) {
    static void *none[1];
    fputs("asked for its plugins", stderr);
    *count = 0;
    return none;
}
"""
POLYGRAPHY = """
import sys, numpy as np
from polygraphy.backend.trt import *
if sys.argv[1] == "build":
    profile = Profile().add("x", (1, 6, 8, 8), (16, 6, 8, 8), (16, 6, 8, 8))
    config = CreateConfig(fp16=sys.argv[2] == "fp16", profiles=[profile], builder_optimization_level=1)
    plan = engine_bytes_from_network(network_from_onnx_path("m.onnx"), config)
    open("prod.engine", "wb").write(bytes([2, 0, 0, 0]) + b"{}" + bytes(plan))
else:
    with TrtRunner(engine_from_bytes(open("taken/engine.plan", "rb").read())) as runner:
        np.save("got.npy", runner.infer({"x": np.load("x.npy")})["y"])
"""


@pytest.fixture
def build(gpu):  # noqa: F811
    """Builds, loads and runs in one worker."""
    worker = gpu.worker()

    def build(precision, options, rows=(16,), within=0.02, **fields):
        fields = {"profile": LARGE, "sample": gpu.saved({"x": X})} | fields
        load = {"job": gpu.job(CONV, precision, "flags", options=options) | fields, "folder": gpu.path()}
        load["folder"].mkdir()
        applied = worker.call("build", **load)["options"]
        print(applied, (load["folder"] / "trtexec.sh").read_text())
        worker.call("load", **load)
        for count in rows:
            np.testing.assert_allclose(gpu.run(worker, x=X[:count])["y"], Y[:count], atol=within)
        return applied, load["folder"]

    build.saved = gpu.saved
    return build


def test_options_formats_and_profiles(build):
    numbers = {"workspace": 1 << 28, "optimization_level": 2, "avg_timing": 2, "max_aux_streams": 0}
    toggles = {"tactic_sources": ["-cudnn", "-cublas_lt"], "preview_features": ["-faster_dynamic_shapes"]}
    others = {"sparsity": True, "no_tf32": True, "refit": True, "precision_constraints": "prefer"}
    others |= {"input_formats": {"*": "fp16:hwc8"}, "output_formats": {"y": "fp16:chw2"}}
    others |= {"layer_precisions": {"Conv*": "fp32"}, "layer_output_types": {"Conv_0": "fp32"}}
    applied, folder = build("fp16", numbers | toggles | others, (16, 1, 8, 4), profiles=[SMALL, LARGE])
    assert {key: int(applied[key]) for key in numbers} == numbers
    assert {key: applied[key].split() for key in toggles} == toggles
    assert applied["flags"] == "FP16 PREFER_PRECISION_CONSTRAINTS REFIT SPARSE_WEIGHTS"
    assert (applied["input_formats"], applied["output_formats"]) == ("fp16:hwc8", "fp16:chw2")
    assert "--layerOutputTypes=Conv_0:fp32" in (folder / "trtexec.sh").read_text()

    ports = {"file": "a.plan", "nodes": [], "inputs": {"x": "float32"}, "outputs": {"y": "float32"}}
    build("fp16", {"prebuilt": ports}, model=folder / "engine.plan")
    with pytest.raises(FailureError, match=r"a\.plan.* does not take"):
        build("fp16", {"prebuilt": ports}, model=folder / "engine.plan", profile={"x": [[5, 6, 8, 8]] * 3})


def test_compatibility(build):
    flags = {"version_compatible": True, "exclude_lean_runtime": True, "direct_io": True}
    others = {"hardware_compatibility": "ampere_plus", "preview_features": ["+profile_sharing"]}
    applied, _ = build("tf32", flags | others)
    assert applied["flags"] == "DIRECT_IO EXCLUDE_LEAN_RUNTIME TF32 VERSION_COMPATIBLE"
    assert (applied["hardware_compatibility"], applied["preview_features"]) == (
        "ampere_plus",
        "+profile_sharing",
    )


def test_the_builder_is_asked_for_a_dla_core_after_it_has_asked_a_library_for_its_plugins(build, tmp_path):
    library = tmp_path / "libplugins.so"
    subprocess.run(
        ["cc", "-xc", "-", "-shared", "-fPIC", "-o", library], input=PLUGINS, text=True, check=True
    )
    with pytest.raises(FailureError, match=r"dla_core is 9, but this release finds \d DLA cores"):
        build("fp16", {"plugins": [library], "dla_core": 9})
    assert "asked for its plugins" in (tmp_path / "worker.log").read_text()


def test_a_calibration_cache_is_written_and_taken(build):
    options = {"calibrator": "minmax", "extra_precisions": ["fp16"]}
    applied, folder = build("int8", options, within=0.3, calibration=[build.saved({"x": X})])
    assert applied["flags"] == "FP16 INT8 TF32"
    assert "MinMax" in (folder / "calibration.cache").read_text()
    options = {key: folder / key.replace("_", ".") for key in ("calibration_cache", "timing_cache")}
    assert build("int8", options, within=0.3)[0]["calibration"] == "given cache"


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_polygraphys_engine_is_the_baseline_and_it_runs_the_exported_one(tmp_path, cache, precision):
    if UNDER_TEST["backend"] == "tensorrt-rtx":
        pytest.skip("TensorRT-RTX has no precision flags")
    if not (python := os.environ.get("TRTMATRIX_TEST_POLYGRAPHY")):
        pytest.skip("TRTMATRIX_TEST_POLYGRAPHY names no Python with Polygraphy and the same TensorRT")
    onnx.save(CONV, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", Y)
    subprocess.run([python, "-c", POLYGRAPHY, "build", precision], cwd=tmp_path, check=True)
    model = {"path": "m.onnx", "inputs": "x.npy", "expected": "y.npy", "shapes": {"b": {"x": list(X.shape)}}}
    sides = {"shipped": UNDER_TEST | {"files": {"m": {precision: "prod.engine"}}}, "next": UNDER_TEST}
    outcome = run(tmp_path, cache, model, sides, precisions=[precision], determinism={"builds": 1})
    assert outcome.code == 0
    assert "prod.engine" in outcome.cell("shipped", precision)["build"]["options"]["prebuilt"]
    assert finish(start(tmp_path, cache, "export", "out", "next", "--to", "taken"), tmp_path).code == 0
    subprocess.run([python, "-c", POLYGRAPHY, "run"], cwd=tmp_path, check=True)
    (tested,) = outcome.cell("next", precision)["accuracy"]["outputs"]
    error = np.load(tmp_path / "got.npy").astype(float) - Y
    assert tested["baseline_rel_l2"] is not None
    assert np.abs(error).max() == pytest.approx(tested["max_abs"], rel=1e-5, abs=1e-9)
