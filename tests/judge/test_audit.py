import pytest

from trtmatrix.core.results import Layer
from trtmatrix.judge.audit import audit, not_applied


def engine(**ms):
    return audit([Layer(name=name, precision=name.strip("_"), ms=own) for name, own in ms.items()])


@pytest.mark.parametrize(
    ("precision", "ms", "flagged"),
    [
        ("fp16", {"fp16": 9, "fp32": 1}, False),
        ("fp16", {"fp32": 10}, True),
        ("int8", {"int8": 0.1, "fp32": 10}, True),
        ("fp32", {"tf32": 9, "fp32": 1}, True),
        ("tf32", {"fp32": 10}, False),
    ],
)
def test_a_precision_that_changed_nothing_is_flagged(precision, ms, flagged):
    assert bool(not_applied(engine(**ms), precision, set(), on_gpu=True)) == flagged


def test_an_opaque_block_that_takes_most_of_the_time_allows_no_audit():
    assert engine(_=9, fp32=1) is None
    assert engine(_=1, fp32=9).time_share == {"fp32": 1}
