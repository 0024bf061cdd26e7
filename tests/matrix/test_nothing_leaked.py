"""The user's data and variables stay with the user, and errors say what went wrong."""

import os

import pytest

from tests.disks import small_disk
from tests.matrix.harness import HOST, planted, run, small_network, upgrade

SECRETS = {
    "HF_TOKEN": "hf_hunter2",
    "ANYTHING": "plain hunter2",
    "NVIDIA_API_KEY": "nvapi-hunter2",
    "TF_VAR_database": "hunter2-db",
}


def readable_by_others(folder):
    for path in folder.iterdir():
        if path.is_dir() and path.stat().st_mode & 0o011:
            yield from readable_by_others(path)
        elif path.is_file() and path.stat().st_size and path.stat().st_mode & 0o044:
            yield path


def everything_in(outcome):
    files = (file for file in outcome.folder.rglob("*") if file.is_file())
    return "".join([outcome.output, *(file.read_text(errors="replace") for file in files)])


@pytest.fixture
def secrets(monkeypatch):
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)


def test_a_runtime_that_logs_its_environment_has_no_secret_to_log(tmp_path, cache, secrets, monkeypatch):
    monkeypatch.setenv("CUDA_MODULE_LOADING", "EAGER")
    cache.root.mkdir(mode=0o755)
    seen = tmp_path / "seen"
    body = f"print(os.environ, file=open({str(seen)!r}, 'w')); print(os.environ); raise OSError(os.environ)"
    outcome = upgrade(tmp_path, cache, small_network(tmp_path), body)
    assert "'CUDA_MODULE_LOADING': 'EAGER'" in outcome.cell("new")["log_excerpt"]
    assert "hunter2" not in seen.read_text() + everything_in(outcome)
    assert not list(readable_by_others(cache.root))


def test_a_generator_has_the_shells_secrets_and_its_error_does_not(tmp_path, cache, secrets):
    model = small_network(tmp_path)
    run(tmp_path, cache, model, {"only": HOST})
    (tmp_path / "data.py").write_text("import os\ndef items(): raise OSError(dict(os.environ))")
    outcome = run(tmp_path, cache, model | {"inputs": "data.py:items"}, {"only": HOST})
    assert (outcome.code, "'HF_TOKEN': '$HF_TOKEN'" in outcome.output) == (2, True)
    assert "hunter2" not in everything_in(outcome)


def test_errors_keep_their_reason_however_long_and_whatever_their_bytes(tmp_path, cache):
    bodies = {
        "escaped": r"raise RuntimeError(os.fsdecode(b'no such file \xff.so'))",
        "undecodable": r"os.write(2, b'\xff\n'); b'no such kernel \xfe'.decode()",
        "long": "raise RuntimeError('in a frame; ' * 100 + 'the cause' + ' and more' * 100)",
        "endless": "raise RuntimeError('in a frame; ' * 10000 + 'the last word')",
    }
    environments = {"old": HOST} | {name: planted(tmp_path, body, name) for name, body in bodies.items()}
    outcome = run(tmp_path, cache, small_network(tmp_path), environments)
    assert outcome.code == 1 and len(outcome.output) < 20_000
    for reason in ("no such file", "no such kernel", "the cause", "the last word"):
        assert reason in outcome.output
    assert "the last word" in (outcome.folder / "summary.md").read_text()


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
@pytest.mark.parametrize(
    ("disk", "size", "inputs"),
    [("cache", "16k", "inputs.npz"), ("cache", "96k", "data.py:items"), ("out", "16k", "inputs.npz")],
)
def test_a_full_disk_is_named(tmp_path, cache, disk, size, inputs):
    (full := cache.root if disk == "cache" else tmp_path / disk).mkdir()
    (tmp_path / "data.py").write_text("import numpy\ndef items(): return numpy.ones((999, 64), 'f')")
    with small_disk(full, size):
        outcome = run(tmp_path, cache, small_network(tmp_path) | {"inputs": inputs}, {"only": HOST})
    assert outcome.code == 3
    assert f"The disk is full: cannot write {full}" in outcome.output
