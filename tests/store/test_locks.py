import os
import uuid

import pytest

from tests.store.processes import holder
from trtmatrix.core.errors import UnavailableError
from trtmatrix.store.flock import BusyError
from trtmatrix.store.locks import DEVICE_LOCKS, cache_alone, cache_in_use, device_lock

HOLD_DEVICE = "with device_lock(argument, print): hold()"
NOBODY = 65534


@pytest.fixture
def gpu():
    name = f"GPU-{uuid.uuid4()}"
    yield name
    for lock in DEVICE_LOCKS.glob(f"trtmatrix-{name}*"):
        lock.rmdir()


def test_a_run_waits_for_a_device_until_its_holder_dies(gpu, tmp_path):
    elsewhere = os.environ | {"TMPDIR": str(tmp_path), "TRTMATRIX_CACHE": str(tmp_path)}
    said = []
    with holder(HOLD_DEVICE, gpu, env=elsewhere) as other:
        with device_lock(f"{gpu}/another", said.append):
            assert said == []
        with device_lock(gpu, lambda line: (said.append(line), other.kill())):
            assert said == [f"waiting for another run to finish with {gpu}"]


@pytest.mark.skipif(os.getuid() != 0, reason="only root can become another user")
def test_another_user_waits_on_the_same_lock(gpu):
    other_user = f"""
import os
os.setuid({NOBODY})
with device_lock(argument, lambda line: print("holding", flush=True)):
    print("mine now")
"""
    with holder(HOLD_DEVICE, gpu, umask=0o077) as first, holder(other_user, gpu) as second:
        first.kill()
        assert second.stdout.read() == "mine now\n"


def test_runs_share_the_cache_and_keep_cleaning_out(cache):
    with holder("with cache_in_use(Cache(Path(argument))): hold()", cache.root):
        with cache_in_use(cache):
            pass
        with pytest.raises(BusyError), cache_alone(cache):
            pass
    with cache_alone(cache):
        pass


def test_an_unusable_cache_is_named(cache):
    cache.root.write_text("a file")
    with pytest.raises(UnavailableError, match="TRTMATRIX_CACHE"), cache_in_use(cache):
        pass
