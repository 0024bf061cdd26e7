"""Turns the data that a model comes with, or none, into batches in the cache."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import chain
from pathlib import Path

from pydantic import TypeAdapter

from trtmatrix.config.settings import Images, Model
from trtmatrix.config.tensor_files import TensorFiles
from trtmatrix.core.errors import InputError
from trtmatrix.graph.staged import Dataset, StagedModel, TensorSpec
from trtmatrix.prepare.inputs import checks
from trtmatrix.prepare.inputs.batching import Rows, arrange, into_batches
from trtmatrix.prepare.inputs.expected import attach_expected
from trtmatrix.prepare.inputs.files import Listing, fingerprint
from trtmatrix.prepare.inputs.labels import attach_labels
from trtmatrix.prepare.inputs.pictures import read_pictures
from trtmatrix.prepare.inputs.samples import SampleReader
from trtmatrix.prepare.inputs.shapes import with_named_axes, with_shapes
from trtmatrix.prepare.inputs.sources import list_expected, list_inputs
from trtmatrix.prepare.inputs.synthetic import Trial, synthesize
from trtmatrix.prepare.inputs.writing import BadExpectedError, write_dataset
from trtmatrix.prepare.model import blaming
from trtmatrix.store.cache import Cache, digest
from trtmatrix.store.user_files import check_file, watch

_FORMAT = 2
"""A new one also changes every digest, so that stored runs can no longer be explained."""
_SEARCH = 1  # Raise it when other synthetic inputs would be chosen.
_READ_AS_EVER = (".npy", ".npz", ".pb", ".jpg", ".jpeg")
_DESCRIPTION = "dataset.json"
_DATASET = TypeAdapter(Dataset)
_CALIBRATION_BATCHES = 16

Trials = Callable[[StagedModel, list[str]], AbstractContextManager[Trial]]
"""Opens the reference for a model, given the outputs that are ignored."""


def untried(model: StagedModel, ignored: list[str]) -> AbstractContextManager[Trial]:
    return nullcontext(lambda feed: 0)


def stage_inputs(
    name: str, model: Model, staged: StagedModel, shape: str, cache: Cache, trials: Trials = untried
) -> Dataset:
    model = model.in_shape(shape)
    _refuse(name, checks.against_model(model, staged))
    dataset = _stage(name, model, staged, shape, cache, trials)
    _refuse(name, checks.against_data(model, staged, dataset))
    return dataset


def _refuse(name: str, problems: Iterable[checks.Problem]) -> None:
    if found := [f"models.{name}.{setting}: {text}" for setting, text in problems]:
        raise InputError(*found)


def _stage(name: str, model: Model, staged: StagedModel, shape: str, cache: Cache, trials: Trials) -> Dataset:
    with blaming(name, f"shapes.{shape}"):
        wanted = with_shapes(staged.inputs, model.shapes.get(shape, {}))
    name = f"{name}.data.{shape}" if shape in model.data else name
    with blaming(name, "inputs"):
        if model.inputs is None:
            return _stage_synthetic(model, staged, wanted, cache, trials)
        with list_inputs(model.inputs, model, staged, cache) as listing:
            with blaming(name, "expected"):
                expected = list_expected(model, listing, staged)
            return _stage_given(name, model, listing, expected, staged, wanted, cache)


def stage_calibration(
    name: str, model: Model, staged: StagedModel, dataset: Dataset, cache: Cache
) -> Dataset:
    data = model.calibration
    if data is None:
        batches = dataset.batches[:_CALIBRATION_BATCHES]
        return replace(dataset, batches=batches, digest=digest(dataset.digest, len(batches)))

    def sized(spec: TensorSpec) -> TensorSpec:
        """The inputs' batch size. Other axes are the data's own, except that pictures have none."""
        largest = dataset.largest[spec.name]
        if isinstance(data, Images):
            return replace(spec, shape=largest)
        return replace(spec, shape=(*largest[:1], *spec.shape[1:])) if spec.shape else spec

    wanted = [sized(spec) for spec in staged.inputs]
    alone = Model(path=model.path, inputs=data)
    with blaming(name, "calibration"), list_inputs(data, model, staged, cache) as listing:
        return _stage_given(name, alone, listing, {}, staged, wanted, cache)


def _stage_synthetic(
    model: Model, staged: StagedModel, wanted: list[TensorSpec], cache: Cache, trials: Trials
) -> Dataset:
    if model.expected or model.labels:
        raise InputError(f"{'expected' if model.expected else 'labels'} needs the inputs that it belongs to.")

    def write(folder: Path, notes: set[str]) -> Dataset:
        with trials(staged, _ignored(model)) as trial:
            sample = synthesize(model, staged, wanted, trial, notes)
        rows = Rows(sample.name, 1, None, {("inputs", name): array for name, array in sample.arrays.items()})
        return replace(write_dataset(folder, [rows], staged, notes), synthetic=True)

    key = ("synthetic", _SEARCH, staged.digest, wanted, model.seed, model.profile, _ignored(model))
    return _entry(cache, key, write)


def _stage_given(
    name: str,
    model: Model,
    inputs: Listing,
    expected: Listing,
    staged: StagedModel,
    wanted: list[TensorSpec],
    cache: Cache,
) -> Dataset:
    pictures = model.inputs if isinstance(model.inputs, Images) else None
    ignored = _ignored(model)
    labels = [model.labels] if model.labels else []
    with blaming(name, "labels"):
        for file in labels:
            check_file(file)
    check_unchanged = watch(chain(*inputs.values(), *expected.values(), labels))

    def write(folder: Path, notes: set[str]) -> Dataset:
        if pictures:
            samples = read_pictures(inputs, pictures, wanted)
        else:
            asked = [(spec.shape, other.shape) for spec, other in zip(staged.inputs, wanted, strict=True)]
            samples = SampleReader("input", with_named_axes(wanted, asked), notes).read(model.inputs, inputs)
        rows = [arrange(sample, staged.inputs, wanted, notes) for sample in samples]
        if expected:
            with blaming(name, "expected"):
                feeds = (each.arrays | each.shared for each in rows)
                fed = ((s.shape, feed["inputs", s.name].shape) for feed in feeds for s in staged.inputs)
                reader = SampleReader("output", with_named_axes(staged.outputs, fed), notes, ignored)
                outputs = reader.read(model.expected, expected)
                attach_expected(rows, outputs, staged, notes)
        if model.labels:
            with blaming(name, "labels"):
                attach_labels(rows, model.labels)
        try:
            dataset = write_dataset(folder, into_batches(rows), staged, notes)
        except BadExpectedError:
            with blaming(name, "expected"):
                raise
        check_unchanged()
        return dataset

    content = [fingerprint(listing) for listing in (inputs, expected, {"labels": labels})]
    preprocessing = pictures and pictures.model_dump(exclude={"images"})
    if any(file.suffix.lower() not in _READ_AS_EVER for file in chain(*inputs.values(), labels)):
        content.append("second reading")  # Release 0.1 cached what it misread.
    content += [
        [(file.dtype, file.shape) for file in data.files.values()]
        for data in (model.inputs, model.expected)
        if isinstance(data, TensorFiles)
    ]
    return _entry(cache, (content, preprocessing, staged.digest, wanted, ignored), write)


def _ignored(model: Model) -> list[str]:
    return sorted(output for output, tolerance in model.tolerances.items() if tolerance.ignore)


def _entry(cache: Cache, key: object, write: Callable[[Path, set[str]], Dataset]) -> Dataset:
    def make(folder: Path) -> None:
        (folder / _DESCRIPTION).write_bytes(_DATASET.dump_json(write(folder, set())))

    folder = cache.entry("inputs", (_FORMAT, key), make)
    dataset = _DATASET.validate_json((folder / _DESCRIPTION).read_bytes())
    batches = (
        replace(
            batch,
            inputs=folder / batch.inputs,
            expected=batch.expected and folder / batch.expected,
            labels=batch.labels and folder / batch.labels,
        )
        for batch in dataset.batches
    )
    return replace(dataset, batches=tuple(batches))
