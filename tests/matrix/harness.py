"""Runs the real command on matrices that tests write."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import yaml
from onnx import numpy_helper

CASES = Path(__file__).parents[1] / "cases"
HOST = {"backend": "onnxruntime"}

# The real runtime, with a fault planted around its one entry point.
_PLANTED = """
import itertools, os, signal, threading, time
import numpy as np
import onnxruntime

real_run, calls = onnxruntime.InferenceSession.run, itertools.count()


def fault(outputs, feed, call):
{body}


def run(self, names, feed, *options):
    outputs = real_run(self, names, feed, *options)
    return fault(outputs, feed, next(calls)) or outputs


onnxruntime.InferenceSession.run = run
"""


def release(version):
    return {"backend": "onnxruntime", "packages": [f"onnxruntime=={version}"]}


def planted(folder, body, name="planted"):
    """An environment in which `body` sees every result, as `outputs`, and may change or replace it."""
    (folder / name).mkdir()
    code = _PLANTED.format(body=textwrap.indent(textwrap.dedent(body), "    "))
    (folder / name / "sitecustomize.py").write_text(code)
    return HOST | {"env": {"PYTHONPATH": str(folder / name)}}


def save_model(folder, text, weights=None, inputs=None, opset=17):
    """`text` is a graph in ONNX's own syntax. Returns the model's settings."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in (weights or {}).items())
    onnx.save(model, folder / "model.onnx")
    if inputs is None:
        return {"path": "model.onnx"}
    np.savez(folder / "inputs.npz", **inputs)
    return {"path": "model.onnx", "inputs": "inputs.npz"}


def normal(*shape, seed=0, scale=1.0):
    return (np.random.default_rng(seed).standard_normal(shape) * scale).astype(np.float32)


def small_network(folder, rows=4, sparse=False):
    """In int8, a processor without VNNI saturates sums of two neighbouring products. `sparse` leaves one."""
    kept = np.resize(np.float32([1, not sparse]), (64, 1))
    return save_model(
        folder,
        "g (float[N, 64] x) => (float[N, 64] y) { a = MatMul(x, w) b = Tanh(a) y = MatMul(b, v) }",
        {"w": normal(64, 64, seed=1, scale=0.125) * kept, "v": normal(64, 64, seed=2, scale=0.125) * kept},
        {"x": normal(rows, 64)},
    )


def write_matrix(folder, model, environments, **settings):
    matrix = {"models": {"m": model}, "environments": environments, "precisions": ["fp32"]}
    matrix |= {"gates": {"latency": "off"}, "budgets": {"explain": 0}} | settings
    (folder / "matrix.yaml").write_text(yaml.safe_dump(matrix, sort_keys=False))


def start(folder, cache, *arguments):
    return subprocess.Popen(
        [sys.executable, "-m", "trtmatrix", *arguments],
        cwd=folder,
        env=os.environ | {"TRTMATRIX_CACHE": str(cache.root)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def eventually(condition, seconds=60, every=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(every)
    return result


def read_until(process, text):
    assert any(text in line for line in process.stdout)


@dataclass
class Outcome:
    code: int
    output: str
    folder: Path

    @property
    def results(self):
        return json.loads((self.folder / "results.json").read_text())

    def cell(self, environment, precision="fp32"):
        return next(
            c for c in self.results["cells"] if (c["environment"], c["precision"]) == (environment, precision)
        )

    def findings(self, environment, precision="fp32", severity="fail"):
        """Messages by kind."""
        found = {}
        for finding in self.cell(environment, precision)["findings"]:
            if finding["severity"] == severity:
                found[finding["kind"]] = found.get(finding["kind"], "") + finding["message"]
        return found


def finish(process, folder):
    output = process.communicate()[0]
    print(output)
    assert "Traceback" not in output
    return Outcome(process.returncode, output, folder / "out")


def run(folder, cache, model, environments, *arguments, **settings):
    write_matrix(folder, model, environments, **settings)
    return finish(start(folder, cache, "run", "--out", "out", *arguments), folder)


def upgrade(folder, cache, model, body, **settings):
    """From the host's runtime to the same with a planted fault."""
    return run(folder, cache, model, {"old": HOST, "new": planted(folder, body)}, **settings)
