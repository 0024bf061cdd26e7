"""MiniLM on two ONNX Runtime releases, 32 batches of 8x96 with `latency: off`, beside Polygraphy.

    python -m benchmarks.cpu_job

Both start with the releases installed and nothing else cached. Polygraphy makes two passes: the old release
saves its outputs, and the new one is compared with them.
"Outside inference" is the wall-clock time in which no process is inside `InferenceSession.run`.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import yaml

from benchmarks.timing import Row, install_release, polygraphy_passes, run_trtmatrix, seconds, show
from trtmatrix.prepare.hub import download

RELEASES = ("1.30.0", "1.32.0")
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
    for start in range(0, 256, 8):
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
    loader, saved = folder / "loader.py", folder / "outputs.json"
    loader.write_text(_LOADER.format(inputs=str(folder / "inputs.npz")))
    passes = zip(polygraphy_passes(model, loader, saved), paths.values(), strict=True)
    return sum(seconds(command, {"PYTHONPATH": path}) for command, path in passes)


def measure() -> list[Row]:
    model = str(download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    with tempfile.TemporaryDirectory() as scratch:
        folder, paths = Path(scratch), {}
        (folder / "noting").mkdir()
        (folder / "noting/sitecustomize.py").write_text(_NOTING.format(notes=str(folder / "notes")))
        for release in RELEASES:
            paths[release] = f"{folder / 'noting'}:{install_release(release, folder)}"
        tokens = np.random.default_rng(0).integers(1000, 30000, (256, 96))
        np.savez(
            folder / "inputs.npz", input_ids=tokens, attention_mask=tokens * 0 + 1, token_type_ids=tokens * 0
        )
        shapes = {"b8": {name: [8, 96] for name in ("input_ids", "attention_mask", "token_type_ids")}}
        matrix = {
            "models": {"minilm": {"path": model, "inputs": "inputs.npz", "shapes": shapes}},
            "environments": {
                name: {"backend": "onnxruntime", "env": {"PYTHONPATH": paths[name]}} for name in paths
            },
            "precisions": ["fp32"],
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
