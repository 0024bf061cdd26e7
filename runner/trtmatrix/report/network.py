"""The network view: a cell's layers in order, lined up with its baseline's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from trtmatrix.core import words
from trtmatrix.core.results import Layer, Tensor
from trtmatrix.judge.layer_words import same_tensors, type_of
from trtmatrix.judge.layers import align

_MAX_TENSORS = 4


class Row(NamedTuple):
    name: str
    nodes: str
    type: str
    precision: str
    tensors: str
    ms: str
    baseline_ms: str = words.MISSING
    change: str = ""
    """`new`, `gone`, `changed`, or empty."""


def network_rows(layers: Sequence[Layer], baseline: Sequence[Layer]) -> list[Row]:
    if not baseline:
        return list(map(_row, layers))
    rows = []
    for match in align(baseline, layers):
        if match.one_to_one:
            rows.append(_compared(*match.old, *match.new))
        else:
            old, new = map(_row, match.old), map(_row, match.new)
            rows += [row._replace(change="gone", baseline_ms=row.ms, ms=words.MISSING) for row in old]
            rows += [row._replace(change="new") for row in new]
    return rows


def _compared(old: Layer, new: Layer) -> Row:
    differs = {
        "type": type_of(old) != type_of(new),
        "precision": old.precision != new.precision,
        "tensors": not (same_tensors(old.inputs, new.inputs) and same_tensors(old.outputs, new.outputs)),
    }
    was, now = _row(old), _row(new)
    changed: dict[str, Any] = {
        field: f"{getattr(now, field)} (was {getattr(was, field) or words.MISSING})"
        for field in differs
        if differs[field]
    }
    return now._replace(baseline_ms=was.ms, change="changed" if changed else "", **changed)


def _row(layer: Layer) -> Row:
    return Row(
        name=words.line(layer.name, 120),
        nodes="" if layer.nodes == [layer.name] else words.line(", ".join(layer.nodes), 200),
        type=layer.type,
        precision=layer.precision,
        tensors=" → ".join(map(_tensors, (layer.inputs, layer.outputs))).strip(" →"),
        ms=words.figure(layer.ms),
    )


def _tensors(tensors: list[Tensor]) -> str:
    shown = [f"{t.dtype}[{'×'.join(map(str, t.shape))}] {t.format}".rstrip() for t in tensors[:_MAX_TENSORS]]
    return ", ".join(shown) + ", …" * (len(tensors) > _MAX_TENSORS)
