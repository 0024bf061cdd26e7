"""What is wrong with one output."""

from dataclasses import dataclass

from trtmatrix.core.results import FindingKind


@dataclass(frozen=True)
class Fault:
    kind: FindingKind
    text: str
    """Completes "Output X ..."."""
    element: int | None = None
