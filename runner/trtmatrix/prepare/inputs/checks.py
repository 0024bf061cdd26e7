"""Settings that must agree with the model or its data. Otherwise they would do nothing, or fail a release."""

from collections.abc import Iterator

import numpy as np

from trtmatrix.config.section import suggest
from trtmatrix.config.settings import Metric, Model
from trtmatrix.graph.staged import Dataset, StagedModel
from trtmatrix.prepare.inputs.shapes import fits, show
from trtmatrix.prepare.profiles import as_numbers, shapes_of
from trtmatrix.worker.shape_ranges import best_for

Problem = tuple[str, str]
"""The setting, and what is wrong with it."""


def against_model(model: Model, staged: StagedModel) -> Iterator[Problem]:
    inputs, outputs = [spec.name for spec in staged.inputs], [spec.name for spec in staged.outputs]
    scored = [
        name
        for metric in model.metrics
        for name in (metric.output, metric.scores, metric.classes, metric.count)
    ]
    for setting, role, named, known in (
        ("profile", "input", [name for profile in model.profiles for name in profile], inputs),
        ("tolerances", "output", list(model.tolerances), outputs),
        ("metrics", "output", scored, outputs),
    ):
        for name in named:
            if name is not None and name not in known:
                yield setting, f"the model has no {role} '{name}'. {suggest(name, known)}"
    if not model.labels and any(metric.kind == "accuracy" for metric in model.metrics):
        yield "metrics", "accuracy needs `labels`. Without them, use agreement."


def against_data(model: Model, staged: StagedModel, dataset: Dataset) -> Iterator[Problem]:
    yield from _profile(model, staged, dataset)
    for metric in model.scored_by:
        if metric.kind == "accuracy":
            yield from _labels(metric, staged, dataset)


def _profile(model: Model, staged: StagedModel, dataset: Dataset) -> Iterator[Problem]:
    declared = {spec.name: spec.shape for spec in staged.inputs}
    spans = []
    for name, limits in (item for profile in model.profiles for item in profile.items()):
        spans.append(span := f"'{name}' goes from {show(limits.min)} to {show(limits.max)}")
        if not (fits(limits.min, declared[name]) and fits(limits.max, declared[name])):
            yield "profile", f"{span}, but the model takes {show(declared[name])}."
            return
    profiles = list(map(as_numbers, model.profiles))
    for shapes in map(shapes_of, dataset.batches if profiles else ()):
        if best_for(profiles, shapes) is None:
            needed = ", ".join(show(shapes[name]) for name in profiles[0])
            yield (
                "profile",
                f"{'; '.join(spans)}, but batches are {needed}. Widen it, or set shapes within it.",
            )
            return


def _labels(metric: Metric, staged: StagedModel, dataset: Dataset) -> Iterator[Problem]:
    """A label that no output can match would lower the reference's score, and with it the limit."""
    output = next(spec for spec in staged.outputs if metric.output in (None, spec.name))
    scores = output.shape if np.dtype(output.dtype).kind == "f" else None
    classes = max(scores[1], 2) if scores and len(scores) == 2 and isinstance(scores[1], int) else np.inf
    for batch in dataset.batches:
        assert batch.labels
        labels = np.load(batch.labels)
        if (odd := labels[labels != np.round(labels)]).size:
            yield "labels", f"{odd[0]:g}, for {batch.name}, is not a class number."
            return
        if (beyond := labels[labels >= classes]).size:
            counted = f"'{output.name}' has {classes} classes, counted from 0"
            yield "labels", f"{batch.name} has the label {beyond[0]:g}, but {counted}."
            return
