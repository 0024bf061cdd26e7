import json

import pytest

from trtmatrix.store.outputs import LIST, add_output, remove_outputs


def bundle(text):
    def write(folder):
        (folder / "harness").mkdir(parents=True)
        for name in ("repro.py", "harness/backend.py"):
            (folder / name).write_text(text)

    return write


def files(folder):
    found = (file for file in folder.rglob("*") if file.is_file() and file.name != LIST)
    return {str(file.relative_to(folder)): file.read_text() for file in found}


def test_what_the_user_added_or_changed_is_neither_replaced_nor_removed(tmp_path):
    add_output(tmp_path, "repro/a", bundle("first"))
    (tmp_path / "repro/a/notes.txt").write_text("added")
    assert add_output(tmp_path, "repro/a", bundle("second")) == "repro/a"
    (tmp_path / "repro/a/repro.py").write_text("changed")
    for text in ("third", "fourth"):
        assert add_output(tmp_path, "repro/a", bundle(text)) == "repro/a-2"
    assert files(tmp_path / "repro/a-2") == {"repro.py": "fourth", "harness/backend.py": "fourth"}
    assert (tmp_path / "repro").stat().st_mode & 0o077 == 0
    remove_outputs(tmp_path)
    assert files(tmp_path) == {"repro/a/notes.txt": "added", "repro/a/repro.py": "changed"}
    assert len(list(tmp_path.rglob("*"))) == 4


def test_an_output_may_be_one_file(tmp_path):
    places = [add_output(tmp_path, "a.yaml", lambda file: file.write_text("ours")) for _ in range(2)]
    (tmp_path / "a.yaml").write_text("changed")
    places.append(add_output(tmp_path, "a.yaml", lambda file: file.write_text("ours")))
    assert places == ["a.yaml", "a.yaml", "a-2.yaml"]
    remove_outputs(tmp_path)
    assert files(tmp_path) == {"a.yaml": "changed"}


def test_a_failed_write_leaves_the_last_output(tmp_path):
    add_output(tmp_path, "repro/a", bundle("first"))
    with pytest.raises(ZeroDivisionError):
        add_output(tmp_path, "repro/a", lambda folder: (bundle("half")(folder), 1 / 0))
    assert set(files(tmp_path).values()) == {"first"}


def test_no_link_and_no_damaged_list_leads_a_removal_out_of_the_folder(tmp_path):
    run, moved = tmp_path / "run", tmp_path / "moved"
    add_output(run, "repro/a", bundle("ours"))
    (run / "repro").rename(moved)
    (run / "repro").symlink_to(moved)
    content = json.loads((run / LIST).read_text().splitlines()[-1])["repro/a/repro.py"]
    outside = dict.fromkeys(["../moved/a/repro.py", str(moved / "a/repro.py")], content)
    with (run / LIST).open("a") as file:
        file.write(f'\n{json.dumps(outside)}\n[1]\n{{"cut sho')
    remove_outputs(run)
    assert len(files(moved)) == 2
