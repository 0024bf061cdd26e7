"""Outputs that rounding alone moves too far for any limit. Each text completes "Rounding alone ..."."""

from trtmatrix.core.arrays import Array
from trtmatrix.core.traits import SCORES_PREFIX
from trtmatrix.judge.difference import difference, is_float
from trtmatrix.judge.evidence import Evidence
from trtmatrix.judge.levels import MOST_REL_L2

MOST_NOISE = MOST_REL_L2 / 2
"""Beyond this there is no room for a limit between the noise and an output that has lost its likeness."""
SLIGHT = 0.1
"""Relative L2 up to which integers are quantities that moved, and not other labels."""
# A few labels may all lie near ties.
_FEWEST_VALUES = 8


def decides(name: str, got: Array, evidence: Evidence) -> str | None:
    """For an output within its limits that is still too far off to be called right."""
    truth, scores = evidence.truth[name], evidence.traits_of(name).scores
    moved = evidence.moved(SCORES_PREFIX + scores if scores else name)
    if name in evidence.tolerances or moved < SLIGHT:
        return None
    error = difference(got, truth)
    if scores:
        changed = moved > MOST_NOISE and error.mismatches > MOST_NOISE * error.elements
        return f"moves the scores behind it by {moved:.2g} in relative L2" if changed else None
    if is_float(truth):
        changed = error.rel_l2 > (MOST_NOISE if moved > MOST_NOISE else MOST_REL_L2)
        return f"moves it by {moved:.2g} in relative L2" if changed else None
    flips = max((each.mismatches for each, scale in evidence.noise[name] if scale >= 1), default=0)
    changed = min(flips, error.mismatches) > MOST_NOISE * max(error.elements, _FEWEST_VALUES)
    return f"changes {flips} of its {error.elements} values" if changed else None


def reshapes(name: str, got: Array, evidence: Evidence) -> str | None:
    """Where rounding decides a length, as of a spoken sound, all that follows is shifted."""
    truth = evidence.truth[name]
    if name not in evidence.unrounded or name in evidence.tolerances or got.ndim != truth.ndim:
        return None
    if got.shape == truth.shape and difference(got, truth).rel_l2 <= MOST_REL_L2:
        return None
    return "changes its length" if len(evidence.comparable(name)) < len(evidence.rounded) else None
