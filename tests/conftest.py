import functools
import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.gpu import TFTRT, UNDER_TEST
from trtmatrix.core.errors import UnavailableError
from trtmatrix.store.cache import Cache
from trtmatrix.store.locks import cache_in_use

pytest_plugins = ["tests.hosts"]

# Read once, before any test moves the home folder.
SHARED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "trtmatrix-tests"


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "cache")


@pytest.fixture(scope="session")
def shared_cache():
    """Outlives the test run, for big installs. Its entries are locked, so parallel runs may share it."""
    with cache_in_use(Cache(SHARED)):  # Or a run that ends would sweep away the entries being made.
        yield Cache(SHARED)


@pytest.fixture(scope="session", autouse=True)
def _spare_the_users_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRTMATRIX_CACHE", str(tmp_path_factory.mktemp("default-cache")))
        yield


@pytest.fixture(scope="session")
def base_image(shared_cache):
    """The name of a local image with python3 and nothing else."""
    from tests.launch.images import ensure_base_image

    _require("docker")
    return ensure_base_image(shared_cache)


def pytest_configure():
    # A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        needs = any(map(item.get_closest_marker, _LACKS)) or not _SLOW_FIXTURES.isdisjoint(item.fixturenames)
        if needs or item.path.parent.name == "matrix":
            item.add_marker("slow")


def pytest_runtest_setup(item):
    for marker in _LACKS:
        if mark := item.get_closest_marker(marker):
            _require(marker, *mark.args)


def _require(marker, *arguments):
    if lack := _LACKS[marker](*arguments):
        if os.environ.get("CI") and marker != "gpu":
            pytest.fail(f"CI must run this test, but {lack}", pytrace=False)
        pytest.skip(lack)


@functools.cache
def _lacks_docker():
    from trtmatrix.launch.docker_client import connect

    try:
        connect().close()
    except UnavailableError as error:
        return str(error)
    return None


def _lacks_browser():
    return None if shutil.which("chromium") or shutil.which("chromium-browser") else "Chromium is not on PATH"


@functools.cache
def _lacks_gpu(backend="tensorrt"):
    from trtmatrix.config.settings import Environment
    from trtmatrix.launch.host import gpu_of

    if backend == "tftrt" and not TFTRT:
        return "TRTMATRIX_TEST_TFTRT names no environment"
    if backend == "tensorrt" and not UNDER_TEST:
        return "no TensorRT is installed, and TRTMATRIX_TEST_GPU names none"
    try:
        return None if gpu_of(Environment()) else "this host has no NVIDIA GPU"
    except UnavailableError as error:
        return str(error)


_SLOW_FIXTURES = {"shared_cache", "index", "cluster"}
_LACKS = {"docker": _lacks_docker, "browser": _lacks_browser, "gpu": _lacks_gpu}
