"""Opens a session on the provider that was asked for, or says why ONNX Runtime would use another."""

from __future__ import annotations

import contextlib
import ctypes
import re
from pathlib import Path
from typing import Any

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from ... import precisions
from ...backend import FallbackError, Job, UnsupportedError
from ..gpu import loaded_libraries
from ..log_watch import LogWatch

CPU, CUDA, TENSORRT = "CPUExecutionProvider", "CUDAExecutionProvider", "TensorrtExecutionProvider"

_CHAINS = {"cpu": [CPU], "cuda": [CUDA, CPU], "tensorrt": [TENSORRT, CUDA, CPU]}
_RELEASE = tuple(int(part) for part in onnxruntime.__version__.split(".")[:2])
_CAUSES = r"(?<=with error: ).*|Require .*?(?=\. Please)|(?<=EP Error )[^*].*"
# An ONNX model of one Identity node, opset 13.
_IDENTITY = bytes.fromhex(
    "08073a370a100a017812017922084964656e74697479120167"
    "5a0f0a0178120a0a08080112040a020801620f0a0179120a0a08080112040a0208014202100d"
)


def chosen(options: dict[str, Any]) -> str:
    return _chain(options)[0]


def gpu_precisions(provider: str, capability: tuple[int, int] | None) -> precisions.Precisions:
    """Without a capability, those of a recent GPU."""
    return precisions.of_onnxruntime(capability or (9, 0), _RELEASE, provider == TENSORRT)


def settings(provider: str, job: Job) -> dict[str, str]:
    if provider == CUDA:
        return {"use_tf32": str(int(job.precision != "fp32"))} if _RELEASE >= (1, 18) else {}
    values = {
        # The provider's networks are weakly typed: without its flag, a type in the graph is not used.
        f"trt_{job.precision}_enable": job.precision in ("fp16", "bf16", "int8") or None,
        "trt_max_workspace_size": job.options.get("workspace"),
        "trt_builder_optimization_level": job.options.get("optimization_level"),
        "trt_extra_plugin_lib_paths": ";".join(job.options.get("plugins", ())) or None,
    }
    return {key: str(value) for key, value in values.items() if value is not None}


def open_session(job: Job, folder: Path, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
    chain = _chain(job.options)
    wanted, available = chain[0], onnxruntime.get_available_providers()
    if wanted not in available:
        raise FallbackError(
            f"this onnxruntime package has no {wanted}, so the model would run on the CPU. "
            "Install onnxruntime-gpu, without onnxruntime beside it"
        )
    cache = {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(folder)}
    by_provider = {CPU: {}, CUDA: settings(CUDA, job), TENSORRT: {**settings(TENSORRT, job), **cache}}
    log = LogWatch()
    try:
        session = _create(job.model, options, [(name, by_provider[name]) for name in chain])
    except NoKernel as error:
        if job.precision == "bf16":
            raise UnsupportedError(
                f"this release lacks a BF16 kernel that the model needs: {error}"
            ) from error
        raise
    if wanted not in session.get_providers():
        raise FallbackError(
            f"{wanted} did not start, and ONNX Runtime went on with {session.get_providers()[0]}: "
            f"{log.find(_CAUSES) or 'it logged no cause; check that its CUDA libraries are installed'}"
        )
    session.disable_fallback()
    return session


def library_versions(provider: str) -> dict[str, str]:
    """Of the libraries that the provider loads. One that cannot start is reported by `open_session`."""
    with contextlib.suppress(Exception):
        _create(_IDENTITY, None, [(provider, {})])
    versions = {}
    for library in loaded_libraries():
        if re.search(r"/libnvinfer\.so", library):
            versions["tensorrt"] = _dotted(ctypes.CDLL(library).getInferLibVersion())
        elif re.search(r"/libcudnn\.so", library):
            versions["cudnn"] = _dotted(ctypes.CDLL(library).cudnnGetVersion())
    return versions


def _create(
    model: str | bytes, options: onnxruntime.SessionOptions | None, chain: list[tuple[str, dict[str, str]]]
) -> onnxruntime.InferenceSession:
    if chain[0][0] != CPU and hasattr(onnxruntime, "preload_dlls"):
        onnxruntime.preload_dlls()  # Finds CUDA and cuDNN where they were installed as wheels.
    return onnxruntime.InferenceSession(model, options, providers=chain)


def _chain(options: dict[str, Any]) -> list[str]:
    return _CHAINS[options.get("provider", "cpu")]


def _dotted(version: int) -> str:
    """Both libraries widened the minor number after their release 8: 8601, then 100300."""
    major, rest = divmod(version, 10000 if version >= 10000 else 1000)
    return "{}.{}.{}".format(major, *divmod(rest, 100))
