"""The user's optimisation profiles, set against their data."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from trtmatrix.config.settings import Model, Range
from trtmatrix.graph.staged import Batch, Dataset
from trtmatrix.store.cache import Cache
from trtmatrix.worker import tensors

Profile = dict[str, list[list[int]]]


def as_numbers(profile: dict[str, Range]) -> Profile:
    return {name: [list(each.min), list(each.opt), list(each.max)] for name, each in profile.items()}


def shapes_of(batch: Batch) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in tensors.mapped(batch.inputs).items()}


def edge_batches(model: Model, dataset: Dataset, cache: Cache) -> Iterator[Batch]:
    """The first batch, cut or repeated along each axis to each end of each profile."""
    first = dataset.batches[0]
    usual = shapes_of(first)
    seen = [usual]
    for profile in model.profiles:
        for end, word in ("min", "smallest"), ("max", "largest"):
            changed = {name: getattr(each, end) for name, each in profile.items()}
            if (shapes := usual | changed) not in seen:
                seen.append(shapes)
                folder = cache.entry("rows", (first.inputs, shapes), partial(_resize, first, shapes))
                sizes = ", ".join(f"{name} {'x'.join(map(str, shape))}" for name, shape in changed.items())
                yield Batch(f"the profile's {word} shape ({sizes})", folder)


def _resize(batch: Batch, shapes: dict[str, tuple[int, ...]], folder: Path) -> None:
    feed = tensors.mapped(batch.inputs)
    for name, shape in shapes.items():
        cut = feed[name][tuple(map(slice, shape))]
        more = [(0, wanted - size) for wanted, size in zip(shape, cut.shape, strict=True)]
        feed[name] = np.pad(cut, more, "wrap" if cut.size else "constant") if shape else feed[name]
    tensors.save(folder, feed)
