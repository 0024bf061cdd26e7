"""Cuts and joins samples along axis 0 into batches of the wanted size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from trtmatrix.core.errors import InputError
from trtmatrix.graph.staged import TensorSpec
from trtmatrix.prepare.inputs.arrays import Array
from trtmatrix.prepare.inputs.files import Sample
from trtmatrix.prepare.inputs.shapes import conform, leading, show

MAX_BATCHES = 100_000
Key = tuple[str, str]
"""The setting that an array comes from, and its name."""


@dataclass
class Rows:
    """Consecutive rows of inputs, with what belongs to them."""

    name: str
    count: int
    batch_size: int | None
    """None when they are a batch just as they are."""
    arrays: dict[Key, Array]
    shared: dict[Key, Array] = field(default_factory=dict)
    """Inputs without a batch axis, which go whole into every batch."""

    def cut(self, first: int, last: int) -> Rows:
        name = self.name if last - first == self.count else f"{self.name}[{first}:{last}]"
        arrays = {key: array.rows(first, last) for key, array in self.arrays.items()}
        return Rows(name, last - first, self.batch_size, arrays, self.shared)

    def continues(self, other: Rows) -> bool:
        def layout(rows: Rows) -> object:
            return rows.batch_size, {key: array.shape[1:] for key, array in rows.arrays.items()}

        return not (self.shared or other.shared) and layout(self) == layout(other)


def arrange(
    sample: Sample, declared: Sequence[TensorSpec], wanted: Sequence[TensorSpec], notes: set[str]
) -> Rows:
    """Checks a sample against the model's `declared` inputs and the `wanted` shapes, and finds its rows."""
    arrays = {spec.name: conform(sample.arrays[spec.name], spec, sample.name, notes) for spec in wanted}
    counts = {name: array.shape[0] for name, array in arrays.items() if array.shape}
    if arrays and not any(array.size for array in arrays.values()):
        shapes = ", ".join(f"'{name}' is {show(array.shape)}" for name, array in arrays.items())
        raise InputError(f"{sample.name} is empty: {shapes}.")
    by_symbol: dict[str, str] = {}
    for spec in declared:
        if spec.shape and isinstance(symbol := spec.shape[0], str):
            _check_same_rows(sample, counts, by_symbol.setdefault(symbol, spec.name), spec.name)

    sizes = {spec.name: leading(spec) for spec in wanted}
    lead = next((name for name, count in counts.items() if sizes[name] not in (None, count)), None)
    if lead is None:
        whole = {("inputs", name): array for name, array in arrays.items()}
        return Rows(sample.name, next(iter(counts.values()), 1), None, whole)
    if not counts[lead] or not sizes[lead]:
        raise InputError(f"'{lead}' in {sample.name} has {counts[lead]} rows, but needs {sizes[lead]}.")
    rows = Rows(sample.name, counts[lead], sizes[lead], {})
    for name, array in arrays.items():
        if counts.get(name) == rows.count and sizes[name] in (None, rows.batch_size):
            rows.arrays["inputs", name] = array
        else:
            if sizes[name] not in (None, counts.get(name)) or (
                sizes[name] == rows.batch_size and len(array.shape) > 1
            ):
                _check_same_rows(sample, counts, lead, name)
            if sizes[name] not in (None, counts.get(name)):
                raise InputError(
                    f"'{name}' in {sample.name} has {counts[name]} rows, but needs {sizes[name]}."
                )
            rows.shared["inputs", name] = array
    return rows


def _check_same_rows(sample: Sample, counts: dict[str, int], one: str, other: str) -> None:
    if counts[one] != counts[other]:
        raise InputError(
            f"in {sample.name}, '{one}' has {counts[one]} rows, but '{other}' has {counts[other]}."
        )


def into_batches(samples: Sequence[Rows]) -> Iterator[Rows]:
    """Rows stay in order. A batch is short where the next rows have other shapes, or there are none."""
    batches = sum(rows.count / (rows.batch_size or rows.count or 1) for rows in samples)
    if batches > MAX_BATCHES:
        raise InputError(f"that makes {batches:,.0f} batches, and the limit is {MAX_BATCHES:,}.")
    pending: list[Rows] = []
    for rows in samples:
        if pending and not rows.continues(pending[0]):
            yield _join(pending)
            pending = []
        if rows.batch_size is None:
            yield rows
            continue
        first = 0
        while first < rows.count:
            room = rows.batch_size - sum(part.count for part in pending)
            pending.append(rows.cut(first, min(first + room, rows.count)))
            first += room
            if first <= rows.count:
                yield _join(pending)
                pending = []
    if pending:
        yield _join(pending)


def _join(parts: list[Rows]) -> Rows:
    first = parts[0]
    name = first.name if len(parts) == 1 else f"{first.name} to {parts[-1].name}"
    arrays = {key: Array.join([part.arrays[key] for part in parts]) for key in first.arrays}
    return Rows(name, sum(part.count for part in parts), first.batch_size, arrays, first.shared)
