"""Everything that differs between a cell and its baseline, since any of it may be the real cause."""

from typing import NamedTuple

from trtmatrix.core.results import Cell, EnvironmentRecord
from trtmatrix.core.words import MISSING


class Difference(NamedTuple):
    what: str
    baseline: str
    candidate: str


def differences(baseline: Cell, cell: Cell, environments: list[EnvironmentRecord]) -> list[Difference]:
    old, new = _environment(baseline, environments), _environment(cell, environments)
    # What one of the two never got as far as recording is unknown, not different.
    if baseline.method and cell.method:
        old["precision method"], new["precision method"] = baseline.method, cell.method
    if baseline.latency and cell.latency:
        for facts, latency in (old, baseline.latency), (new, cell.latency):
            facts["CUDA graph"] = "yes" if latency.cuda_graph else "no"
    if baseline.build and cell.build:
        for facts, build in (old, baseline.build), (new, cell.build):
            facts.update({f"build: {name}": value for name, value in build.options.items()})
    found = (Difference(what, old.get(what) or MISSING, new.get(what) or MISSING) for what in old | new)
    return [difference for difference in found if difference.baseline != difference.candidate]


def _environment(cell: Cell, environments: list[EnvironmentRecord]) -> dict[str, str]:
    for each in environments:
        if (each.name, each.target) == (cell.environment, cell.target):
            names = ", ".join(sorted(each.env_names))
            return {"backend": each.backend, "source": each.source, **each.versions, "env names": names}
    return {}
