import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.launch.helpers import ending, evaluate, eventually, ready
from trtmatrix.core.errors import UnavailableError
from trtmatrix.launch.launcher import Mounts
from trtmatrix.launch.sandbox import LABEL

pytestmark = pytest.mark.docker


@pytest.fixture
def image(make_image):
    return make_image(numpy="1.24.0")


def containers(client, pid=None):
    return client.api.containers(all=True, filters={"label": f"{LABEL}={pid or os.getpid()}"})


def test_a_complete_image_runs_as_it_is_and_locked_down(image, client, cache, work, index):
    launcher = ready(cache, image=image)
    assert launcher.identity == client.images.get(image).id
    assert not index.requests
    status = evaluate(launcher, "Path('/proc/self/status').read_text()", work)
    assert "CapBnd:\t0000000000000000" in status
    assert "NoNewPrivs:\t1" in status
    scratch = "[Path(folder, 'file').write_text('x') for folder in ('/tmp', Path.home())]"
    seen = f"[{scratch}, load('socket').if_nameindex(), os.environ['NVIDIA_VISIBLE_DEVICES']]"
    written, interfaces, gpus = evaluate(launcher, seen, work)
    assert (written, gpus) == ([1, 1], "void")
    assert not any(name.startswith("eth") for _, name in interfaces)
    assert (work / "answer.json").stat().st_uid == os.getuid()
    assert not containers(client)


def test_inputs_and_plugins_are_read_only_and_links_lead_somewhere(image, cache, tmp_path, work):
    blob, snapshot = tmp_path / "hub é/blobs/1", tmp_path / "hub é/snapshots/a:b"
    alone, plugin = tmp_path / "alone.onnx", tmp_path / "libplugin.so"
    for folder in (blob.parent, snapshot / "onnx"):
        folder.mkdir(parents=True)
    for file in (blob, blob.with_name("2"), blob.with_name("unrelated"), plugin):
        file.write_text(file.name)
    (snapshot / "onnx/model.onnx").symlink_to("../../../blobs/1")
    alone.symlink_to(blob.with_name("2"))
    launcher = ready(cache, image=image, build={"plugins": [str(plugin), "libin-the-image.so"]})
    files = [str(path) for path in (snapshot / "onnx/model.onnx", alone, plugin)]
    seen = f"[[Path(file).read_text() for file in {files}], sorted(os.listdir({str(blob.parent)!r}))]"
    assert evaluate(launcher, seen, work, [snapshot, alone]) == [["1", "2", "libplugin.so"], ["1", "2"]]
    for file in files:
        assert "Read-only file system" in ending(launcher, f"open({file!r}, 'w')", work, [snapshot, alone])


def test_the_entrypoint_runs_first(make_image, cache, work):
    files = {"enter": '#!/bin/sh\necho a banner\nexport ENTERED=yes\nexec "$@"\n'}
    image = make_image('COPY enter /enter\nENTRYPOINT ["/enter"]', files, numpy="1.24.0")
    assert evaluate(ready(cache, image=image), "os.environ['ENTERED']", work) == "yes"


def test_a_run_keeps_its_image_when_the_tag_moves(image, make_image, cache, work):
    before = ready(cache, image=image)
    make_image(tag=image, numpy="1.25.0")
    after = ready(cache, image=image)
    assert after.identity != before.identity
    assert [evaluate(each, "load('numpy').__version__", work) for each in (before, after)] == [
        "1.24.0",
        "1.25.0",
    ]


def test_one_that_dies_at_once_leaves_its_output_but_no_secret(image, cache, work):
    launcher = ready(cache, image=image, env={"TOKEN": "hunter2"})
    code = "import os; print('bad', os.environ['TOKEN']); raise SystemExit(7)"
    assert ending(launcher, code, work) == "exit status 7\nbad $TOKEN"


def test_stop_removes_one_that_ignores_signals(image, client, cache, work):
    process = ready(cache, image=image).start(["-c", "import time; time.sleep(900)"], Mounts((), work))
    assert process.exit_cause() is None
    process.stop()
    assert not containers(client)
    process.stop()


def test_the_memory_limit_holds(image, client, cache, work):
    if not client.info().get("SwapLimit"):
        pytest.skip("this engine cannot limit memory and swap")
    launcher = ready(cache, image=image, docker={"memory": "64m"})
    assert ending(launcher, "b'x' * 500_000_000", work) == "exit status 137"


def test_devices_and_volumes_are_passed_without_a_gpu_request(make_image, cache, tmp_path, work):
    library = tmp_path / "driver/lib64/libcuda.so.1"
    library.parent.mkdir(parents=True)
    library.write_text("old")
    docker = {"devices": ["/dev/zero:/dev/nvidia0"], "volumes": [f"{tmp_path}/driver:/usr/local/nvidia:ro"]}
    settings = {"backend": "tensorrt", "image": make_image(numpy="1.24.0", pycuda="2026.1"), "docker": docker}
    launcher = ready(cache, **settings)
    seen = "[Path('/dev/nvidia0').is_char_device(), Path('/usr/local/nvidia/lib64/libcuda.so.1').read_text()]"
    assert evaluate(launcher, seen, work) == [True, "old"]
    library.write_text("newer")
    assert ready(cache, **settings).identity != launcher.identity


def test_a_missing_volume_is_refused_and_not_made(image, cache, tmp_path):
    with pytest.raises(UnavailableError, match="does not exist"):
        ready(cache, image=image, docker={"volumes": [f"{tmp_path}/missing:/data"]})
    assert not (tmp_path / "missing").exists()


@pytest.mark.parametrize("way", ["auto", "runtime"])
def test_a_missing_toolkit_is_named(make_image, client, cache, work, way):
    if "nvidia" in client.info()["Runtimes"] or Path("/usr/bin/nvidia-ctk").exists():
        pytest.skip("the toolkit is installed")
    image = make_image(numpy="1.24.0", pycuda="2026.1")
    with pytest.raises(UnavailableError, match="NVIDIA Container Toolkit"):
        ending(ready(cache, backend="tensorrt", image=image, docker={"gpus": way}), "", work)
    assert not containers(client)


@pytest.mark.parametrize(
    "instructions", ["ENV PATH=/nowhere", 'ENTRYPOINT ["/bin/sh", "-c", "echo serving"]']
)
def test_an_image_that_cannot_run_python_is_explained(make_image, client, cache, instructions):
    with pytest.raises(UnavailableError, match="needs `python3` on its PATH"):
        ready(cache, image=make_image(instructions))
    assert not containers(client)


_ORCHESTRATOR = """
import sys
from pathlib import Path
from tests.launch.helpers import ready
from trtmatrix.launch.launcher import Mounts
from trtmatrix.runtime.spawner import WorkerSpawner
from trtmatrix.store.cache import Cache

work = Path(sys.argv[2])
launcher = ready(Cache(work / "cache"), image=sys.argv[1])
spawner = WorkerSpawner(launcher, "onnxruntime", work, Mounts((), work), 60)
print("started", flush=True)
input()
"""


def test_a_container_removes_itself_when_the_orchestrator_is_killed(image, client, work):
    command = [sys.executable, "-c", _ORCHESTRATOR, image, work]
    root = Path(__file__).parents[2]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=root) as orchestrator:
        assert orchestrator.stdout.readline() == b"started\n"
        assert len(containers(client, orchestrator.pid)) == 1
        orchestrator.kill()
    eventually(lambda: not containers(client, orchestrator.pid))
