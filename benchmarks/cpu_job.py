"""MiniLM on two ONNX Runtime releases in two precisions, 64 batches of 8x128, beside Polygraphy.

    python -m benchmarks.cpu_job

Both start with the releases installed and nothing else cached. Polygraphy is handed the FP16 graph for free.
"Outside inference" is the wall-clock time in which no process is inside `InferenceSession.run`.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml
from huggingface_hub import hf_hub_download

from benchmarks.timing import Row, install_release, run_trtmatrix, seconds, show
from trtmatrix.config.loading import load_settings
from trtmatrix.prepare.materials import Materials
from trtmatrix.store.cache import Cache

RELEASES, PRECISIONS = ("1.30.0", "1.32.0"), ("fp32", "fp16")
_NOTING = """
import sys, time
if "serve" in sys.orig_argv or any(word.endswith("polygraphy") for word in sys.orig_argv):
    import onnxruntime
    real = onnxruntime.InferenceSession.run

    def run(*arguments, **options):
        start = time.monotonic()
        outputs = real(*arguments, **options)
        with open({notes!r}, "a") as notes:
            print(start, time.monotonic(), file=notes)
        return outputs

    onnxruntime.InferenceSession.run = run
"""
_LOADER = """
import numpy as np
def load_data():
    arrays = dict(np.load({inputs!r}))
    for start in range(0, 512, 8):
        yield {{name: array[start : start + 8] for name, array in arrays.items()}}
"""


def seconds_in_inference(notes: Path) -> float:
    covered = reached = 0.0
    for start, end in sorted(np.loadtxt(notes).tolist()):
        covered += max(0, end - max(start, reached))
        reached = max(reached, end)
    notes.unlink()
    return covered


def polygraphy(folder: Path, model: str, paths: dict[str, str]) -> float:
    materials = Materials(load_settings(folder / "matrix.yaml"), Cache(folder / "cache"), print)
    (folder / "loader.py").write_text(_LOADER.format(inputs=str(folder / "inputs.npz")))
    run = [
        Path(sys.executable).with_name("polygraphy"),
        "run",
        "--onnxrt",
        "--data-loader-script",
        folder / "loader.py",
    ]
    total = seconds([*run[:2], model, *run[2:], "--save-outputs", folder / "reference.json"])
    for path in paths.values():
        for precision in PRECISIONS:
            graph = materials.variant("minilm", precision, "b8").path
            compare = ["--load-outputs", folder / "reference.json", "--atol", "0.1", "--rtol", "0.1"]
            total += seconds([*run[:2], graph, *run[2:], *compare], {"PYTHONPATH": path})
    return total


def measure() -> list[Row]:
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    with tempfile.TemporaryDirectory() as scratch:
        folder, paths = Path(scratch), {}
        (folder / "noting").mkdir()
        (folder / "noting/sitecustomize.py").write_text(_NOTING.format(notes=str(folder / "notes")))
        for release in RELEASES:
            paths[release] = f"{folder / 'noting'}:{install_release(release, folder)}"
        tokens = np.random.default_rng(0).integers(1000, 30000, (512, 128))
        np.savez(
            folder / "inputs.npz", input_ids=tokens, attention_mask=tokens * 0 + 1, token_type_ids=tokens * 0
        )
        shapes = {"b8": {name: [8, 128] for name in ("input_ids", "attention_mask", "token_type_ids")}}
        matrix = {
            "models": {"minilm": {"path": model, "inputs": "inputs.npz", "shapes": shapes}},
            "environments": {
                name: {"backend": "onnxruntime", "env": {"PYTHONPATH": paths[name]}} for name in paths
            },
            "precisions": list(PRECISIONS),
            "gates": {"latency": "off"},
        }
        (folder / "matrix.yaml").write_text(yaml.safe_dump(matrix))
        os.environ["PYTHONPATH"] = str(folder / "noting")
        try:
            ours = run_trtmatrix(folder / "matrix.yaml")[0], seconds_in_inference(folder / "notes")
            peer = polygraphy(folder, model, paths), seconds_in_inference(folder / "notes")
        finally:
            del os.environ["PYTHONPATH"]
    return [
        Row(work="CPU job, outside inference", ours=ours[0] - ours[1], peer=peer[0] - peer[1], unit="s"),
        Row(work="CPU job, in all", ours=ours[0], peer=peer[0], unit="s"),
    ]


if __name__ == "__main__":
    show(measure())
