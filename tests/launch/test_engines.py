"""Engines of the tests' own: Podman's socket, and a Docker daemon that may be restarted and emptied."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.launch.helpers import ending, evaluate, eventually, ready
from tests.launch.images import BASE_IMAGE, build_image, import_base_image
from trtmatrix.core.errors import UnavailableError
from trtmatrix.launch.derived import remove_derived_images
from trtmatrix.launch.docker_client import connect
from trtmatrix.launch.launcher import Mounts

NOBODY = 65534


def needs(command):
    can = os.geteuid() == 0 and shutil.which(command)
    return pytest.mark.skipif(not can, reason=f"starting {command} takes root, and {command}")


@pytest.fixture
def home(monkeypatch):
    """The engine's own folder, short enough for its sockets."""
    with tempfile.TemporaryDirectory(prefix="engine", dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        monkeypatch.setenv("DOCKER_HOST", f"unix://{folder}/api.sock")
        yield Path(folder)


@contextlib.contextmanager
def running(command):
    def answer():
        assert daemon.poll() is None, "the engine did not start"
        with contextlib.suppress(UnavailableError):
            return connect()

    with subprocess.Popen(command) as daemon:
        try:
            yield eventually(answer)
        finally:
            daemon.terminate()


def dockerd(home, before=":"):
    """With its own network and mounts, so that it leaves the host's bridge and daemon alone."""
    (home / "daemon.json").write_text("{}")
    options = (
        f"--config-file={home}/daemon.json --data-root={home}/data --exec-root={home}/run "
        f"--pidfile={home}/pid --host=unix://{home}/api.sock --group={NOBODY} "
        f"--containerd-namespace={home.name.replace('_', 'x')} "
        "--bridge=none --iptables=false --log-level=error --shutdown-timeout=1"
    )
    return running(["unshare", "--net", "--mount", "sh", "-c", f"{before} && exec dockerd {options}"])


def test_no_daemon_is_named(home):
    with pytest.raises(UnavailableError, match=f"no Docker daemon answers at {home}/api.sock"):
        connect()


def as_nobody(code):
    """Drops root after the imports, since the checkout may be closed to others."""
    prelude = (
        "import encodings.idna, netrc, os, trtmatrix.launch.container; from pathlib import Path\n"
        "from tests.launch.helpers import *; from trtmatrix.store.cache import Cache\n"
        "from trtmatrix.launch.docker_client import connect; os.environ['HOME'] = '/nonexistent'\n"
    )
    drop = f"os.setgroups([]); os.setgid({NOBODY}); os.setuid({NOBODY})" if os.geteuid() == 0 else ""
    command = [sys.executable, "-c", prelude + code.replace("DROP", drop)]
    return subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])


def test_no_permission_is_named(home):
    with socket.socket(socket.AF_UNIX) as closed:
        closed.bind(str(home / "api.sock"))
        (home / "api.sock").chmod(0)
        assert "usermod -aG docker" in as_nobody("DROP\nconnect()").stderr


@pytest.mark.docker
@needs("dockerd")
def test_a_plain_user_runs_as_itself_with_the_devices_group(home, index, cache):
    work, device = home / "work", home / "nvidia0"
    work.mkdir()
    os.mknod(device, 0o020660, os.makedev(1, 5))
    os.chown(device, 0, 44)
    device.chmod(0o660)
    settings = {"image": BASE_IMAGE, "docker": {"devices": [f"{device}:/dev/nvidia0"]}}
    seen = "[os.getuid(), len(open('/dev/nvidia0', 'rb').read(1)), (Path.home() / 'x').write_text('x')]"
    code = f"""
work = Path({str(work)!r})
launcher = ready(Cache(work / "cache"), **{settings})
for path in [work, *work.rglob("*")]:
    os.chown(path, {NOBODY}, {NOBODY})
DROP
print(evaluate(launcher, {seen!r}, work))
"""
    with dockerd(home) as client:
        import_base_image(client)
        done = as_nobody(code)
    assert done.stdout.strip() == f"[{NOBODY}, 1, 1]", done.stderr
    assert {path.stat().st_uid for path in work.rglob("*")} == {NOBODY}


@pytest.mark.docker
@needs("dockerd")
def test_a_restart_ends_the_container_and_cleaning_spares_the_users_images(home, index, cache, work):
    with dockerd(home) as client:
        import_base_image(client)
        launcher = ready(cache, image=BASE_IMAGE)
        process = launcher.start(["-c", "import time; time.sleep(900)"], Mounts((), work))
    eventually(process.exit_cause)
    process.stop()
    with pytest.raises(UnavailableError, match="stopped answering"):
        ending(launcher, "", work)
    with dockerd(home) as client:
        assert not client.containers.list(all=True)
        assert evaluate(launcher, "load('numpy').__version__", work) == "2.2.0"
        derived = client.images.get(launcher.image).tags
        build_image(client, "mine:1", f"FROM {derived[0]}\nENV MINE=1")
        assert remove_derived_images() == derived
        assert {tag for image in client.images.list() for tag in image.tags} == {BASE_IMAGE, "mine:1"}


@pytest.mark.docker
@needs("dockerd")
def test_a_daemon_that_cannot_see_our_files_is_named(home, cache):
    cache.create()
    with dockerd(home, before=f"mount -t tmpfs none {cache.root}") as client:
        import_base_image(client)
        with pytest.raises(UnavailableError, match="cannot see this host's files"):
            ready(cache, image=BASE_IMAGE)


@pytest.mark.docker
@needs("podman")
def test_podmans_socket_derives_and_runs(home, index, cache, work, monkeypatch):
    # Podman's default limits are higher than a sandboxed CI machine allows.
    (home / "podman.conf").write_text(
        '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]'
    )
    monkeypatch.setenv("CONTAINERS_CONF", str(home / "podman.conf"))
    command = (
        f"unshare --net --mount podman --root={home}/data --runroot={home}/run --tmpdir={home}/tmp "
        "--storage-driver=vfs --cgroup-manager=cgroupfs --events-backend=file "
        f"system service --time=0 unix://{home}/api.sock"
    )
    with running(command.split()) as client:
        import_base_image(client)
        (base,) = client.images.list()
        launcher = ready(cache, image=base.id)
        assert evaluate(launcher, "load('numpy').__version__", work) == "2.2.0"
        assert ending(launcher, "print('bad'); raise SystemExit(7)", work) == "exit status 7\nbad"
        launcher.start(["-c", "import time; time.sleep(900)"], Mounts((), work)).stop()
        assert not client.api.containers(all=True)
        assert len(remove_derived_images()) == 1
