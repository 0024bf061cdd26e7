import threading

import psutil
import pytest

from tests.matrix.harness import HOST, eventually, small_network, write_matrix
from trtmatrix.config.loading import load_settings
from trtmatrix.config.plan import expand, plan_cells
from trtmatrix.core.threads import in_background
from trtmatrix.fleet.parts import orders_of
from trtmatrix.fleet.process import run_order

_SLOW_TO_CLEAN_UP = """
import pathlib, time
def metric(*_):
    pathlib.Path({folder!r}, "begun").touch()
    time.sleep(600)

from trtmatrix.runtime.environments import Environments
def close(self, close=Environments.close):
    time.sleep(1)
    close(self)
    pathlib.Path({folder!r}, "cleaned").touch()
Environments.close = close
"""


@pytest.mark.slow
def test_cleaning_up_is_not_cut_short_when_ray_kills_the_shell(tmp_path, cache):
    (tmp_path / "slow.py").write_text(_SLOW_TO_CLEAN_UP.format(folder=str(tmp_path)))
    write_matrix(tmp_path, small_network(tmp_path) | {"metrics": ["slow.py:metric"]}, {"only": HOST})
    settings, stop = load_settings(tmp_path / "matrix.yaml"), threading.Event()
    order = orders_of(settings, plan_cells(settings, expand(settings)))["m"]
    running = in_background(lambda: run_order(order, tmp_path / "out", cache, {}, print, stop))
    eventually((tmp_path / "begun").exists)
    children = psutil.Process().children()
    (shell,) = (own for own in children if str(tmp_path / "out") in own.as_dict(["cmdline"], [])["cmdline"])
    shell.kill()
    stop.set()
    with pytest.raises(ChildProcessError):
        running.result()
    assert (tmp_path / "cleaned").exists()
