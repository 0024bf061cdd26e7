import time

import pytest

from trtmatrix.core.threads import in_background
from trtmatrix.runtime import gpu_turns
from trtmatrix.runtime.devices import Device
from trtmatrix.runtime.gpu_turns import GpuTurns


@pytest.mark.parametrize(("long_from_s", "order"), [(0, ["awaited", "single"]), (60, ["single", "awaited"])])
def test_a_long_build_that_none_waits_for_lets_others_time_first(monkeypatch, long_from_s, order):
    monkeypatch.setattr(gpu_turns, "_WORTH_WAITING_S", long_from_s)
    device, timed, builds = Device(None), [], []

    def build(name):
        with GpuTurns(device, lambda: None, lambda: name == "awaited") as turns:
            turns.change("timing")
            timed.append(name)

    with device.undisturbed():
        for name in ("single", "awaited"):
            builds.append(in_background(lambda name=name: build(name)))
            while len(device._attention._line) < len(builds):
                time.sleep(0.01)
    for each in builds:
        each.result(timeout=10)
    assert timed == order
