"""Stages a TensorFlow model as a SavedModel and an ONNX graph, in an environment of its own."""

import json
import platform
import time
from pathlib import Path
from typing import Any

from trtmatrix.config.settings import Environment, Model
from trtmatrix.core.errors import InputError, UnavailableError
from trtmatrix.core.log import Progress
from trtmatrix.graph.staged import ModelFormat, StagedModel, TensorSpec
from trtmatrix.graph.staging import stage_graph
from trtmatrix.launch.launcher import WORKER_FOLDER, Mounts
from trtmatrix.launch.provision import provision
from trtmatrix.store.cache import Cache, content_digest, digest

# On Arm the plain package is the one without CUDA, and there is no other.
_TENSORFLOW = "tensorflow-cpu" if platform.machine() == "x86_64" else "tensorflow"
_CONVERTER = ("tf2onnx==1.17.0", "onnx==1.24.0", "keras==3.16.0")

TENSORFLOW_REFERENCE = Environment(
    backend="tensorflow",
    packages=(f"{_TENSORFLOW}==2.22.1", *_CONVERTER),
    # Only oneDNN convolves NCHW on a CPU. Some hosts set it to compute FP32 in BF16.
    env={"TF_ENABLE_ONEDNN_OPTS": "1", "ONEDNN_DEFAULT_FPMATH_MODE": "STRICT", "KERAS_BACKEND": "tensorflow"},
)
# Larger, so it is installed only for a file that Keras 3 cannot read.
_WITH_KERAS_2 = TENSORFLOW_REFERENCE.model_copy(
    update={"packages": ("tensorflow==2.22.1", "tf-keras==2.22.0", *_CONVERTER)}
)

_FORMATS: dict[str, ModelFormat] = {
    ".keras": "keras",
    ".h5": "keras",
    ".hdf5": "keras",
    ".pb": "frozen-graph",
}
_HUNG_AFTER_S = 3600


def stage_tensorflow(name: str, model: Model, cache: Cache, progress: Progress) -> StagedModel:
    path, model_format = _locate(name, Path(model.path))
    if model_format != "frozen-graph" and (model.tensorflow.inputs or model.tensorflow.outputs):
        raise InputError(f"{name}: `tensorflow: inputs` and `outputs` are only for a frozen graph")
    order = {"format": model_format, **model.tensorflow.model_dump()}
    try:
        content = digest(content_digest(path), order)
    except OSError as error:
        raise InputError(f"{name}: {error.filename} cannot be read: {error.strerror}") from error

    def convert(folder: Path) -> None:
        for environment in (TENSORFLOW_REFERENCE, _WITH_KERAS_2):
            how = {**order, "keras_2": environment is _WITH_KERAS_2}
            result = _run_converter(environment, path, how, folder, cache, progress)
            if "needs_keras_2" not in result:
                break
        if "unreadable" in result:
            raise InputError(f"{name}: {path} cannot be used as a TensorFlow model: {result['unreadable']}")

    converter = [content_digest(file) for file in sorted(WORKER_FOLDER.glob("convert*.py"))]
    folder = cache.entry("tensorflow", [content, TENSORFLOW_REFERENCE.packages, converter], convert)
    result = json.loads((folder / "result.json").read_text())
    graph, failure = None, result.get("conversion_error")
    if not failure:
        try:
            graph = stage_graph(folder / "model.onnx", cache)
        except InputError as error:
            failure = str(error)
    return StagedModel(
        format=model_format,
        digest=content,
        graph=graph,
        inputs=_specs(result["inputs"]),
        outputs=_specs(result["outputs"]),
        saved_model=folder / "saved_model",
        conversion_error=failure and f"tf2onnx could not convert it: {failure}",
    )


def _locate(name: str, path: Path) -> tuple[Path, ModelFormat]:
    if path.name in ("saved_model.pb", "saved_model.pbtxt") and path.is_file():
        path = path.parent
    if path.is_dir():
        if not any(path.glob("saved_model.pb*")):
            raise InputError(f"{name}: {path} is not a SavedModel: it has no saved_model.pb")
        return path, "saved-model"
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"{name}: {path} is not a SavedModel folder, or a .keras, .h5 or frozen .pb file")
    return path, _FORMATS[path.suffix.lower()]


def _run_converter(
    environment: Environment, path: Path, how: dict[str, Any], folder: Path, cache: Cache, progress: Progress
) -> dict[str, Any]:
    launcher = provision(environment, cache, progress)
    progress(f"converting {path.name} to ONNX")
    result = folder / "result.json"
    result.unlink(missing_ok=True)
    order = json.dumps({**how, "path": str(path), "folder": str(folder)})
    arguments = [str(WORKER_FOLDER / "boot.py"), "convert", order]
    process = launcher.start(arguments, Mounts((WORKER_FOLDER, path), folder))
    deadline = time.monotonic() + _HUNG_AFTER_S
    try:
        while not (cause := process.exit_cause()) and time.monotonic() < deadline:
            time.sleep(0.05)
    finally:
        process.stop()
    if not result.exists():
        raise UnavailableError(f"the conversion of {path} did not finish: {cause or 'it hung'}")
    return dict(json.loads(result.read_text()))


def _specs(entries: list[dict[str, Any]]) -> tuple[TensorSpec, ...]:
    return tuple(
        TensorSpec(entry["name"], entry["dtype"], None if entry["shape"] is None else tuple(entry["shape"]))
        for entry in entries
    )
