"""A real build failure and a real overflow in TensorRT. TensorRT-RTX needs no GPU to build."""

import platform
from contextlib import contextmanager

import pytest

from tests.explain.helpers import (
    blamed,
    context_for,
    convolutions,
    cure_an_overflow,
    examined,
    explained_cells,
    explanations,
    operators,
    overflowing,
)
from tests.gpu import UNDER_TEST
from tests.worker.environments import launcher_for
from trtmatrix.checks.cuts.session import TrialSession
from trtmatrix.core.results import Cell, Finding
from trtmatrix.explain.cures.candidates import Candidates
from trtmatrix.explain.cures.matrix import CuredMatrix
from trtmatrix.explain.leads import Leads
from trtmatrix.explain.trace import ready_cell
from trtmatrix.launch.launcher import Mounts
from trtmatrix.runtime.deadline import Deadline
from trtmatrix.runtime.environments import LiveEnvironment
from trtmatrix.runtime.jobs import make_ready
from trtmatrix.runtime.runner import Description
from trtmatrix.runtime.spawner import WorkerSpawner

INSTALLED = {"trt": UNDER_TEST}


def assert_cut_down_to_a_convolution(cell, folder):
    assert blamed(cell) in ({"Conv_2"}, {"Conv_4"})
    found = explanations(cell)["Faulty nodes"]
    assert "The build failed" in found["text"]
    assert set(operators(folder / found["bundle"])) == {"Conv", "QuantizeLinear", "DequantizeLinear"}


needs_rtx = pytest.mark.skipif(platform.machine() != "x86_64", reason="TensorRT-RTX wheels are for x86-64")


@contextmanager
def without_a_gpu(folder, cache, monkeypatch, version, precision):
    """The builds are real. Only the description of the GPU is made up."""
    launcher = launcher_for(cache, f"tensorrt-rtx-cu13=={version}", backend="tensorrt-rtx")
    environments = {"trt": {"backend": "tensorrt-rtx"}}
    with context_for(folder, cache, convolutions(folder), environments, precisions=[precision]) as context:
        mounts = Mounts((cache.root,), context.scratch)
        spawner = WorkerSpawner(launcher, "tensorrt-rtx", context.scratch / "spawner", mounts, 600)
        described = Description(
            versions={"runtime": version}, precisions={precision: ["graph"]}, builds="untimed"
        )
        settings, start = context.settings.environments["trt"], context.environments.start
        live = LiveEnvironment(settings, version, spawner, context.devices.of(None), {}, described)
        monkeypatch.setattr(
            context.environments, "start", lambda name, *rest: live if name == "trt" else start(name, *rest)
        )
        try:
            yield context
        finally:
            spawner.close()


@needs_rtx
@pytest.mark.parametrize("version", ["1.4.0.76", "1.6.1.120"])
def test_a_failed_int8_build_is_cut_down_without_a_gpu(tmp_path, shared_cache, monkeypatch, version):
    with without_a_gpu(tmp_path, shared_cache, monkeypatch, version, "int8") as context:
        (cell,) = explained_cells(context, tmp_path)
    assert_cut_down_to_a_convolution(cell.model_dump(), tmp_path)


@needs_rtx
def test_what_a_slowdown_suggests_is_built_and_is_in_the_trtexec_line(tmp_path, shared_cache, monkeypatch):
    slower = Finding(kind="slower", severity="fail", message="", nodes=["Conv_2"])
    record = Cell(
        model="m", environment="trt", precision="fp16", shape="default", status="ok", findings=[slower]
    )
    lines = []
    with (
        without_a_gpu(tmp_path, shared_cache, monkeypatch, "1.5.0.114", "fp16") as context,
        TrialSession(context, Deadline.after(600)) as session,
    ):
        matrix, plain = CuredMatrix(context.settings, [record], None), ready_cell(context, record)
        for change in Candidates(plain, record, Leads(tensor="a"), []).cheapest_first(None):
            cell = make_ready(context, matrix.plan(record.id, [change]))
            if cell.job != plain.job:
                session.runner(cell).build(cell.job, folder := session.folder())
                lines.append(next(folder.glob("trtexec*")).read_text())
    assert len(lines) == 9
    for flag in ("OptimizationLevel=5", "maxAuxStreams=0", "-JIT_CONVOLUTIONS", "tilingOptimizationLevel=2"):
        assert flag in "".join(lines)


@pytest.mark.gpu
def test_int8_convolutions_pass_or_their_failed_build_is_cut_down(tmp_path, cache):
    outcome = examined(tmp_path, cache, convolutions(tmp_path), INSTALLED, precisions=["int8"])
    if outcome.cell("trt", "int8")["status"] == "ok":
        assert outcome.code == 0
    else:
        assert_cut_down_to_a_convolution(outcome.cell("trt", "int8"), outcome.folder)


@pytest.mark.gpu
def test_cured_yaml_passes_for_an_overflow(tmp_path, cache, monkeypatch):
    """The model is large enough that a builder which times both types chooses FP16."""
    cure_an_overflow(tmp_path, cache, monkeypatch, overflowing(tmp_path, 2048, 1024), UNDER_TEST)
