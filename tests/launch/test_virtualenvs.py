import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.launch.helpers import evaluate, ready, write_wheel
from tests.worker.environments import python_for
from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import UnavailableError
from trtmatrix.launch import needs
from trtmatrix.launch.indexes import uv_variables
from trtmatrix.launch.provision import source_of


def version(launcher, module, work):
    return evaluate(launcher, f"load({module!r}).__version__", work)


def test_a_real_old_onnxruntime_gets_a_numpy_that_it_can_load(shared_cache, work):
    launcher = ready(shared_cache, packages=["onnxruntime==1.16.3"])
    assert version(launcher, "onnxruntime", work) == "1.16.3"
    assert version(launcher, "numpy", work).startswith("1.")


@pytest.mark.parametrize(("release", "numpy"), [("1.18.0", "1.26.4"), ("1.19.0", "2.2.0")])
def test_numpy_suits_the_release(index, cache, work, release, numpy):
    index.publish("onnxruntime", release)
    assert version(ready(cache, packages=["onnxruntime"]), "numpy", work) == numpy


def test_a_remembered_numpy_gives_way_to_a_limit_that_became_known(index, cache, work, monkeypatch):
    index.publish("numpy", "2.6.0")
    index.publish("tensorflow", "2.22.1")
    with monkeypatch.context() as earlier:
        earlier.setattr(needs, "numpy_limit", lambda _: [])
        assert version(ready(cache, packages=["tensorflow==2.22.1"]), "numpy", work) == "2.6.0"
    assert version(ready(cache, packages=["tensorflow==2.22.1"]), "numpy", work) == "2.2.0"


@pytest.mark.parametrize(
    ("package", "binding", "expected"),
    [("tensorrt-cu12", "cuda_python", "12.9.0"), ("tensorrt-cu13", "cuda_bindings", "13.0.0")],
)
def test_the_cuda_binding_suits_the_release(index, cache, work, package, binding, expected):
    for name, release in [("cuda-python", "12.9.0"), ("cuda-python", "13.0.0"), ("cuda-bindings", "13.0.0")]:
        index.publish(name, release)
    index.publish(package, "10.16.0")
    assert version(ready(cache, backend="tensorrt", packages=[package]), binding, work) == expected


def test_tensorrt_brings_its_own_release_even_where_it_names_none(index, cache, work):
    index.publish("cuda-python", "12.9.0")
    index.publish("tensorrt", "10.0.1", requires=["tensorrt-cu12"])
    for release in ("10.0.1", "11.4.0.106"):
        index.publish("tensorrt-cu12", release)
    launcher = ready(cache, backend="tensorrt", packages=["tensorrt==10.0.1"])
    assert version(launcher, "tensorrt_cu12", work) == "10.0.1"


def test_a_second_run_asks_no_index(index, cache):
    index.publish("runtime", "1.0")
    first = ready(cache, packages=["runtime==1.0"])
    index.requests.clear()
    lines = []
    assert ready(cache, lines.append, packages=["runtime==1.0"]) == first
    assert (index.requests, lines) == ([], [])


def test_an_unpinned_package_follows_new_releases_and_survives_an_outage(index, cache, work):
    index.publish("runtime", "1.0")
    old = ready(cache, packages=["runtime"])
    index.publish("numpy", "2.3.0")
    assert ready(cache, packages=["runtime"]).identity == old.identity
    index.publish("runtime", "2.0")
    new = ready(cache, packages=["runtime"])
    assert (version(new, "runtime", work), version(new, "numpy", work)) == ("2.0", "2.2.0")
    assert new.identity != old.identity
    index.close()
    assert ready(cache, packages=["runtime"]).identity == new.identity


def test_two_spellings_of_one_set_share_a_virtualenv_made_once(index, cache):
    index.publish("runtime", "1.0")
    lines = []
    with ThreadPoolExecutor() as pool:
        spellings = ["runtime==1.0", "Runtime>=1", "runtime==1.0"]
        launchers = list(pool.map(lambda line: ready(cache, lines.append, packages=[line]), spellings))
    assert len({(launcher.identity, launcher.python) for launcher in launchers}) == 1
    assert sum(line.startswith("installing") for line in lines) == 1


@pytest.mark.parametrize("damage", ["overwritten", "deleted", "half made", "resolution"])
def test_damage_is_repaired(index, cache, work, damage):
    index.publish("runtime", "1.0")
    folder = Path(ready(cache, packages=["runtime==1.0"]).python).parents[1]
    (module,) = folder.glob("lib/*/site-packages/runtime/__init__.py")
    if damage == "overwritten":
        module.write_text("raise SystemExit")
    elif damage == "resolution":
        next(cache.root.glob("resolutions/*/resolution.json")).write_text('{"pins": 3')
    else:
        shutil.rmtree(module.parent)
    if damage == "half made":
        (folder / ".manifest.json").unlink()
    assert version(ready(cache, packages=["runtime==1.0"]), "runtime", work) == "1.0"


def test_a_rebuilt_local_wheel_is_installed_again(index, cache, tmp_path, work):
    seen = []
    for build in ("a", "bb"):
        wheel = write_wheel(tmp_path / "my wheels é", "runtime", "1.0", body=f"build = {build!r}")
        launcher = ready(cache, packages=[str(wheel)])
        assert evaluate(launcher, "load('runtime').build", work) == build
        seen.append(launcher.identity)
    assert seen[0] != seen[1]


def test_the_hosts_python_settings_stay_out(index, cache, tmp_path, work, monkeypatch):
    index.publish("runtime", "1.0")
    (tmp_path / "runtime.py").write_text("__version__ = 'the host'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    launcher = ready(cache, packages=["runtime==1.0"])
    assert version(launcher, "runtime", work) == "1.0"
    assert evaluate(launcher, "os.environ.get('VIRTUAL_ENV')", work) is None
    assert list(cache.root.glob("venvs/*/lib/*/site-packages/runtime/__pycache__/*.pyc"))


def test_a_python_is_chosen_that_has_wheels(index, cache, work):
    index.publish("runtime", "1.0", tag="cp310-none-any")
    try:
        launcher = ready(cache, packages=["runtime==1.0"])
    except UnavailableError as error:
        assert "could not get Python 3.10" in str(error)
    else:
        assert evaluate(launcher, "sys.version_info[:2]", work) == [3, 10]


def test_a_python_that_is_installed_comes_before_one_to_download(index, cache, work, monkeypatch, tmp_path):
    for minor in 10, 12:
        index.publish("runtime", "1.0", tag=f"cp3{minor}-none-any")
    (tmp_path / "python3.10").symlink_to(python_for("3.10"))
    monkeypatch.setenv("UV_PYTHON_SEARCH_PATH", str(tmp_path))
    monkeypatch.setenv("UV_PYTHON_INSTALL_DIR", str(tmp_path / "none"))
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    assert evaluate(ready(cache, packages=["runtime==1.0"]), "sys.version_info[:2]", work) == [3, 10]


def test_a_named_python_is_not_swapped_for_another(index, cache):
    index.publish("runtime", "1.0", tag="cp310-none-any")
    with pytest.raises(UnavailableError, match=r"could not resolve runtime==1\.0 for Python 3\.1[1-9]"):
        ready(cache, packages=["runtime==1.0"], python=sys.executable)


def test_credentials_are_never_shown(index, cache):
    packages = (
        f"runtime @ http://me:hunter2@{index.address}/hunter4/runtime-1-py3-none-any.whl?token=hunter3",
    )
    with pytest.raises(UnavailableError, match="404") as error:
        ready(cache, packages=packages)
    assert "hunter" not in str(error.value) + source_of(Environment(packages=packages))


def test_uvs_own_index_outranks_pips(index, monkeypatch):
    assert uv_variables()["UV_INDEX_URL"] == f"http://{index.address}"
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://{index.address}/other")
    assert "UV_INDEX_URL" not in uv_variables()
