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
from ...backend import FallbackError, Job, UnavailableError, UnsupportedError
from ...build_options import OPTIONS, given, spelled
from ..gpu import loaded_libraries
from ..log_watch import LogWatch

CPU, CUDA, TENSORRT = "CPUExecutionProvider", "CUDAExecutionProvider", "TensorrtExecutionProvider"

_CHAINS = {"cpu": [CPU], "cuda": [CUDA, CPU], "tensorrt": [TENSORRT, CUDA, CPU]}
_RELEASE = tuple(int(part) for part in onnxruntime.__version__.split(".")[:2])
_FIRST_WITH_TENSORRT_10 = (1, 18)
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
    # Every job is a typed graph. From TensorRT 10 a flag would bring weak typing back.
    flagged = _RELEASE < _FIRST_WITH_TENSORRT_10 and job.precision in ("fp16", "int8")
    values = {f"trt_{job.precision}_enable": "True"} if flagged else {}
    for name, value in given(job.options).items():
        if OPTIONS[name].provider:
            values[OPTIONS[name].provider] = ";".join(value) if name == "plugins" else spelled(name, value)
    return values


def typing_of(provider: str) -> dict[str, str]:
    return (
        {"typing": "weak" if _RELEASE < _FIRST_WITH_TENSORRT_10 else "strong"} if provider == TENSORRT else {}
    )


def shape_range(job: Job) -> dict[str, str]:
    """A fixed vector may hold a shape, whose values the provider would want. It cannot read every name."""
    ranges = {name: each for name, each in job.profile.items() if len(each[0]) > 1 or each[0] != each[2]}
    if all(low == high for low, _, high in ranges.values()) or re.search("[:,]", "".join(ranges)):
        return {}
    return {
        f"trt_profile_{word}_shapes": ",".join(
            f"{name}:{'x'.join(map(str, each[end]))}" for name, each in ranges.items()
        )
        for end, word in enumerate(("min", "opt", "max"))
    }


def open_session(job: Job, folder: Path, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
    if chosen(job.options) == TENSORRT and (shapes := shape_range(job)):
        # It refuses a range if it splits the graph, since the tensors between the parts then have none.
        with contextlib.suppress(Exception):
            return _open(job, folder, options, shapes)
    return _open(job, folder, options, {})


def _open(
    job: Job, folder: Path, options: onnxruntime.SessionOptions, shapes: dict[str, str]
) -> onnxruntime.InferenceSession:
    chain = _chain(job.options)
    wanted, available = chain[0], onnxruntime.get_available_providers()
    if wanted not in available:
        raise FallbackError(
            f"this onnxruntime package has no {wanted}, so the model would run on the CPU. "
            "Install onnxruntime-gpu, without onnxruntime beside it"
        )
    cache = {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(folder)}
    by_provider = {
        CPU: {},
        CUDA: settings(CUDA, job),
        TENSORRT: {**settings(TENSORRT, job), **cache, **shapes},
    }
    log = LogWatch()
    try:
        disabled = set(job.options.get("disabled_optimizers", ()))
        session = _create(job.model, options, [(name, by_provider[name]) for name in chain], disabled)
    except NoKernel as error:
        if job.precision == "bf16":
            raise UnsupportedError(
                f"this release lacks a BF16 kernel that the model needs: {error}"
            ) from error
        raise
    if wanted not in session.get_providers():
        cause = log.find(_CAUSES) or "it logged no cause; check that its CUDA libraries are installed"
        # The package was made for another major release of that library, or the host has none.
        kind = UnavailableError if "cannot open shared object" in cause else FallbackError
        raise kind(
            f"{wanted} did not start, and ONNX Runtime went on with {session.get_providers()[0]}: {cause}"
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
    model: str | bytes,
    options: onnxruntime.SessionOptions | None,
    chain: list[tuple[str, dict[str, str]]],
    disabled_optimizers: set[str] | None = None,
) -> onnxruntime.InferenceSession:
    if chain[0][0] != CPU and hasattr(onnxruntime, "preload_dlls"):
        onnxruntime.preload_dlls()  # Finds CUDA and cuDNN where they were installed as wheels.
    return onnxruntime.InferenceSession(
        model, options, providers=chain, disabled_optimizers=disabled_optimizers
    )


def _chain(options: dict[str, Any]) -> list[str]:
    return _CHAINS[options.get("provider", "cpu")]


def _dotted(version: int) -> str:
    """Both libraries widened the minor number after their release 8: 8601, then 100300."""
    major, rest = divmod(version, 10000 if version >= 10000 else 1000)
    return "{}.{}.{}".format(major, *divmod(rest, 100))
