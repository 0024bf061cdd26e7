from types import SimpleNamespace

import numpy as np

from trtmatrix.worker import tensors
from trtmatrix.worker.repeats import Repeater


def test_large_results_are_told_apart_by_one_bit_and_stored_once(tmp_path):
    usual = np.zeros(1 << 21, np.float32)
    odd = usual.copy()
    odd[-1] = -0.0

    def digests(repeater, *arrays):
        left = iter(arrays)
        runs = repeater.in_turn(SimpleNamespace(run=lambda _: {"y": next(left)}), len(arrays), 60)
        return [digest for digest, _ in runs]

    one, other, again = digests(first := Repeater({}, tmp_path / "a", []), usual, odd, usual)
    assert one == again != other
    assert digests(Repeater({}, tmp_path / "a", []), odd, usual) == [other, one]
    assert digests(Repeater({}, tmp_path / "b", [], first.first), usual, usual) == [one, one]
    assert (tmp_path / "b" / one / "y.npy").samefile(tmp_path / "a" / one / "y.npy")
    tensors.save(tmp_path / "b" / one, {"y": odd + 1}, like=first.first)
    assert not tensors.load(first.first)["y"].any()
