from pathlib import Path

from trtmatrix.config.settings import Model, TensorFlowGraph
from trtmatrix.prepare.tensorflow import stage_tensorflow

TINY_CNN = Path(__file__).parents[3] / "examples/tensorflow/tiny_cnn"


def stage(path, cache, progress=lambda _: None, **graph):
    return stage_tensorflow(
        "model", Model(path=str(path), tensorflow=TensorFlowGraph(**graph)), cache, progress
    )


def job(saved_model, **options):
    return {"model": str(saved_model), "precision": "fp32", "method": "flags", "options": options}
