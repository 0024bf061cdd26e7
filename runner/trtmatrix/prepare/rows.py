"""Batches made from one row of another batch."""

from pathlib import Path

import numpy as np

from trtmatrix.graph.staged import Batch
from trtmatrix.store.cache import Cache
from trtmatrix.worker import tensors


def batched_inputs(batch: Batch) -> set[str]:
    size = batch.size
    return {name for name, array in tensors.mapped(batch.inputs).items() if array.shape[:1] == (size,)}


def one_row(batch: Batch, row: int, times: int, cache: Cache) -> Path:
    """A tensor folder with that row `times` over. Inputs without a batch axis stay as they are."""

    def make(folder: Path) -> None:
        feed = tensors.mapped(batch.inputs)
        tensors.save(
            folder,
            feed | {name: np.repeat(feed[name][row : row + 1], times, 0) for name in batched_inputs(batch)},
        )

    return cache.entry("rows", (batch.inputs, row, times), make)
