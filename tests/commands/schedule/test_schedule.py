import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from trtmatrix.cli.schedule import command
from trtmatrix.commands.schedule.cron import LOG, cron_line
from trtmatrix.commands.schedule.scheduled import ScheduledRun, When
from trtmatrix.commands.schedule.systemd import write_units
from trtmatrix.core.errors import InputError

MODEL = Path(__file__).parents[2] / "cases" / "avgpool-ceil-mode" / "model.onnx"
NIGHTLY = When.parse("02:30", None)
AWKWARD = ["plain", "my models 100%h", "$HOME ${USER} `id`; \"a\" 'b' é", "a\\%b\\\\c\\", "ends in a space "]
ECHO = f"""#!{sys.executable}
import json, os, sys
print(json.dumps([os.getcwd(), os.environ["TRTMATRIX_CACHE"], sys.argv]))
"""
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")


@pytest.fixture
def project(tmp_path, monkeypatch):
    settings = {
        "models": {"pool": {"path": str(MODEL)}},
        "environments": {"cpu": {"backend": "onnxruntime", "python": sys.executable}},
        "precisions": ["fp32"],
    }
    (tmp_path / "matrix.yaml").write_text(json.dumps(settings))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("TRTMATRIX_CACHE", "cache")
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    return tmp_path


@pytest.fixture(params=AWKWARD)
def scheduled(request, tmp_path):
    """Its interpreter prints what it was given."""
    folder = tmp_path / request.param
    folder.mkdir()
    (folder / "python").write_text(ECHO)
    (folder / "python").chmod(0o755)
    return ScheduledRun(
        folder / "matrix.yaml", folder, str(folder / "python"), {"TRTMATRIX_CACHE": str(folder)}
    )


def schedule(*arguments):
    app = typer.Typer()
    app.command()(command)
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0
    return result


def verify(units, **variables):
    environment = os.environ | {"XDG_RUNTIME_DIR": str(units[0].parent)} | variables
    arguments = ["systemd-analyze", "--user", "--man=no", "verify", *units]
    return subprocess.run(arguments, env=environment, capture_output=True, text=True, check=True)


def run_as_cron(line):
    """Cron cuts the command at a bare %, unescapes the others, and starts sh with next to no environment."""
    text = re.split(r"(?<!\\)%", line.split(" ", 5)[5])[0].replace("\\%", "%")
    return subprocess.run(["/bin/sh", "-c", text], env={}, cwd="/", stdin=subprocess.DEVNULL).returncode


@needs_systemd
def test_systemd_accepts_the_units_and_reads_what_was_meant(scheduled, tmp_path):
    units = write_units(scheduled, When.parse("7:05", "sun, Monday"), tmp_path / "units")
    assert "trtmatrix" not in verify(units).stderr
    parsed = verify(units, SYSTEMD_LOG_LEVEL="debug").stdout
    assert re.search(r"WorkingDirectory: (.*?)/?\n", parsed)[1] == str(scheduled.folder)
    assert f"Environment: TRTMATRIX_CACHE={scheduled.folder}\n" in parsed
    # The dump is quoted for a shell, and comes before systemd turns $$ into $.
    line = re.search(r"Command Line: (.*)", parsed)[1]
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {line}"], text=True).splitlines()
    assert words[-len(scheduled.command) :] == [word.replace("$", "$$") for word in scheduled.command]
    assert "OnCalendar=Mon,Sun *-*-* 07:05:00" in units[1].read_text()


def test_the_cron_line_passes_every_name_through(scheduled):
    line = cron_line(scheduled, When.parse("23:00", "sat,sun"))
    assert line.startswith("0 23 * * 6,0 ")
    assert run_as_cron(line) == 0
    assert json.loads((scheduled.folder / LOG).read_text()) == [
        str(scheduled.folder),
        str(scheduled.folder),
        scheduled.command,
    ]


@pytest.mark.slow
def test_a_cron_line_runs_the_matrix_unattended(project):
    (project / "numpy.py").write_text("raise SystemExit('the project shadows a library')")
    code = run_as_cron(schedule("--cron").stdout.strip())
    log = (project / LOG).read_text()
    assert code == 0, log
    assert "\x1b" not in log
    assert (project / "reports" / "latest" / "report.html").exists()
    assert (project / "reports" / "index.html").exists()
    assert not (project / "config").exists()


def test_units_carry_this_shells_settings_and_no_secret(project, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", "ssh://me@box.invalid")
    monkeypatch.setenv("https_proxy", "http://me:hunter2@proxy.invalid")
    for name in ("HF_TOKEN", "UV_INDEX_URL", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "hunter2")
    result = schedule()
    [service] = (project / "config" / "systemd" / "user").glob("*.service")
    text = service.read_text()
    for expected in (f"run {project}/matrix.yaml", f"CACHE={project}/cache", "PATH=/usr/bin", "ssh://me@box"):
        assert expected in text
    assert "hunter2" not in text + result.output + schedule("--cron").output
    assert "HF_TOKEN" in result.stderr and "https_proxy" in result.stderr
    assert "enable-linger" in result.stdout and service.with_suffix(".timer").name in result.stdout


def test_our_units_are_rewritten_and_others_never(project):
    assert "systemctl --user link" in schedule("--dir", "units").stdout
    schedule("--dir", "units", "--at", "04:00")
    service, timer = sorted((project / "units").iterdir())
    assert "04:00" in timer.read_text()
    service.unlink()
    timer.write_text("mine")
    with pytest.raises(InputError, match="not written by trtmatrix"):
        schedule("--dir", "units")
    assert timer.read_text() == "mine" and not service.exists()


def test_matrices_of_the_same_name_get_their_own_units(project):
    assert ScheduledRun.here(Path("a/x/matrix.yaml")).name != ScheduledRun.here(Path("b/x/matrix.yaml")).name
    assert ScheduledRun.here(Path("matrix.yaml")).name == ScheduledRun.here(project / "matrix.yaml").name


@pytest.mark.parametrize(
    "arguments",
    [
        *(["missing.yaml"], ["--at", "24:00"], ["--at", "noon"]),
        *(["--days", "mon-fri"], ["--days", ""], ["--days", "monthly"]),
    ],
)
def test_a_mistake_writes_nothing(project, arguments):
    with pytest.raises(InputError):
        schedule(*arguments)
    assert not (project / "config").exists()


def test_what_a_scheduler_would_mangle_is_refused(project):
    with pytest.raises(InputError, match="cannot be scheduled"):
        ScheduledRun.here(Path("a\nExecStart=b.yaml"))
    with pytest.raises(InputError, match="shorter PATH"):
        cron_line(
            replace(ScheduledRun.here(Path("matrix.yaml")), environment={"PATH": "/bin:" * 200}), NIGHTLY
        )
