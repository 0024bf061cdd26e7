"""A GPU matrix from an empty cache, unchanged, and after retraining, beside a Polygraphy script.

    python -m benchmarks.gpu_matrix tensorrt PYTHON...
    python -m benchmarks.gpu_matrix tensorrt-rtx SITE...

Each PYTHON has a TensorRT and Polygraphy. Each SITE is a folder that holds one TensorRT-RTX release (`pip
install --target`). One that is named twice stands for two releases, which share nothing. The models come
from examples/gpu/make_models.py. For TensorRT-RTX, Polygraphy is handed the FP16 graphs for free.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import yaml
from onnx import numpy_helper

from benchmarks.timing import Row, run_trtmatrix, seconds, show, timed
from trtmatrix.config.loading import load_settings
from trtmatrix.config.settings import Settings
from trtmatrix.prepare.materials import Materials
from trtmatrix.store.cache import Cache

MODELS = Path(__file__).parents[1] / "examples/gpu/models"
NAMES = ["resnet50", "encoder"]
PRECISIONS = {"tensorrt": ["fp32", "tf32", "fp16"], "tensorrt-rtx": ["tf32", "fp16"]}


def write_matrix(folder: Path, backend: str, releases: list[str], names: list[str]) -> Path:
    def environment(number: int, release: str) -> dict[str, object]:
        if backend == "tensorrt":
            return {"backend": backend, "python": release, "env": {"RELEASE": str(number)}}
        site = os.pathsep.join(filter(None, [release, os.environ.get("PYTHONPATH")]))
        return {"backend": backend, "env": {"RELEASE": str(number), "PYTHONPATH": site}}

    for name in names:
        shutil.copytree(MODELS / name, folder / name)
    matrix = {
        "models": {name: {"path": f"{name}/model.onnx", "inputs": f"{name}/inputs.npz"} for name in names},
        "environments": {f"release-{each[0]}": environment(*each) for each in enumerate(releases, 1)},
        "precisions": PRECISIONS[backend],
        "budgets": {"explain": 0},  # Polygraphy's pass does not look for the faulty node either.
    }
    (folder / "matrix.yaml").write_text(yaml.safe_dump(matrix, sort_keys=False))
    return folder / "matrix.yaml"


def retrain(file: Path) -> None:
    model, rng = onnx.load(file), np.random.default_rng(0)
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and tensor.dims:
            weights = numpy_helper.to_array(tensor) * rng.uniform(0.99, 1.01, tensor.dims)
            tensor.CopyFrom(numpy_helper.from_array(weights.astype(np.float32), tensor.name))
    onnx.save(model, file)


def polygraphy(folder: Path, settings: Settings) -> float:
    """Seconds for one pass. It keeps nothing, so every pass takes as long."""
    materials = Materials(settings, Cache(folder / "cache"), print)
    script, total = Path(__file__).with_name("polygraphy_cell.py"), 0.0
    for name in settings.models:
        model, inputs, expected = (folder / name / file for file in ("model.onnx", "inputs.npz", "out.npz"))
        with timed() as reference:
            session = onnxruntime.InferenceSession(model)
            np.savez(expected, output=session.run(None, dict(np.load(inputs)))[0])
        total += reference.seconds
        for environment in settings.environments.values():
            rtx = environment.backend == "tensorrt-rtx"
            env = environment.env | {"POLYGRAPHY_USE_TENSORRT_RTX": str(int(rtx))}
            for precision in settings.precisions:
                graph = materials.variant(name, precision, "default").path if rtx else model
                arguments = graph, "typed" if rtx else precision, inputs, expected
                took = seconds([environment.python or sys.executable, script, *arguments], env)
                print(f"Polygraphy, {name}, {precision}: {took:.1f} s", file=sys.stderr)
                total += took
    return total


def measure(backend: str, releases: list[str], names: list[str]) -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        matrix = write_matrix(folder, backend, releases, names)
        # CUDA keeps compiled kernels too, so each side starts without any.
        os.environ["CUDA_CACHE_PATH"] = str(folder / "our-kernels")
        cold, results = run_trtmatrix(matrix)
        ours = {"from an empty cache": cold, "unchanged": run_trtmatrix(matrix)[0]}
        for name in names:
            retrain(folder / name / "model.onnx")
        ours["after retraining"] = run_trtmatrix(matrix)[0]
        os.environ["CUDA_CACHE_PATH"] = str(folder / "their-kernels")
        peer = polygraphy(folder, load_settings(matrix))
    cells = len(results.cells)
    return [
        Row(work=f"{cells} GPU cells, {work}", ours=took, peer=peer, unit="s") for work, took in ours.items()
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("backend", choices=PRECISIONS)
    parser.add_argument("releases", nargs="+", help="oldest first")
    parser.add_argument("--models", nargs="+", default=NAMES)
    given = parser.parse_args()
    show(measure(given.backend, given.releases, given.models))
