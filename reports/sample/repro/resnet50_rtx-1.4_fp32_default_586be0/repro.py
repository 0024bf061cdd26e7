"""Builds and runs model.onnx, and exits with 1 if it shows the fault. See README.md.

The files beside this script contain model weights and data.
"""

from __future__ import annotations

import json
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent
TIMED_RUNS = 30


def arrays(file: str) -> dict[str, Any]:
    return dict(np.load(HERE / file)) if (HERE / file).exists() else {}


def is_wrong(name: str, got: Any, expected: Any, limits: dict[str, Any]) -> bool:
    if got is None or got.shape != expected.shape:
        print(f"{name}: shape {getattr(got, 'shape', None)} instead of {expected.shape}")
        return True
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    with np.errstate(all="ignore"):
        same = (got == expected) | (np.isnan(got) & np.isnan(expected))
        error = np.where(same, 0, np.abs(got - expected))
        size = np.linalg.norm(expected[np.isfinite(expected)])
    figures = {"max_abs": error.max(initial=0), "rel_l2": np.linalg.norm(error.ravel()) / size if size else 0}
    if "element" in limits:
        figures["element_abs"] = error.flat[limits["element"]]
    bounds = {key: np.inf if limits.get(key) is None else limits[key] for key in figures}
    for key, value in figures.items():
        print(f"{name}: {key} {value:.3g}" + (f" (limit {bounds[key]:.3g})" if bounds[key] < np.inf else ""))
    exceeded = any(value > bounds[key] for key, value in figures.items())
    return bool(limits) and (exceeded or not np.isfinite(error).all())


def main(scratch: Path) -> bool:
    case = json.loads((HERE / "case.json").read_text())
    os.environ.update(case["env"])  # Before the runtime is loaded.
    os.chdir(HERE)
    sys.path.insert(0, str(HERE))
    sys.dont_write_bytecode = True
    backend = import_module("harness.backends").create(case["backend"])
    inputs, sample = arrays("inputs.npz"), scratch / "sample"
    import_module("harness.tensors").save(sample, inputs)
    job = import_module("harness.backend").Job(**case["job"])
    job.sample, job.calibration = str(sample), [str(sample)] * case["calibrates"]

    backend.build(job, scratch)
    engine = backend.load(job, scratch)
    context = engine.context()
    outputs = context.run(inputs)
    faulty = False
    for name, expected in arrays("expected.npz").items():
        faulty |= is_wrong(name, outputs.get(name), expected, case["limits"].get(name, {}))
    if case["timed"]:
        samples = context.time(inputs, TIMED_RUNS, context.capture(inputs))
        ms, limit = float(np.median(samples.get("compute") or samples["end_to_end"])), case["limit_ms"]
        print(f"median time {ms:.3g} ms" + (f" (limit {limit:.3g} ms)" if limit else ""))
        if not limit:
            print("Compare it with the other environment's.")
            return faulty
        faulty |= ms > limit
    print("The fault is reproduced." if faulty else "No fault here.")
    return faulty


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(int(main(Path(folder))))
