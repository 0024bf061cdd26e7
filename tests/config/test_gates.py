import pytest

from tests.config.samples import matrix
from trtmatrix.config.gates import Budget
from trtmatrix.config.settings import Settings
from trtmatrix.core.errors import InputError


@pytest.mark.parametrize(
    ("gate", "typed", "limit"),
    [
        ("p99", "500 µs", Budget(amount=0.5)),
        ("throughput", "0.9x", 0.1),
        ("throughput", "-5%", 0.05),
        ("throughput", "30 FPS", Budget(amount=30)),
        ("memory", "2 GiB", Budget(amount=2 << 30)),
        ("memory", "off", None),
        ("energy", "50mJ", Budget(amount=0.05)),
        ("build_time", "1m30s", Budget(amount=90)),
        ("build_time", "2×", 1),
    ],
)
def test_limits_are_read_and_stored(load, gate, typed, limit):
    settings = load(matrix(top=f"gates: {{{gate}: {typed}}}"))
    assert getattr(settings.gates, gate) == limit
    assert Settings.model_validate_json(settings.model_dump_json()).gates == settings.gates


@pytest.mark.parametrize(
    "typed",
    [
        "p99: 2GB",
        "p99: 0ms",
        "memory: 512",
        "energy: [1]",
        "throughput: 100%",
        "memory: +256MiB",
        "throughput: -50/s",
    ],
)
def test_a_wrong_limit_gets_one_message(load, typed):
    with pytest.raises(InputError, match=r"gates\.\w+: .*Write") as raised:
        load(matrix(top=f"gates: {{{typed}}}"))
    assert len(raised.value.problems) == 1
