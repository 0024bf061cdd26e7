"""What must hold before a TF-TRT model counts as running on TensorRT."""

from __future__ import annotations

import json
import subprocess
import sys
from functools import lru_cache
from pathlib import Path
from typing import Any, Sequence

import tensorflow as tf
from tensorflow.compiler.tf2tensorrt import _pywrap_py_utils as support
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from ..backend import FallbackError
from .tf_layers import PLUMBING

_ENGINE = "TRTEngineOp"
_NEGLIGIBLE_SHARE = 0.1
_ASK_VERSION = (
    "from tensorflow.compiler.tf2tensorrt import _pywrap_py_utils as support;"
    "print(); print(list(support.get_loaded_tensorrt_version()))"
)


@lru_cache(maxsize=None)
def loaded_tensorrt() -> list[int] | None:
    """Asked in another process, since TensorFlow aborts when it cannot load libnvinfer."""
    if not support.is_tensorrt_enabled():
        return None
    answer = subprocess.run([sys.executable, "-c", _ASK_VERSION], stdout=subprocess.PIPE, check=False)
    return None if answer.returncode else list(json.loads(answer.stdout.splitlines()[-1]))


def require_tensorrt(has_gpu: bool) -> None:
    this = f"TensorFlow {tf.__version__}"
    linked, loaded = list(support.get_linked_tensorrt_version()), loaded_tensorrt()
    if not any(linked):  # `is_tensorrt_enabled` is also false when only the libraries are missing.
        raise FallbackError(
            f"{this} was built without TensorRT, so TF-TRT would run native TensorFlow. "
            "Use an NGC TensorFlow image"
        )
    needed = f"{this} was built for TensorRT {dotted(linked)}"
    if loaded is None:
        raise FallbackError(f"{needed} and cannot load libnvinfer: put that release on LD_LIBRARY_PATH")
    if loaded[0] != linked[0] or loaded < linked:
        raise FallbackError(
            f"{needed} but loaded {dotted(loaded)}. It needs {dotted(linked)} or a later {linked[0]}.x"
        )
    if not has_gpu:
        raise FallbackError(f"{this} loaded TensorRT {dotted(loaded)} but sees no GPU, so no engine can run")


def share_finding(graph: Any) -> dict[str, Any]:
    """How much of a converted GraphDef is in engines. Raises FallbackError if that is next to nothing."""
    engines = _engines(graph)
    segments = {engine.attr["segment_func"].func.name for engine in engines}
    bodies = {function.signature.name: function.node_def for function in graph.library.function}
    work = {
        name: sum(node.op not in PLUMBING and node.op != _ENGINE for node in nodes)
        for name, nodes in {**bodies, "": graph.node}.items()
    }
    inside, total = sum(work[name] for name in segments), sum(work.values())
    if not engines:
        raise FallbackError(
            f"TF-TRT made no TensorRT engine: all {total} operations run in native TensorFlow"
        )
    count = f"{len(engines)} TensorRT engine{'s hold' if len(engines) > 1 else ' holds'}"
    message = f"{count} {inside} of the graph's {total} operations ({inside / max(total, 1):.0%})"
    if inside < _NEGLIGIBLE_SHARE * total:
        raise FallbackError(f"{message}, and the rest run in native TensorFlow")
    return {"kind": "tensorrt-share", "severity": "note", "message": message}


def forbid_builds(saved_model: Path) -> None:
    """In the saved file, since the converter's `allow_build_at_runtime=False` rebuilds the signature."""
    file = saved_model / "saved_model.pb"
    model = SavedModel.FromString(file.read_bytes())
    for engine in _engines(model.meta_graphs[0].graph_def):
        engine.attr["_allow_build_at_runtime"].b = False
        # An INT8 engine that is missing would be calibrated anew, which runs its native segment in silence.
        engine.attr["use_calibration"].b = False
    file.write_bytes(model.SerializeToString())


def dotted(version: Sequence[int]) -> str:
    return ".".join(map(str, version))


def _engines(graph: Any) -> list[Any]:
    bodies = [graph.node, *(function.node_def for function in graph.library.function)]
    return [node for nodes in bodies for node in nodes if node.op == _ENGINE]
