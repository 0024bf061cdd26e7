"""A real build failure and a real overflow in TensorRT. TensorRT-RTX needs no GPU to build."""

import platform

import pytest
import yaml

from tests.explain.helpers import (
    blamed,
    context_for,
    convolutions,
    examined,
    explained_cells,
    explanations,
    operators,
    overflowing,
)
from tests.gpu import UNDER_TEST
from tests.worker.environments import launcher_for
from trtmatrix.launch.launcher import Mounts
from trtmatrix.runtime.environments import LiveEnvironment
from trtmatrix.runtime.runner import Description
from trtmatrix.runtime.spawner import WorkerSpawner

INSTALLED = {"trt": UNDER_TEST}


def assert_cut_down_to_a_convolution(cell, folder):
    assert blamed(cell) in ({"Conv_2"}, {"Conv_4"})
    found = explanations(cell)["Faulty nodes"]
    assert "The build failed" in found["text"]
    assert set(operators(folder / found["bundle"])) == {"Conv", "QuantizeLinear", "DequantizeLinear"}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="TensorRT-RTX wheels are for x86-64")
@pytest.mark.parametrize("version", ["1.4.0.76", "1.6.1.120"])
def test_a_failed_int8_build_is_cut_down_without_a_gpu(tmp_path, shared_cache, monkeypatch, version):
    """The builds are real. Only the description of the GPU is made up."""
    launcher = launcher_for(shared_cache, f"tensorrt-rtx-cu13=={version}", backend="tensorrt-rtx")
    environments = {"trt": {"backend": "tensorrt-rtx"}}
    with context_for(
        tmp_path, shared_cache, convolutions(tmp_path), environments, precisions=["int8"]
    ) as context:
        mounts = Mounts((shared_cache.root,), context.scratch)
        spawner = WorkerSpawner(launcher, "tensorrt-rtx", context.scratch / "spawner", mounts, 600)
        described = Description(
            versions={"runtime": version}, precisions={"int8": ["graph"]}, builds="untimed"
        )
        settings, start = context.settings.environments["trt"], context.environments.start
        live = LiveEnvironment(settings, version, spawner, context.devices.of(None), {}, described)
        monkeypatch.setattr(
            context.environments, "start", lambda name, *given: live if name == "trt" else start(name, *given)
        )
        try:
            (cell,) = explained_cells(context, tmp_path)
        finally:
            spawner.close()
    assert_cut_down_to_a_convolution(cell.model_dump(), tmp_path)


@pytest.mark.gpu
def test_int8_convolutions_pass_or_their_failed_build_is_cut_down(tmp_path, cache):
    outcome = examined(tmp_path, cache, convolutions(tmp_path), INSTALLED, precisions=["int8"])
    if outcome.cell("trt", "int8")["status"] == "ok":
        assert outcome.code == 0
    else:
        assert_cut_down_to_a_convolution(outcome.cell("trt", "int8"), outcome.folder)


@pytest.mark.gpu
def test_an_overflow_gets_a_list_that_cures_it(tmp_path, cache):
    model = overflowing(tmp_path)
    cell = examined(tmp_path, cache, model, INSTALLED, precisions=["fp16"]).cell("trt", "fp16")
    assert "large (" in explanations(cell)["Tensors beyond FP16's range"]["text"]
    remedy = explanations(cell)["Nodes to keep in FP32"]
    assert "ms instead of" in remedy["text"] and len(remedy["nodes"]) <= 4
    lines = yaml.safe_load(remedy["snippet"])["models"]["m"]
    assert examined(tmp_path, cache, model | lines, INSTALLED, precisions=["fp16"]).code == 0
