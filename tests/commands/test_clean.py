import pytest
import typer
from typer.testing import CliRunner

from tests.checks.nights import night, store
from tests.store.processes import holder
from tests.store.test_cache import HALF_MADE, fill
from trtmatrix.cli.clean import command
from trtmatrix.core.errors import InputError, UnavailableError
from trtmatrix.launch import derived
from trtmatrix.store.locks import cache_in_use
from trtmatrix.store.runs import open_run


@pytest.fixture(autouse=True)
def images(tmp_path, cache, monkeypatch):
    """Stands in for the developer's own derived images, which a test must not remove."""
    tags = ["trtmatrix-derived:1"]
    monkeypatch.setattr(derived, "remove_derived_images", lambda: [tags.pop() for _ in list(tags)])
    monkeypatch.setenv("TRTMATRIX_CACHE", str(cache.root))
    monkeypatch.chdir(tmp_path)
    return tags


def clean(*arguments):
    app = typer.Typer()
    app.command()(command)
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0
    return result.output


def test_only_what_the_product_made_goes(tmp_path, cache, images):
    for name in (
        "thesis.tex",
        "engines/mine.plan",
        "scratch/notes",
        f"dvc/{'a' * 32}/x",
        f"dvc/{'a' * 32}.lock",
    ):
        (cache.root / name).parent.mkdir(parents=True, exist_ok=True)
        (cache.root / name).write_text("mine")
    store(tmp_path / "reports", night(0))
    theirs = set(tmp_path.rglob("*"))
    with cache_in_use(cache), holder(HALF_MADE, cache.root):
        cache.entry("venvs", 1, lambda folder: (folder / "lib").symlink_to(cache.root / "dvc"))
        cache.scratch(tmp_path).mkdir()
    everything = set(tmp_path.rglob("*"))

    assert f"Would remove 1 entry in {cache.root}/venvs" in clean("--dry-run", "--runs")
    assert set(tmp_path.rglob("*")) == everything and images

    assert "Removed the image trtmatrix-derived:1" in clean()
    assert set(tmp_path.rglob("*")) == theirs


def test_runs_go_when_asked(tmp_path, cache, images):
    reports = tmp_path / "reports"
    entry = cache.entry("engines", 1, fill)
    old, running, new = (store(reports, night(number)) for number in range(3))
    sample = store(reports, night(-1), name="sample")
    (reports / "latest").symlink_to(new.name)
    with open_run(running, reports, True):
        assert "it is running" in clean("--runs", "--keep", "1", "--no-cache")
    assert [path.exists() for path in (old, running, new, entry)] == [False, True, True, True] and images
    assert old.name not in (reports / "index.html").read_text()
    clean("--runs")
    assert set(reports.iterdir()) == {sample, reports / "index.html"}


def test_a_cache_in_use_is_left_alone(cache, images):
    entry = cache.entry("engines", 1, fill)
    with cache_in_use(cache), pytest.raises(UnavailableError, match="A run is using"):
        clean()
    assert entry.exists() and images


def test_a_host_without_a_cache_or_docker_is_clean(tmp_path, monkeypatch):
    def no_docker():
        raise UnavailableError("Docker is not installed.")

    monkeypatch.setattr(derived, "remove_derived_images", no_docker)
    assert "Nothing is cached" in clean("--runs")
    assert list(tmp_path.iterdir()) == []


def test_keep_alone_is_not_taken_for_a_plain_clean(images):
    with pytest.raises(InputError, match="Add --runs"):
        clean("--keep", "3")
    assert images
