import pytest

from trtmatrix.core.results import Layer, Tensor
from trtmatrix.judge.audit import audit, is_applied, not_applied, signs_of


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


@pytest.mark.parametrize(
    ("precision", "ends", "megabytes", "rounding", "applied"),
    [
        ("fp16", "fp16", 22.4, 1.24, True),  # The example's encoder on TensorRT 8.6.
        ("fp16", "fp16", 0, 1.24, True),
        ("fp16", "fp16", 43, 0.2, None),
        ("fp16", "fp32", 43, 0.2, False),
        ("int8", "fp16", 22.4, 1.24, False),
        ("int8", "fp32", 12, 1, True),
        ("fp32", "fp32", 43, 0.5, True),
    ],
)
def test_other_signs_speak_for_an_opaque_block(precision, ends, megabytes, rounding, applied):
    block = Layer(name="block", type="Myelin", inputs=[Tensor(name="x", dtype=ends)])
    signs = signs_of(precision, [block], int(megabytes * 1e6), 42_600_000, rounding)
    assert is_applied(precision, signs) is applied
