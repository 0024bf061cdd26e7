import json
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.checks.nights import night, store
from tests.report.samples import change
from tests.store.processes import holder
from trtmatrix.checks.history.series import read_history
from trtmatrix.cli import explain, report
from trtmatrix.config.settings import Settings
from trtmatrix.core.errors import InputError
from trtmatrix.store.catalog import stored_runs
from trtmatrix.store.outputs import LIST, add_output
from trtmatrix.store.runs import MARKER, load_results, open_run, save_results
from trtmatrix.store.settings import save_settings

FROZEN = Path(__file__).with_name("format-1.json")
SAMPLE = Path(__file__).parents[2] / "reports" / "sample" / "results.json"


def names(folder):
    return {path.name for path in folder.iterdir()}


def test_runs_in_the_same_second_get_their_own_folders(tmp_path):
    with ExitStack() as stack:
        folders = [stack.enter_context(open_run(None, tmp_path, False)) for _ in range(5)]
    assert len(set(folders)) == 5
    with open_run(None, tmp_path, True) as resumed:
        assert resumed == (tmp_path / "latest").resolve() == folders[-1]


def test_there_may_be_nothing_to_resume(tmp_path):
    with pytest.raises(InputError, match="no run to resume"), open_run(None, tmp_path / "reports", True):
        pass
    assert names(tmp_path) == set()


def test_a_users_own_latest_stays(tmp_path):
    (tmp_path / "latest").write_text("mine")
    with open_run(None, tmp_path, False):
        assert (tmp_path / "latest").read_text() == "mine"


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("out", [".", "results.json", "results.json/below"])
def test_what_is_not_ours_is_refused_untouched(tmp_path, out, resume):
    (tmp_path / "results.json").write_text("mine")
    with pytest.raises(InputError), open_run(tmp_path / out, tmp_path / "reports", resume):
        pass
    assert names(tmp_path) == {"results.json"}
    assert (tmp_path / "results.json").read_text() == "mine"


def test_a_rerun_drops_old_outputs_and_keeps_the_users_files(tmp_path):
    out = store(tmp_path, night(0))
    add_output(out, "cells/a/worker.log", Path.touch)
    (out / "notes.txt").write_text("mine")
    before = names(out)
    with open_run(out, tmp_path / "reports", True):
        assert names(out) == before
    with open_run(out, tmp_path / "reports", False):
        assert names(out) == {MARKER, LIST, "notes.txt"}


def test_a_copy_of_other_results_does_not_replace_a_runs_own(tmp_path):
    out = store(tmp_path, night(1))
    (out / "last-week.json").write_text(night(0).model_dump_json())
    for command in (explain.command, report.command):
        with pytest.raises(InputError, match="folder of another run"):
            command(out / "last-week.json")


def test_a_run_is_not_resumed_with_another_matrix_unless_its_own_has_moved(tmp_path, cache):
    settings = Settings(models={"m": {"path": "m.onnx"}}, environments={"e": {}})
    own, other = tmp_path / "own.yaml", tmp_path / "other.yaml"
    own.touch()
    other.touch()
    save_settings(settings, own, tmp_path)
    save_settings(settings, own, tmp_path)
    with pytest.raises(InputError, match=r"is of .*own\.yaml"):
        save_settings(settings, other, tmp_path)
    own.unlink()
    save_settings(settings, other, tmp_path)


def test_explain_does_not_make_a_folder_ours(tmp_path):
    save_results(night(0), tmp_path)
    with pytest.raises(InputError, match="which matrix"):
        explain.command(tmp_path)
    assert names(tmp_path) == {"results.json"}


def test_a_folder_in_use_is_refused_until_its_run_dies(tmp_path):
    out = store(tmp_path, night(0))
    with (
        holder("with open_run(Path(argument), Path(), True): hold()", out),
        pytest.raises(InputError, match="Another run"),
        open_run(out, tmp_path, False),
    ):
        pass
    with open_run(out, tmp_path, True):
        assert load_results(out) == night(0)


def test_a_failure_inside_a_run_is_not_blamed_on_its_folder(tmp_path):
    with pytest.raises(PermissionError), open_run(None, tmp_path, False):
        raise PermissionError


def test_results_are_strict_json_and_open_again(tmp_path):
    results = night(0)
    output = results.cells[0].accuracy.outputs[0]
    change(output, name="模型", rel_l2=float("nan"), max_abs=float("inf"))
    save_results(results, tmp_path)
    json.loads((tmp_path / "results.json").read_bytes(), parse_constant=pytest.fail)
    change(output, rel_l2=None, max_abs=None)
    assert load_results(tmp_path) == load_results(tmp_path / "results.json") == results


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (None, "Cannot read"),
        (b"", "damaged"),
        (b'{"format": 1, "verd', "damaged"),
        (b"\x80\x81", "damaged"),
        (b"[]", "damaged"),
        pytest.param(b"[" * 100_000, "damaged", id="deep"),
        (b'{"format": 1}', "verdict"),
        (b'{"format": 2}', "format 2"),
    ],
)
def test_unreadable_results_are_an_input_error(tmp_path, text, problem):
    if text is not None:
        (tmp_path / "results.json").write_bytes(text)
    with pytest.raises(InputError, match=problem):
        load_results(tmp_path)


def is_within(stored, loaded):
    if isinstance(stored, dict):
        return all(key in loaded and is_within(value, loaded[key]) for key, value in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(loaded) and all(map(is_within, stored, loaded, strict=True))
    return stored == loaded


@pytest.mark.parametrize("file", [FROZEN, *filter(Path.exists, [SAMPLE])], ids=lambda file: file.name)
def test_a_stored_run_keeps_opening_whole(file, tmp_path):
    """Never regenerate format-1.json: it stands for the runs on users' disks. Its figures are made up."""
    assert is_within(json.loads(file.read_bytes()), load_results(file).model_dump(mode="json"))
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "results.json").write_bytes(file.read_bytes())
    history, damaged = read_history(stored_runs(tmp_path))
    assert history and not damaged
