"""Runs a cut in one environment, and says whether it shows a cell's fault."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace

from trtmatrix.checks.accuracy.checker import OutputChecker
from trtmatrix.checks.accuracy.expectation import expectation_of
from trtmatrix.checks.cuts.cutter import Cut
from trtmatrix.checks.cuts.session import TrialSession
from trtmatrix.core.errors import FailureError
from trtmatrix.graph.convert import AlreadyConvertedError, ConversionError
from trtmatrix.graph.convert.int8 import to_int8
from trtmatrix.graph.staged import Dataset
from trtmatrix.graph.staging import derive_graph
from trtmatrix.judge.evidence import Evidence
from trtmatrix.judge.fault import Fault
from trtmatrix.runtime.evaluator import NoReferenceError
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.store.cache import Cache
from trtmatrix.worker import tensors
from trtmatrix.worker.tensors import Tensors

_SHARED_WORDS = 0.9


@dataclass(frozen=True)
class Outcome:
    error: str | None = None
    """In the words of a cell's `reason`."""
    got: Tensors = field(default_factory=dict)
    faults: dict[str, Fault] = field(default_factory=dict)
    evidence: Evidence | None = None
    """None where the outputs were not judged."""

    @property
    def passed(self) -> bool:
        return not (self.error or self.faults)

    def __str__(self) -> str:
        wrong = (f"Output '{name}' {fault.text}." for name, fault in self.faults.items())
        return self.error or next(wrong, "It passes.")


def execute(session: TrialSession, cell: ReadyCell, cut: Cut, *, only_build: bool = False) -> Outcome:
    outputs = cut.folder / f"outputs-{session.folder().name}"
    try:
        session.run(cell, cut.job(cell), None if only_build else cut.batch.inputs, outputs)
    except FailureError as error:
        return Outcome(str(error))
    return Outcome(got=tensors.mapped(outputs))


def judged(session: TrialSession, cell: ReadyCell, cut: Cut, outcome: Outcome) -> Outcome:
    """Against the cut computed exactly, with limits measured on the cut itself."""
    if not outcome.error:
        with suppress(NoReferenceError):
            faults, evidence = checker_of(session, cell, cut).judge(cut.batch, outcome.got)
            return replace(outcome, faults=faults, evidence=evidence)
    return outcome


def checker_of(session: TrialSession, cell: ReadyCell, cut: Cut) -> OutputChecker:
    references, whole = session.references(cut.folder), expectation_of(session.context, cell).checker
    checker = OutputChecker(
        references,
        whole.level,
        cut.graph,
        references.exact(cut.graph),
        whole.tolerances,
        batches=(cut.batch,),
    )
    if cell.job.calibration:
        data = Dataset((cut.batch,), "", {}, {})
        with suppress(ConversionError, AlreadyConvertedError):
            quantized = derive_graph(
                cut.graph, Cache(cut.folder), "int8", lambda model: to_int8(model, cut.folder, data)
            )
            return replace(checker, quantized=quantized)
    return checker


def same_error(first: str, second: str, names: Collection[str]) -> bool:
    one, other = _cause(first, names), _cause(second, names)
    return len(one & other) >= _SHARED_WORDS * min(len(one), len(other))


def _cause(error: str, names: Collection[str]) -> set[str]:
    """The words of the first error in a list. Names, paths and numbers differ from cut to cut."""
    words = re.findall(r"[\w/.]*\w", error.partition("; ")[0])
    return {word for word in words if word not in names and re.fullmatch(r"[^\W\d]+", word)}


def mentioned(text: str, names: Collection[str]) -> set[str]:
    """Those of `names` that stand in a message as whole words."""
    return {
        name
        for name in names
        if name in text and re.search(rf"(?<![\w/.]){re.escape(name)}(?![\w/]|\.\w)", text)
    }
