"""The network view: a cell's layers in order, lined up with its baseline's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from trtmatrix.core import words
from trtmatrix.core.results import Layer, Tensor
from trtmatrix.judge.layers import align

_COMPARED = ("type", "precision", "tensors")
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
        old, new = list(map(_row, match.old)), list(map(_row, match.new))
        if match.one_to_one:
            rows.append(_compared(*old, *new))
        else:
            rows += [row._replace(change="gone", baseline_ms=row.ms, ms=words.MISSING) for row in old]
            rows += [row._replace(change="new") for row in new]
    return rows


def _compared(old: Row, new: Row) -> Row:
    pairs = ((field, getattr(new, field), getattr(old, field)) for field in _COMPARED)
    changed: dict[str, Any] = {
        field: f"{now} (was {was or words.MISSING})" for field, now, was in pairs if now != was
    }
    return new._replace(baseline_ms=old.ms, change="changed" if changed else "", **changed)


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
