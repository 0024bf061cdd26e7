"""Finds one faulty node among MiniLM's, with `trtmatrix explain` and with `polygraphy debug reduce`.

Both face the same runtime, which computes one Erf as a sine. Polygraphy is given what its guide asks for:
a folded model, every tensor's reference value and a tolerance. Making those is not counted against it.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import yaml
from uv import find_uv_bin

from trtmatrix.prepare.hub import download

PEER = ["polygraphy==0.53.6", "onnx-graphsurgeon", f"onnx=={onnx.__version__}", "onnxruntime==1.32.0"]
INPUTS = Path(__file__).parents[1] / "examples/minilm/inputs.npz"
FAULTY = "/encoder/layer.3/intermediate/intermediate_act_fn/Erf"
# In a serialised node the operator follows the name. Swapping its bytes costs neither tool a parse.
PLANTED = """
import pathlib, onnxruntime

real_init = onnxruntime.InferenceSession.__init__


def init(self, model, *arguments, **options):
    with open({tally!r}, "a") as tally:
        tally.write(".")
    model = model if isinstance(model, bytes) else pathlib.Path(model).read_bytes()
    real_init(self, model.replace({node!r} + b"Erf", {node!r} + b"Sin"), *arguments, **options)


onnxruntime.InferenceSession.__init__ = init
"""


def call(folder: Path, *command: object, expect: int = 0) -> float:
    """Returns the seconds that it took."""
    env = os.environ | {"TRTMATRIX_CACHE": str(folder / "cache"), "POLYGRAPHY_AUTOINSTALL_DEPS": "0"}
    start = time.perf_counter()
    ended = subprocess.run(list(map(str, command)), cwd=folder, env=env, capture_output=True, text=True)
    if ended.returncode != expect:
        raise RuntimeError(f"{command} ended with {ended.returncode}:\n{ended.stdout}{ended.stderr}")
    return time.perf_counter() - start


def counting_builds(folder: Path, *command: object) -> tuple[float, int]:
    (folder / "tally").write_text("")
    return call(folder, *command), len((folder / "tally").read_text())


def ours(folder: Path, model: str) -> tuple[float, int, list[str]]:
    good = {"backend": "onnxruntime"}
    matrix = {
        "models": {"minilm": {"path": model, "inputs": "inputs.npz"}},
        "environments": {"good": good, "bad": good | {"env": {"PYTHONPATH": str(folder / "planted")}}},
        "precisions": ["fp32"],
        "gates": {"latency": "off"},
        "budgets": {"explain": 0},
    }
    (folder / "matrix.yaml").write_text(yaml.safe_dump(matrix, sort_keys=False))
    call(folder, sys.executable, "-m", "trtmatrix", "run", "--out", "out", expect=1)
    seconds, builds = counting_builds(folder, sys.executable, "-m", "trtmatrix", "explain", "out")
    bad = json.loads((folder / "out/results.json").read_bytes())["cells"][-1]
    return seconds, builds, next(own["nodes"] for own in bad["findings"] if own["kind"] == "inaccurate")


def peer(folder: Path, model: str) -> tuple[float, int, list[str]]:
    call(folder, find_uv_bin(), "venv", "--python", sys.executable, "peer")
    call(folder, find_uv_bin(), "pip", "install", "--python", "peer/bin/python", *PEER)
    tool = folder / "peer/bin/polygraphy"
    (folder / "loader.py").write_text("import numpy\ndef load_data(): yield dict(numpy.load('inputs.npz'))\n")
    shapes = [f"{name}:[1,{array.shape[1]}]" for name, array in np.load(folder / "inputs.npz").items()]
    fold = ["--fold-constants", "--override-input-shapes", *shapes]
    call(folder, tool, "surgeon", "sanitize", model, "-o", "folded.onnx", *fold)
    save = ["--onnx-outputs", "mark", "all", "--save-inputs", "in.json", "--save-outputs", "golden.json"]
    call(folder, tool, "run", "folded.onnx", "--onnxrt", "--data-loader-script", "loader.py", *save)
    call(folder, tool, "data", "merge", "in.json", "golden.json", "-o", "layerwise.json")
    feed = ["--load-inputs", "layerwise.json"]
    check = ["env", f"PYTHONPATH={folder / 'planted'}", tool, "run", "polygraphy_debug.onnx", "--onnxrt"]
    check += [*feed, "--load-outputs", "golden.json", "--atol", "1e-3", "--rtol", "1e-3"]
    reduce = [tool, "debug", "reduce", "folded.onnx", "-o", "reduced.onnx", *feed]
    seconds, builds = counting_builds(folder, *reduce, "--check", *check)
    return seconds, builds, [node.name for node in onnx.load(folder / "reduced.onnx").graph.node]


def measure() -> list[dict]:
    model = str(download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        np.savez(folder / "inputs.npz", **{name: array[:1] for name, array in np.load(INPUTS).items()})
        (folder / "planted").mkdir()
        planted = PLANTED.format(tally=str(folder / "tally"), node=FAULTY.encode() + b"\x22\x03")
        (folder / "planted/sitecustomize.py").write_text(planted)
        own, other = ours(folder, model), peer(folder, model)
    if own[2] != [FAULTY] or FAULTY not in other[2]:
        raise RuntimeError(f"The fault is in {FAULTY}. trtmatrix named {own[2]}, and Polygraphy {other[2]}.")
    work = "Find one faulty node in MiniLM"
    return [
        {"work": work, "ours": own[0], "peer": other[0], "unit": "s"},
        {"work": f"{work}: builds in the faulty runtime", "ours": own[1], "peer": other[1], "unit": "builds"},
        {"work": f"{work}: nodes named", "ours": len(own[2]), "peer": len(other[2]), "unit": "nodes"},
    ]


if __name__ == "__main__":
    for row in measure():
        print(f"{row['work']}: {row['ours']:.3g} against {row['peer']:.3g} {row['unit']}")
