"""`make matrix` on a Python that the pins have no wheels for, and the lowest versions that are allowed."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

from tests.matrix.harness import HOST, small_network, write_matrix
from tests.worker.environments import python_for
from tests.worker.ort.workers import big
from trtmatrix.launch.docker_client import connect
from trtmatrix.launch.installer import run_uv
from trtmatrix.launch.interpreter import inspect

CHECKOUT = Path(__file__).parents[2]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
PYTHONS = SpecifierSet(PROJECT["project"]["requires-python"])
OLD_DEBIAN = "trtmatrix-tests/bullseye:1"


@pytest.fixture
def clone(tmp_path):
    """What an install needs, with a matrix of one cell."""
    folder = tmp_path / "clone"
    for name in ("runner", "images"):
        shutil.copytree(CHECKOUT / name, folder / name, symlinks=True)
    for name in ("Makefile", "pyproject.toml", "README.md", ".python-version"):
        shutil.copy(CHECKOUT / name, folder)
    write_matrix(folder, small_network(folder), {"cpu": HOST})
    return folder


def test_a_venv_that_is_out_of_range_is_moved_aside_and_made_again(clone):
    old = python_for("3.10")
    subprocess.run([old, "-m", "venv", "--without-pip", clone / ".venv"], check=True)
    (clone / ".venv/notes.txt").write_text("mine")
    (clone / ".bootstrap/bin").mkdir(parents=True)
    (clone / ".bootstrap/bin/uv").symlink_to(Path(sys.executable).with_name("uv"))
    variables = os.environ | {"UV_PYTHON_DOWNLOADS": "never"}
    variables["PATH"] += f":{Path(sys.executable).resolve().parent}"
    for _ in range(2):
        subprocess.run(["make", ".venv/pyvenv.cfg", f"PYTHON={old}"], cwd=clone, env=variables, check=True)

    assert inspect(str(clone / ".venv/bin/python"), {}).version in PYTHONS
    assert [(folder / "notes.txt").read_text() for folder in clone.glob(".venv-old.*")] == ["mine"]


@pytest.fixture(scope="module")
def old_debian(tmp_path_factory):
    """Python 3.9 with its distribution's pip, and glibc 2.31 as on JetPack 5."""
    if not connect().images.list(OLD_DEBIAN):
        root = tmp_path_factory.mktemp("bullseye")
        packages = "--include=python3,python3-pip,make"
        subprocess.run(["debootstrap", "--variant=minbase", packages, "bullseye", root], check=True)
        subprocess.run(f"tar -C {root} -c . | docker import - {OLD_DEBIAN}", shell=True, check=True)
    return OLD_DEBIAN


@pytest.fixture(scope="module")
def downloads(shared_cache):
    """A list of Pythons for uv to download, in place of its own. The newest has no wheels of the pins."""

    def make(folder):
        for minor in (14, 15):
            prefix = folder / f"3.{minor}"
            wanted = ["-c", "conda-forge", f"python=3.{minor}.*=*_cp3{minor}", "pip"]
            subprocess.run(["micromamba", "create", "-qy", "-p", prefix, *wanted], check=True)
            with tarfile.open(folder / f"3.{minor}.tar.gz", "w:gz", compresslevel=1) as archive:
                archive.add(prefix, "python")
        listed = {
            f"cpython-3.{minor}.0": {
                "name": "cpython",
                "arch": {"family": platform.machine(), "variant": None},
                "os": "linux",
                "libc": "gnu",
                "major": 3,
                "minor": minor,
                "patch": 0,
                "url": f"file:///pythons/3.{minor}.tar.gz",
            }
            for minor in (14, 15)
        }
        (folder / "list.json").write_text(json.dumps(listed))
        (folder / "empty.json").write_text("{}")

    return shared_cache.entry("test-pythons", "3.14 and 3.15", make)


def make_matrix(image, clone, downloads, listed, path=""):
    """On the host's network and with its certificates, to reach the same package index."""
    certificates = "/etc/ssl/certs/ca-certificates.crt"
    variables = {
        "PATH": f"{path}/usr/bin:/bin",
        "UV_PYTHON_DOWNLOADS_JSON_URL": f"/pythons/{listed}",
        "PIP_CERT": certificates,
    }
    volumes = [f"{clone}:/clone", f"{downloads}:/pythons:ro", f"{certificates}:{certificates}:ro"]
    options = [f"--env={name}={value}" for name, value in variables.items()]
    options += ["--rm", "--network=host", "--workdir=/clone", *(f"--volume={each}" for each in volumes)]
    return subprocess.run(
        ["docker", "run", *options, image, "make", "matrix"], capture_output=True, text=True
    )


@big
@pytest.mark.docker
@pytest.mark.parametrize("path", ["", "/pythons/3.15/bin:"], ids=["too-old", "too-new"])
def test_make_matrix_gets_a_python_that_suits(old_debian, downloads, clone, path):
    done = make_matrix(old_debian, clone, downloads, "list.json", path)
    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads((clone / "reports/latest/results.json").read_text())
    assert results["environments"][0]["versions"]["python"].startswith("3.14.")


@big
@pytest.mark.docker
def test_make_matrix_names_the_cure_where_no_python_can_be_had(old_debian, downloads, clone):
    done = make_matrix(old_debian, clone, downloads, "empty.json")
    assert done.returncode != 0
    assert "needs Python 3.14, and none was found" in done.stderr


@big
def test_the_lowest_allowed_versions_pass_the_quick_tests_and_whole_runs(tmp_path):
    python, pins = tmp_path / "bin/python", tmp_path / "pins.txt"
    run_uv("make a virtualenv", "venv", "--no-project", "--python", sys.executable, tmp_path)
    install = ["pip", "install", "--python", python]
    run_uv("install the lowest", *install, "--resolution=lowest-direct", "--editable", f"{CHECKOUT}[ray]")
    pins.write_text(run_uv("list them", "pip", "freeze", "--python", python, "--exclude-editable"))
    tools = [name for name in PROJECT["dependency-groups"]["dev"] if "stubs" not in name]
    run_uv("install the tests' tools", *install, "--constraints", pins, *tools)
    # A published schema is spelled as the newest pydantic spells it.
    quick = ["-m", "not slow", "-k", "not schema_is_current"]
    for chosen in (
        quick,
        ["tests/matrix/test_hosts.py", "tests/fleet/test_cluster.py", "-k", "agree or bundle"],
    ):
        subprocess.run([python, "-m", "pytest", "-q", *chosen], cwd=CHECKOUT, check=True)
