"""What a run's environments say about TensorRT."""

from trtmatrix.config.settings import TENSORRT_BACKENDS
from trtmatrix.core.results import EnvironmentRecord


def may_run_tensorrt(environment: EnvironmentRecord) -> bool:
    """ONNX Runtime on a GPU may have it as its provider."""
    backend = environment.backend
    return backend in TENSORRT_BACKENDS or (backend == "onnxruntime" and environment.on_gpu)
