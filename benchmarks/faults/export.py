"""Writes each model's folder: model.onnx, inputs/, and PyTorch's outputs. Only this needs PyTorch."""

import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import torch

from benchmarks.faults import pytorch, samples
from benchmarks.faults.models import NETWORKS
from trtmatrix.prepare.hub import download
from trtmatrix.worker import tensors


@torch.no_grad()
def write(name: str, folder: Path) -> None:
    (folder / "inputs").mkdir()
    if name == "piper":
        shutil.copyfile(download(*samples.VOICE), folder / "model.onnx")
        batches = samples.phonemes()
    else:
        torch.manual_seed(0)
        network = NETWORKS[name]()
        batches = network.batches
        pytorch.export(network, folder / "model.onnx")
        for (cell, runtime), how in pytorch.RUNS.items():
            for index, outputs in enumerate(pytorch.run(network, *how)):
                tensors.save(folder / cell / runtime / str(index), outputs)
    for index, batch in enumerate(batches):
        np.savez(folder / "inputs" / f"{index}.npz", **batch)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        write(sys.argv[1], Path(sys.argv[2]))
