import os
import subprocess
import sys
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from tests.config.samples import matrix
from trtmatrix.cli import app
from trtmatrix.cli.progress import showing_progress


@pytest.fixture
def plan(tmp_path):
    (tmp_path / "m.onnx").touch()
    text = matrix(environment="backend: onnxruntime").replace("  e:", "  模型:")
    (tmp_path / "matrix.yaml").write_text(text, encoding="utf-8")

    def plan(*arguments, env=None, **streams):
        command = [sys.executable, "-m", "trtmatrix", "plan", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | (env or {}), **streams)

    return plan


@pytest.mark.parametrize(("arguments", "code"), [([], 0), (["--no-such-option"], 2)])
def test_a_reader_that_leaves_early_does_not_change_the_exit_code(plan, arguments, code):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        assert plan(*arguments, stdout=pipe, stderr=pipe).returncode == code


def test_a_character_that_the_locale_lacks_is_spelled_out(plan):
    done = plan(env={"PYTHONIOENCODING": "latin-1"}, capture_output=True)
    assert done.returncode == 0
    assert rb"\u6a21\u578b" in done.stdout


def test_a_log_keeps_warnings_that_differ_only_in_their_numbers(capsys):
    with showing_progress(verbose=False) as progress:
        progress("warning: 24.08 needs driver 560")
        progress("warning: 25.08 needs driver 580")
    assert capsys.readouterr().err.count("warning: ") == 2


def test_version():
    assert CliRunner().invoke(app, ["--version"]).output == f"trtmatrix {version('trtmatrix')}\n"
