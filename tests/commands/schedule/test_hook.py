import psutil
import pytest

from tests.checks.nights import night, store
from trtmatrix.commands.schedule import hook
from trtmatrix.commands.schedule.hook import notify_change

RECORD = '(cat; echo "$TRTMATRIX_PREVIOUS_VERDICT>$TRTMATRIX_VERDICT $0") > "$TRTMATRIX_RUN/told"'


def finish(reports, number, verdict, command=("sh", "-c", RECORD, "$(id); *"), **fields):
    """What the command was told, and the problem."""
    results = night(number).model_copy(update={"verdict": verdict, **fields})
    folder = store(reports, results)
    problem = notify_change(command, results, folder, reports)
    return (folder / "told").read_text(encoding="utf-8") if (folder / "told").exists() else None, problem


def test_only_a_changed_verdict_is_told(tmp_path):
    verdicts = ["pass", "pass", "fail", "fail", "undecided", "pass"]
    told = [finish(tmp_path, number, verdict) for number, verdict in enumerate(verdicts)]
    assert [bool(text) for text, _ in told] == [False, False, True, False, True, True]
    assert told[2] == ("# fail ✓\npass>fail $(id); *\n", None)


def test_a_first_run_is_told_unless_it_passes(tmp_path):
    store(tmp_path, night(0).model_copy(update={"verdict": "fail"}), name="sample")
    assert "\n>fail" in finish(tmp_path, 1, "fail")[0]


def test_runs_outside_the_reports_folder_count(tmp_path):
    told = []
    for number, verdict in enumerate(["fail", "fail", "pass"]):
        results = night(number).model_copy(update={"verdict": verdict})
        folder = store(tmp_path / "out", results)
        notify_change(["sh", "-c", RECORD], results, folder, tmp_path / "reports")
        told.append((folder / "told").exists())
    assert told == [True, False, True]


def test_interrupted_and_partial_runs_and_other_matrices_do_not_count(tmp_path):
    finish(tmp_path, 0, "fail")
    assert finish(tmp_path, 1, "undecided", complete=False) == (None, None)
    finish(tmp_path, 2, "pass", matrix="other.yaml")
    assert finish(tmp_path, 3, "pass", only="old") == (None, None)
    assert finish(tmp_path, 4, "fail", matrix="./matrix.yaml") == (None, None)


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        (["no-such-program", "secret"], "could not start"),
        (["sh", "-c", "echo refused >&2; exit 7", "secret"], "exited with 7. refused"),
        (["sh", "-c", 'echo "bad header $0"; exit 7', "Bearer secret"], "bad header $3"),
        (["sh", "-c", "echo no https://host/hooks/secret; exit 7"], "no https://host/..."),
    ],
)
def test_a_problem_is_returned_without_the_arguments(tmp_path, command, problem):
    _, shown = finish(tmp_path, 0, "fail", command)
    assert problem in shown and "secret" not in shown
    assert shown.startswith("warning: ")  # Any other line is erased from a terminal.


@pytest.mark.slow
def test_a_hung_command_is_stopped_with_its_children(tmp_path, monkeypatch):
    monkeypatch.setattr(hook, "LIMIT_SECONDS", 2)
    child, problem = finish(
        tmp_path, 0, "fail", ["sh", "-c", 'sleep 600 & echo $! > "$TRTMATRIX_RUN/told"; wait']
    )
    assert "was stopped" in problem
    try:
        psutil.Process(int(child)).wait(5)
    except psutil.TimeoutExpired:  # In a container, nobody may reap it.
        assert psutil.Process(int(child)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        pass
