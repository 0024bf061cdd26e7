"""What a later command may and may not do to an earlier run, and to the user's files in it."""

import shutil
from xml.etree import ElementTree

import pytest

from tests.matrix.harness import HOST, finish, planted, run, small_network, start, write_matrix
from trtmatrix.store.outputs import add_output
from trtmatrix.store.runs import MARKER
from trtmatrix.store.settings import matrix_of


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != MARKER)
    return {file.relative_to(folder): file.read_bytes() for file in files}


@pytest.fixture
def command(tmp_path, cache):
    return lambda *arguments: finish(start(tmp_path, cache, *arguments), tmp_path)


@pytest.fixture
def failing(tmp_path):
    environments = {"old": HOST, "new": planted(tmp_path, "outputs[0] += 1")}
    return lambda **settings: write_matrix(tmp_path, small_network(tmp_path), environments, **settings)


def test_a_part_of_the_matrix_never_takes_the_place_of_the_whole(tmp_path, command, failing):
    failing()
    out = command("run", "--out", "out").folder
    whole = contents(out)
    refused = command("run", "--out", "out", "--resume", "--only", "old")
    assert (refused.code, contents(out)) == (2, whole)
    assert "m/new/fp32/default" in refused.output

    for _ in range(2):
        assert command("run", "--out", "out", "--only", "old").results["only"] == "old"
        assert contents(out / "whole-run") == whole
    assert command("run", "--out", "out", "--resume", "--only", "old").code == 0
    again = command("run", "--out", "out")
    assert (again.code, again.results["only"], (out / "whole-run").exists()) == (1, None, False)


def test_repeating_a_cell_removes_nothing_and_is_marked_everywhere(tmp_path, command, failing):
    hook = ["sh", "-c", "echo $TRTMATRIX_VERDICT >> told"]
    failing(keep={"runs": 1}, budgets={"explain": 20}, on_change=hook)
    reports = tmp_path / "reports"
    assert command("run").code == 1
    first = (reports / "latest").resolve()
    (first / "repro").mkdir(exist_ok=True)
    (first / "repro/notes.txt").write_text("mine")
    copy = shutil.copytree(first, reports / "signed-off")
    whole = contents(first)

    part = command("run", "matrix.yaml", "--only", "m/old/fp32/default")
    assert (part.code, contents(first), contents(copy)) == (0, whole, whole)
    assert "partial" in part.output.splitlines()[-2].lower()
    for name in ("summary.md", "junit.xml", "report.html", "results.json"):
        assert "partial run" in (reports / "latest" / name).read_text().lower()
    (headline,) = (line for line in (reports / "index.html").read_text().splitlines() if "The latest" in line)
    assert ">fail<" in headline and ">pass<" not in headline

    assert command("run").code == 1
    assert [str(path) for path in contents(first)] == ["repro/notes.txt"]
    assert contents(copy) == whole
    assert len(list(reports.glob("2*/results.json"))) == 1
    assert (tmp_path / "told").read_text() == "fail\n"


def test_a_run_without_a_verdict_does_not_leave_the_last_pass_for_ci(tmp_path, cache, command):
    model = small_network(tmp_path)
    out = run(tmp_path, cache, model, {"only": HOST}).folder
    passed = contents(out)

    def restored():
        summary = (out / "summary.md").read_text()
        assert "pass" not in summary.replace(str(tmp_path), "").lower()
        assert ElementTree.parse(out / "junit.xml").getroot().get("errors") == "1"
        assert (command("report", "out").code, contents(out)) == (0, passed)
        return summary

    assert run(tmp_path, cache, model, {"only": HOST}, "--resume", precision="fp32").code == 2
    assert "precision" in restored()
    assert run(tmp_path, cache, model | {"inputs": "absent.npz"}, {"only": HOST}).code == 2
    assert "absent.npz does not exist" in restored()

    for mistyped in ("run --bogus --out out", "run --out=out --only", "rnu --out out", "run a b --out out"):
        assert command(*mistyped.split()).code == 2
        assert "not understood" in restored()
    assert (command("explain", "--out", "out").code, contents(out)) == (2, passed)

    assert command("run", "absent.yaml", "--out", "out").code == 2
    for following in (["explain", "out"], ["export", "out/results.json", "only", "--to", "release"]):
        assert "an earlier run's" in command(*following).output
    restored()

    (tmp_path / "kill.py").write_text("import os\ndef items(): os.kill(os.getppid(), 9)")
    assert run(tmp_path, cache, model | {"inputs": "kill.py:items"}, {"only": HOST}).code == -9
    restored()


def test_a_matrix_in_a_run_folder_outlasts_its_own_run(tmp_path, command):
    model = small_network(tmp_path)
    write_matrix(tmp_path, {key: str(tmp_path / file) for key, file in model.items()}, {"only": HOST})
    assert command("run").code == 0
    first = (latest := tmp_path / "reports/latest").resolve()
    add_output(first, "cured.yaml", lambda path: shutil.copy(tmp_path / "matrix.yaml", path))

    refused = command("run", "reports/latest/cured.yaml", "--out", "reports/latest")
    assert (refused.code, (first / "cured.yaml").exists()) == (2, True)
    assert "another --out" in refused.output
    assert command("run", "reports/latest/cured.yaml").code == 0
    assert f"trtmatrix run {first}/cured.yaml --only" in (latest / "report.html").read_text()
    assert matrix_of(latest) == first / "cured.yaml"
