"""A GPU matrix from an empty cache, unchanged, and after retraining, beside a Polygraphy script.

    python -m benchmarks.gpu_matrix {tensorrt,tensorrt-rtx} PYTHON...

Each PYTHON has one release and Polygraphy. One that is named twice stands for two releases, which share
nothing; Polygraphy's pass over it is made once and counted twice. The models come from
examples/gpu/make_models.py and gpu_models.py. TensorRT-RTX builds in seconds, so it is run only from an empty
cache, and Polygraphy is handed its FP16 graphs.
"""

import argparse
import shutil
import sys
import tempfile
from collections import Counter
from itertools import product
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
from trtmatrix.runtime.build_history import BUILDS, Note
from trtmatrix.store.cache import MANIFEST, Cache

MODELS = Path(__file__).parents[1] / "examples/gpu/models"
NAMES = ["resnet50", "encoder"]
PRECISIONS = {"tensorrt": ["fp32", "tf32", "fp16"], "tensorrt-rtx": ["tf32", "fp16"]}


def write_matrix(folder: Path, backend: str, releases: list[str], names: list[str]) -> Path:
    def environment(number: int, release: str) -> dict[str, object]:
        env = {"CUDA_CACHE_PATH": str(folder / f"kernels-{number}")}  # CUDA keeps compiled kernels too.
        return {"backend": backend, "python": release, "env": env}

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


def polygraphy(folder: Path, settings: Settings, release: str) -> float:
    """Seconds for one release's cells. It keeps nothing, so every pass takes as long."""
    materials = Materials(settings, Cache(folder / "cache"), print)
    environment = settings.environments[release]
    rtx, total = environment.backend == "tensorrt-rtx", 0.0
    command = environment.python, Path(__file__).with_name("polygraphy_cell.py")
    env = environment.env | {
        "POLYGRAPHY_USE_TENSORRT_RTX": str(int(rtx)),
        "CUDA_CACHE_PATH": str(folder / f"their-kernels-{release}"),
    }
    for name, precision in product(settings.models, settings.precisions):
        model, inputs, expected = (folder / name / file for file in ("model.onnx", "inputs.npz", "out.npz"))
        graph = materials.variant(name, precision, "default").path if rtx else model
        engine = folder / name / f"{release}-{precision}.plan"
        took = seconds([*command, graph, "typed" if rtx else precision, inputs, expected, engine], env)
        print(f"Polygraphy, {release}, {name}, {precision}: {took:.1f} s", file=sys.stderr)
        total += took
    return total


def reference(folder: Path) -> float:
    """Seconds for the outputs that Polygraphy compares with."""
    with timed() as watch:
        session = onnxruntime.InferenceSession(folder / "model.onnx")
        np.savez(folder / "out.npz", output=session.run(None, dict(np.load(folder / "inputs.npz")))[0])
    return watch.seconds


def beside_engines_built_alone(matrix: Path) -> None:
    """Polygraphy's engines had the machine to themselves. They become the baseline of the queue's."""
    typed = yaml.safe_load(matrix.read_text())
    name, queued = next(iter(typed["environments"].items()))
    files = {
        model: {precision: f"{model}/{name}-{precision}.plan" for precision in typed["precisions"]}
        for model in typed["models"]
    }
    typed["environments"] = {"alone": queued | {"files": files}, name: queued}
    typed["gates"] = {"latency": "50%"}  # Only the figures are wanted, and no further builds.
    matrix.with_name("alone.yaml").write_text(yaml.safe_dump(typed, sort_keys=False))
    run(matrix.with_name("alone.yaml"), "beside engines built alone")


def run(matrix: Path, work: str) -> float:
    took, results = run_trtmatrix(matrix, work.replace(" ", "-"))
    print(f"{work}: {took:.1f} s, {results.verdict}", flush=True)
    for cell in results.cells:
        if cell.latency and cell.latency.ratio:
            print(f"  {cell.id}: {cell.latency.ratio:.3f} of {cell.baseline}, {cell.latency.verdict}")
    return took


def kernel_timing(cache: Path) -> float:
    """Seconds in which a builder had the GPU to itself. No order of the builds can take less."""
    return sum(Note.of(each.parent).cost.gpu_seconds for each in cache.glob(f"{BUILDS}/*/{MANIFEST}"))


def measure(folder: Path, backend: str, releases: list[str], names: list[str]) -> list[Row]:
    matrix = write_matrix(folder, backend, releases, names)
    ours = {"from an empty cache": run(matrix, "from an empty cache")}
    if backend == "tensorrt":
        print(f"  timing kernels, one builder at a time: {kernel_timing(folder / 'cache'):.1f} s")
        ours["unchanged"] = run(matrix, "unchanged")
        for name in names:
            retrain(folder / name / "model.onnx")
        ours["after retraining"] = run(matrix, "after retraining")
    settings, peer = load_settings(matrix), sum(reference(folder / name) for name in names)
    for release, count in Counter(releases).items():
        peer += count * polygraphy(folder, settings, f"release-{releases.index(release) + 1}")
    cells = len(releases) * len(names) * len(settings.precisions)
    return [
        Row(work=f"{cells} GPU cells, {work}", ours=took, peer=peer, unit="s") for work, took in ours.items()
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("backend", choices=PRECISIONS)
    parser.add_argument("releases", nargs="+", help="oldest first")
    parser.add_argument("--models", nargs="+", default=NAMES)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the runs")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(given.keep or scratch).resolve()
        show(measure(folder, given.backend, given.releases, given.models))
        if given.backend == "tensorrt":
            beside_engines_built_alone(folder / "matrix.yaml")
