"""The messages are those of real builds."""

import pytest

from tests.worker.portable import worker

Phases, Release = worker("backends.trt.builder.phases").Phases, worker("backends.trt.release").Release

CONVOLUTION = [
    "*************** Autotuning format combination: Float(150528,1,672,3) -> Float(802816,1,7168,64) ****",
    "--------------- Timing Runner: /conv1/Conv + /act1/Relu (CaskConvolution[0x80000009])",
    "Tactic Name: sm80_xmma_fprop_implicit_gemm_indexed Tactic: 0xa9366041633a5135 Time: 0.112857",
    "/conv1/Conv (CaskConvolution[0x80000009]) profiling completed in 0.02 seconds. Fastest Tactic: 0x31aa",
    "--------------- Timing Runner: /conv1/Conv + /act1/Relu (CudnnConvolution[0x80000000])",
    "CudnnConvolution has no valid tactics for this config, skipping",
    ">>>>>>>>>>>>>>> Chose Runner Type: CaskConvolution Tactic: 0x31aa67f57c5aea77",
]
TRANSFORMER = [
    "--------------- Timing Runner: {ForeignNode[/0/self_attn/Constant_2.../5/norm2]} (Myelin[0x80000023])",
    " (foreignNode) Set user's cuda kernel library",
    "Tactic: 0x0000000000000000 Time: 0.420128",
    "{ForeignNode[...]} (Myelin[0x80000023]) profiling completed in 26.2973 seconds. Fastest Tactic: 0x0",
]


def uses(version, messages):
    """What the GPU is used for after each message."""
    announced = []
    phases = Phases(Release.of("tensorrt", version), announced.append)
    return [phases.read(message) or announced[-1] for message in messages]


@pytest.mark.parametrize("version", ["8.6.0", "10.3"])
def test_the_gpu_is_taken_only_while_kernels_are_timed(version):
    assert uses(version, CONVOLUTION) == ["idle", "timing", "timing", "idle", "timing", "idle", "idle"]


def test_myelin_gives_the_gpu_up_only_where_that_is_known_to_be_harmless():
    assert uses("8.6.0", TRANSFORMER) == ["compiling", "timing", "timing", "idle"]
    assert uses("10.3", TRANSFORMER) == ["timing", "timing", "timing", "idle"]


def test_calibration_has_the_gpu_to_itself():
    assert uses("8.6.0", ["Starting Calibration.", "  Calibrated batch 0 in 0.1 seconds."]) == ["timing"] * 2


def test_a_release_whose_log_is_unknown_keeps_the_gpu():
    assert set(uses("11.0", CONVOLUTION + TRANSFORMER)) == {"timing"}
