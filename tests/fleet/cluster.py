"""A real Ray cluster on loopback. Each node has its own folders and cache."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from tests.matrix.harness import eventually

_STARTS_WITHIN_S = 120
# The variable that keeps Ray to loopback is meant for systems without clusters, so `ray start` would
# take no second node. Only the command itself is told otherwise.
_RAY = """
from types import SimpleNamespace
from ray.scripts import scripts
scripts.ray_constants = SimpleNamespace(**vars(scripts.ray_constants) | {"ENABLE_RAY_CLUSTER": True})
scripts.main()
"""


class Cluster:
    def __init__(self):
        # Ray's sockets lie below it, and their paths must be short.
        self._folder = tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True)
        self.folder, self._nodes = Path(self._folder.name), {}
        self.address = f"127.0.0.1:{free_port()}"
        self.variables = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps Ray to loopback.
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",  # A head would still report that reports are off.
            "RAY_worker_niceness": "0",  # Or a busy machine would starve them.
            "RAY_health_check_period_ms": "1000",
            "RAY_health_check_initial_delay_ms": "0",
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in reversed(list(self._nodes)):
            self.kill(name)
        self._folder.cleanup()

    def start_head(self):
        """It takes no work."""
        home = self.folder / "home"
        home.mkdir()
        # Without this file, a head asks the clouds' metadata services where it is, even with reports off.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        port = self.address.rpartition(":")[2]
        head = ["--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={self.folder / 'ray'}"]
        self._start("head", [*head, "--num-cpus=0", "--num-gpus=0"], {"HOME": str(home)})

    def add(self, name, kind, gpus=0, **variables):
        own = [f"--address={self.address}", "--num-cpus=1", f"--num-gpus={gpus}", f"--labels=kind={kind}"]
        self._start(name, own, variables)

    def cache(self, name):
        return self.folder / name / "cache"

    def processes(self, name):
        """By a variable that even workers inherit, which also finds those whose parent has gone."""
        found = []
        for process in psutil.process_iter(["cmdline"]):
            with suppress(psutil.Error):
                if process.environ().get("CUDA_TEST_NODE") == str(self.folder / name):
                    found.append(process)
        return found

    def kill(self, name):
        """As a power cut would."""
        node = self._nodes.pop(name)
        family = psutil.Process(node.pid).children(recursive=True) if node.poll() is None else []
        node.kill()
        node.wait()
        for process in [*family, *self.processes(name)]:
            with suppress(psutil.Error):
                process.kill()

    def _start(self, name, arguments, variables):
        (folder := self.folder / name).mkdir()
        own = {
            "TRTMATRIX_CACHE": str(self.cache(name)),
            "CUDA_TEST_NODE": str(folder),
            "PYTHONUNBUFFERED": "1",
        }
        common = ["--block", "--node-ip-address=127.0.0.1", "--disable-usage-stats"]
        common += ["--object-store-memory=100000000", f"--plasma-directory={folder}"]
        common += ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
        with (folder / "log").open("w") as log:
            node = self._nodes[name] = subprocess.Popen(
                [sys.executable, "-c", _RAY, "start", *common, *arguments],
                cwd=folder,
                env=os.environ | self.variables | own | variables,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        wait_until(lambda: node.poll() is not None or "runtime started" in (folder / "log").read_text())
        assert node.poll() is None, (folder / "log").read_text()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition):
    return eventually(condition, _STARTS_WITHIN_S, every=0.2)
