import os
import sys
import venv

import psutil
import pytest

from tests.launch.helpers import ending, evaluate, eventually, ready
from trtmatrix.core.errors import UnavailableError
from trtmatrix.launch import provision
from trtmatrix.launch.host import Gpu
from trtmatrix.launch.launcher import Mounts


def test_without_a_source_it_is_the_hosts_own_python_and_sees_no_gpu(cache, work):
    seen = evaluate(ready(cache), "[sys.executable, os.environ['CUDA_VISIBLE_DEVICES'], os.getsid(0)]", work)
    assert seen[:2] == [sys.executable, ""]
    assert seen[2] != os.getsid(0)


def test_the_chosen_gpu_is_the_only_one_visible(cache, work, monkeypatch):
    monkeypatch.setattr(provision, "gpu_of", lambda _: Gpu(1, "GPU-b", "H100", "580", (9, 0), 1))
    launcher = ready(cache, backend="tensorrt", gpu="1", env={"CUDA_VISIBLE_DEVICES": "0,1"})
    assert evaluate(launcher, "os.environ['CUDA_VISIBLE_DEVICES']", work) == "GPU-b"


def test_identity_follows_what_would_be_imported(cache, tmp_path, work):
    venv.create(tmp_path / "venv", symlinks=True)
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    own, plugin = tmp_path / "own", tmp_path / "libplugin.so"
    settings = {"python": str(tmp_path / "venv/bin/python"), "env": {"PYTHONPATH": str(own)}}
    settings["build"] = {"plugins": [str(plugin)]}
    changes = [
        (own / "mine/__init__.py", ""),
        (own / "mine/deep/kernel.so", "1"),
        (own / "mine/deep/kernel.so", "22"),
        (site / "other-1.0.dist-info/METADATA", ""),
        (site / "tensorrt_libs/libnvinfer.so.10", "1"),
        (site / "tensorrt_libs/libnvinfer.so.10", "22"),
        (plugin, "1"),
    ]
    identities = [ready(cache, **settings).identity]
    for file, text in changes:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        identities.append(ready(cache, **settings).identity)
    assert len(set(identities)) == len(identities)
    assert evaluate(ready(cache, **settings), "load('mine').__name__", work) == "mine"
    (own / "notes.txt").write_text("Neither this nor the new bytecode is software.")
    assert ready(cache, **settings).identity == identities[-1]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "is not an executable"),
        ("echo no such version >&2; exit 1", "(?s)not a working Python.*no such"),
    ],
)
def test_a_bad_interpreter_is_named(cache, tmp_path, script, message):
    python = tmp_path / "python"
    if script:
        python.write_text(f"#!/bin/sh\n{script}\n")
        python.chmod(0o755)
    with pytest.raises(UnavailableError, match=message):
        ready(cache, python=str(python))


def test_the_cause_has_the_output_without_the_values_of_env(cache, work):
    launcher = ready(cache, env={"TOKEN": "hunter2"})
    cause = ending(launcher, "import os; print('bad', os.environ['TOKEN'], flush=True); os.abort()", work)
    assert cause == "killed by SIGABRT\nbad $TOKEN"
    assert "hunter2" not in repr(launcher)


def test_stopping_ends_children_in_other_sessions(cache, work):
    code = (
        "import os, subprocess, sys; child = subprocess.Popen(['sleep', '600'], start_new_session=True); "
        "os.symlink(str(child.pid), sys.argv[1]); child.wait()"
    )
    process = ready(cache).start(["-c", code, str(work / "pid")], Mounts((), work))
    eventually((work / "pid").is_symlink)
    child = psutil.Process(int(str((work / "pid").readlink())))
    assert process.exit_cause() is None
    process.stop()
    process.stop()
    assert process.exit_cause() == "killed by SIGKILL"
    eventually(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
