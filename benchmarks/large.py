"""Large outputs and a large model, each on two ONNX Runtime releases with `latency: off` and an empty cache.

    python -m benchmarks.large [outputs] [weights] [--before PATH/TO/trtmatrix]

Polygraphy makes two passes: the old release saves its outputs, and the new one is compared with them.
`--before` puts another release of trtmatrix in its place.
"""

import argparse
import sys
import tempfile
from dataclasses import astuple
from pathlib import Path

import numpy as np
import onnx_ir as ir

from benchmarks.cpu_job import RELEASES
from benchmarks.timing import Row, Usage, install_release, polygraphy_passes, show
from tests.matrix.harness import HOST, normal, save_model, write_matrix
from trtmatrix.store.files import remove, size_of

_BIN = Path(sys.executable).parent


def outputs(folder: Path) -> str:
    """A language model's head."""
    text = "g (float[N, 400, 64] x) => (float[N, 400, 32000] y) { a = Tanh(x) y = MatMul(a, w) }"
    save_model(folder, text, {"w": normal(64, 32000, seed=1, scale=0.125)}, {"x": normal(8, 400, 64)})
    return "One batch with 410 MB of outputs"


def weights(folder: Path) -> str:
    layers, width = 34, 4096
    text = " ".join(f"x{index + 1} = MatMul(x{index}, w{index})" for index in range(layers))
    text = f"g (float[N, {width}] x0) => (float[N, {width}] x{layers}) {{ {text} }}"
    save_model(folder, text, {}, {"x0": normal(2, width)})
    model, matrix = ir.load(folder / "model.onnx"), normal(width, width, scale=width**-0.5)
    for index, node in enumerate(model.graph):
        weight, make = node.inputs[1], lambda index=index: ir.tensor(np.roll(matrix, index))
        weight.const_value = ir.LazyTensor(make, ir.DataType.FLOAT, ir.Shape(matrix.shape))
        model.graph.register_initializer(weight)
    ir.save(model, folder / "model.onnx", external_data="weights.bin")
    return "A model of 2.3 GB"


def _trtmatrix(program: Path, folder: Path) -> list[float]:
    usage, cache = Usage(), folder / "cache"
    usage.run([program, "run", folder / "matrix.yaml", "--out", folder / "run"], TRTMATRIX_CACHE=cache)
    size = size_of(cache)
    remove(cache)
    remove(folder / "run")
    return [*astuple(usage), size / 1e9]


def _polygraphy(folder: Path, sites: list[Path]) -> list[float]:
    usage, saved, loader = Usage(), folder / "outputs.json", folder / "loader.py"
    loader.write_text(f"import numpy\ndef load_data(): yield dict(numpy.load('{folder}/inputs.npz'))")
    for command, site in zip(polygraphy_passes(folder / "model.onnx", loader, saved), sites, strict=True):
        usage.run(command, PYTHONPATH=site)
    return [*astuple(usage), size_of(saved) / 1e9]


def measure(*jobs: str, before: Path | None = None) -> list[Row]:
    rows = []
    for job in jobs or ("outputs", "weights"):
        with tempfile.TemporaryDirectory() as scratch:
            work = globals()[job](folder := Path(scratch))
            sites = [install_release(release, folder) for release in RELEASES]
            environments = {site.name: HOST | {"env": {"PYTHONPATH": str(site)}} for site in sites}
            write_matrix(folder, {"path": "model.onnx", "inputs": "inputs.npz"}, environments)
            ours = _trtmatrix(_BIN / "trtmatrix", folder)
            peer = _trtmatrix(before, folder) if before else _polygraphy(folder, sites)
        titles = (work, "its processor time", "its peak memory", "what it leaves on disk")
        for title, our, its, unit in zip(titles, ours, peer, ("s", "s", "GB", "GB"), strict=True):
            rows.append(Row(work=title, ours=our, peer=its, unit=unit))
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*")
    parser.add_argument("--before", type=Path)
    arguments = parser.parse_args()
    show(measure(*arguments.jobs, before=arguments.before))
