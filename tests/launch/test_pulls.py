"""Pulls from a real registry, through a proxy that can ask for a login and spoil downloads."""

import base64
import http.client
import http.server
import json
import re
import secrets
import shutil
import socket
import subprocess
from datetime import date
from types import SimpleNamespace

import pytest

from tests.launch.helpers import evaluate, eventually, ready, serving
from trtmatrix.core.errors import UnavailableError
from trtmatrix.launch import pull
from trtmatrix.launch.newest import newest_after

pytestmark = [
    pytest.mark.docker,
    pytest.mark.skipif(not shutil.which("docker-registry"), reason="docker-registry is not installed"),
]
GZIP = b"\x1f\x8b"
LOGIN = base64.b64encode(b"me:hunter2").decode()


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    storage = {"filesystem": {"rootdirectory": str(folder)}}
    settings = {"version": "0.1", "storage": storage, "http": {"addr": f"127.0.0.1:{port}"}}
    (folder / "config.yml").write_text(json.dumps(settings))

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = ["docker-registry", "serve", folder / "config.yml"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(listens)
            yield f"127.0.0.1:{port}"
        finally:
            server.terminate()


@pytest.fixture
def remote(registry, make_image, client, tmp_path, monkeypatch):
    """An image that only the registry has."""
    monkeypatch.setattr(pull, "_PAUSES_S", (0, 0))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    tag = secrets.token_hex(4)
    pushed = make_image(
        files={"site/bulk": secrets.token_hex(1 << 20)}, tag=f"{registry}/runtime:{tag}", numpy="1.24.0"
    )
    assert "error" not in client.images.push(pushed)
    remote = SimpleNamespace(
        id=client.images.get(pushed).id, private=False, midway=lambda: None, spoils=lambda: False, requests=[]
    )
    client.images.remove(pushed)

    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            remote.requests.append(self.path)
            if remote.private and self.headers["Authorization"] != f"Basic {LOGIN}":
                return self.answer(401, [("WWW-Authenticate", 'Basic realm="test"')], b"")
            upstream = http.client.HTTPConnection(registry)
            upstream.request(
                self.command, self.path, headers={"Accept": ", ".join(self.headers.get_all("Accept", []))}
            )
            reply = upstream.getresponse()
            body = reply.read()
            is_layer = body.startswith(GZIP)
            return self.answer(
                reply.status, reply.getheaders(), body[::-1] if is_layer and remote.spoils() else body
            )

        do_HEAD = do_GET

        def answer(self, status, headers, body):
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body[: len(body) // 2])
            if body.startswith(GZIP):
                remote.midway()
            self.wfile.write(body[len(body) // 2 :])

        def log_message(self, *_):
            pass

    with serving(Proxy) as remote.address:
        remote.name = f"{remote.address}/runtime:{tag}"
        yield remote


def test_an_image_is_pulled_once_with_progress(remote, cache, work):
    lines = []
    # The daemon says nothing of a download that ends at once.
    remote.midway = lambda: eventually(lambda: any("% of" in line for line in lines))
    launcher = ready(cache, lines.append, image=remote.name)
    assert launcher.identity == remote.id
    assert any(re.fullmatch(r"pulling, \d\d?% of 1 MB", line) for line in lines)
    assert evaluate(launcher, "load('numpy').__version__", work) == "1.24.0"
    remote.requests.clear()
    assert ready(cache, image=remote.name).identity == remote.id
    assert not remote.requests


def test_a_broken_pull_is_tried_again_and_then_given_up(remote, cache):
    lines = []
    remote.spoils = lambda: True
    with pytest.raises(UnavailableError, match="could not pull"):
        ready(cache, image=remote.name)
    remote.spoils = lambda: not any("trying again" in line for line in lines)
    assert ready(cache, lines.append, image=remote.name).identity == remote.id
    assert sum("trying again" in line for line in lines) == 1


def test_the_users_login_is_used(remote, cache, tmp_path):
    remote.private = True
    with pytest.raises(UnavailableError, match="docker login"):
        ready(cache, image=remote.name)
    (tmp_path / "config.json").write_text(json.dumps({"auths": {remote.address: {"auth": LOGIN}}}))
    assert ready(cache, image=remote.name).identity == remote.id


def test_a_wrong_tag_is_not_tried_again(registry, cache):
    lines = []
    with pytest.raises(UnavailableError, match=r"Check the .*tag"):
        ready(cache, lines.append, image=f"{registry}/runtime:missing")
    assert lines.count("pulling") == 1


def test_the_newest_monthly_tag_is_found_in_the_registry(registry, make_image, client):
    for month in ("30.11", "31.01"):
        tag = make_image(tag=f"{registry}/tensorrt:{month}-py3")
        assert "error" not in client.images.push(tag)
        client.images.remove(tag, noprune=True)
    known = f"{registry}/tensorrt:30.10-py3"
    assert newest_after(known, date(2031, 3, 1)) == f"{registry}/tensorrt:31.01-py3"
    assert newest_after(known, date(2030, 12, 31)) == f"{registry}/tensorrt:30.11-py3"
    assert newest_after(f"{registry}/tensorrt:31.01-py3", date(2031, 3, 1)) is None
