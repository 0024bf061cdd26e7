import sys
from types import SimpleNamespace

import pytest

from tests.worker.portable import worker

Release = worker("backends.trt.release").Release
BOTH, GRAPH = ["flags", "graph"], ["graph"]


@pytest.mark.parametrize(
    ("module", "version", "capability", "precisions"),
    [
        ("tensorrt", "8.5.3.1", (5, 2), {"fp32": BOTH}),
        ("tensorrt", "8.6.1.post1", (9, 0), dict.fromkeys(["fp32", "tf32", "fp16", "int8"], BOTH)),
        ("tensorrt", "10.0.0b6", (7, 5), dict.fromkeys(["fp32", "fp16", "int8"], BOTH)),
        ("tensorrt", "11.0.0.114", (8, 6), dict.fromkeys(["fp32", "tf32", "fp16", "bf16", "int8"], GRAPH)),
        ("tensorrt_rtx", "1.4.0.76", (7, 5), dict.fromkeys(["fp32", "fp16", "int8"], GRAPH)),
    ],
)
def test_only_precisions_that_exist_are_listed(module, version, capability, precisions):
    assert Release.of(module, version).precisions(capability, dla=False) == precisions


def test_fp8_is_always_in_the_graph():
    assert Release.of("tensorrt", "10.16.1.11").precisions((8, 9), dla=False)["fp8"] == GRAPH


def test_dla_has_only_fp16_and_int8():
    assert list(Release.of("tensorrt", "10.3.0").precisions((8, 7), dla=True)) == ["fp16", "int8"]


def test_an_old_release_is_refused_before_any_of_its_names_is_used(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", SimpleNamespace(__name__="tensorrt", __version__="7.2.3.4"))
    with pytest.raises(worker("backend").UnavailableError, match=r"7\.2 is older than 8\.0.*`expected:`"):
        worker("backends").create("tensorrt")
