"""Whether the reference itself can be trusted."""

from collections.abc import Sequence

from trtmatrix.checks.accuracy.baseline import apart_from
from trtmatrix.checks.checked import CheckedCell
from trtmatrix.core.results import Finding


def suspect_reference(cells: Sequence[CheckedCell]) -> Finding | None:
    """`cells` are of one model, shape and precision."""
    if len(cells) < 2 or not all(cell.is_wrong and not cell.expected.quantized for cell in cells):
        return None
    first, *others = cells
    for other in others:
        for name, distance in apart_from(other, first).items():
            if not distance or distance.undefined or distance.non_finite or distance.mismatches:
                return None
            if name in first.limits and first.limits[name].exceeded_by(distance):
                return None
    message = (
        f"All {len(cells)} environments agree with each other and not with {first.expected.against}. "
        "The reference is suspect, unless they share one defect."
    )
    return Finding(kind="reference-suspect", severity="warning", message=message)
