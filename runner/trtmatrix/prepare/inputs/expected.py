"""Puts expected outputs beside their inputs. Whatever would leave a row unchecked is refused."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import PurePath

import onnx_ir as ir

from trtmatrix.core.errors import InputError
from trtmatrix.graph.ir_tools import infer_types
from trtmatrix.graph.staged import StagedModel, TensorSpec
from trtmatrix.prepare.inputs.arrays import Array
from trtmatrix.prepare.inputs.batching import Rows
from trtmatrix.prepare.inputs.files import Sample
from trtmatrix.prepare.inputs.shapes import conform, layout_cause, leading, show


def attach_expected(inputs: list[Rows], expected: list[Sample], staged: StagedModel, notes: set[str]) -> None:
    sizes = _OutputSizes(staged)
    by_stem = {_stem(sample.name): sample for sample in expected}
    if len(by_stem) == len(inputs) == len(expected) and by_stem.keys() == {
        _stem(rows.name) for rows in inputs
    }:
        expected = [by_stem[_stem(rows.name)] for rows in inputs]
    for spec in staged.outputs:
        if not all(spec.name in sample.arrays for sample in expected):
            continue  # Only an ignored output gets this far without values.
        arrays = [conform(sample.arrays[spec.name], spec, sample.name, notes) for sample in expected]
        names = [sample.name for sample in expected]
        if len(arrays) != len(inputs):
            arrays, names = _spread(spec.name, arrays, inputs), names[:1] * len(inputs)
        for rows, array, name in zip(inputs, arrays, names, strict=True):
            _check_rows(rows, array, spec, name, sizes)
            rows.arrays["expected", spec.name] = array


def _stem(name: str) -> PurePath:
    return PurePath(name).with_suffix("")


def _spread(name: str, arrays: Sequence[Array], inputs: list[Rows]) -> list[Array]:
    """For outputs that were saved in more or fewer files than their inputs."""
    if len({array.shape[1:] for array in arrays}) > 1 or not all(array.shape for array in arrays):
        raise InputError(f"it has {len(arrays)} samples, but the inputs have {len(inputs)}.")
    whole, total = Array.join(arrays), sum(rows.count for rows in inputs)
    if whole.shape[0] != total:
        raise InputError(f"'{name}' has {whole.shape[0]} rows, but the inputs have {total}.")
    parts, first = [], 0
    for rows in inputs:
        parts.append(whole.rows(first, first + rows.count))
        first += rows.count
    return parts


def _check_rows(rows: Rows, array: Array, spec: TensorSpec, sample: str, sizes: _OutputSizes) -> None:
    found = array.shape[0] if array.shape else None
    if rows.batch_size is not None:
        needed: int | None = rows.count
    elif found is None or (found == rows.count and leading(spec) in (None, found)):
        return
    else:
        needed = sizes.leading(spec, rows)
    if needed is None or found == needed:
        return
    cause = (
        layout_cause(array.shape, (needed, *[None] * (len(array.shape) - 1))) if needed in array.shape else ""
    )
    if found is None or (rows.batch_size and leading(spec) not in (None, rows.batch_size)):
        cause = " It has no batch axis, so save one file for each batch."
    raise InputError(
        f"'{spec.name}' in {sample} has the shape {show(array.shape)}: {found or 0} rows, "
        f"where {rows.name} needs {needed}.{cause}"
    )


class _OutputSizes:
    """Works out axis 0 of outputs, which need not be the batch and is often declared wrongly."""

    def __init__(self, staged: StagedModel) -> None:
        self._staged = staged
        self._inferred: dict[object, dict[str | None, ir.Shape | None]] = {}

    def leading(self, spec: TensorSpec, rows: Rows) -> int | None:
        """None where it depends on the data."""
        shapes = {name: array.shape for (setting, name), array in rows.arrays.items() if setting == "inputs"}
        if (
            all(source.shape == shapes[source.name] for source in self._staged.inputs)
            and leading(spec) is not None
        ):
            return leading(spec)
        if (key := tuple(shapes.values())) not in self._inferred:
            self._inferred[key] = self._infer(shapes)
        if (shape := self._inferred[key].get(spec.name)) and isinstance(shape[0], int):
            return shape[0]
        for source in self._staged.inputs:
            if (
                source.shape
                and spec.shape
                and isinstance(source.shape[0], str)
                and source.shape[0] == spec.shape[0]
            ):
                return shapes[source.name][0]
        return leading(spec)

    @cached_property
    def _model(self) -> ir.Model | None:
        return ir.load(self._staged.graph.path) if self._staged.graph else None

    def _infer(self, shapes: dict[str, tuple[int, ...]]) -> dict[str | None, ir.Shape | None]:
        if self._model is None:
            return {}
        graph = self._model.graph
        for value in graph.inputs:
            if value.name in shapes:
                value.shape = ir.Shape(shapes[value.name])
        for value in (value for node in graph.all_nodes() for value in node.outputs):
            value.shape = None
        infer_types(self._model, shapes=True)
        return {value.name: value.shape for value in graph.outputs}
