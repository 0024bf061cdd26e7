"""Run folders: making, reusing and removing one, and its results.json."""

import json
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from urllib.parse import quote

from pydantic import ValidationError

from trtmatrix.core.cells import CellId
from trtmatrix.core.errors import DiskFullError, InputError
from trtmatrix.core.results import LAYERS, Layer, Results
from trtmatrix.store.cache import digest
from trtmatrix.store.files import partial_path, write_atomically, writing_to
from trtmatrix.store.flock import BusyError, locked, refuse
from trtmatrix.store.outputs import RESULTS, WITHDRAWN, remove_outputs, start_list

MARKER = ".trtmatrix-run"
"""Says that the folder is a run, and is locked while one uses it. Holds its name, if we chose that."""
LATEST = "latest"
WORKER_LOG, LAYERS_FILE = "worker.log", "layers.json"
"""In a cell's folder."""
_LONGEST_PART = 40
_DATED = r"\d{4}(-\d\d){2}_\d\d(-\d\d){2}(_\d+)?"
_FORMAT: int = Results.model_fields["format"].default


@contextmanager
def open_run(
    out: Path | None, reports: Path, resume: bool, before_reuse: Callable[[Path], None] = lambda folder: None
) -> Iterator[Path]:
    """The run folder, marked and locked. Without `resume`, an earlier run's outputs are gone from it."""
    with ExitStack() as stack:
        try:
            with writing_to(out or reports):
                folder = (_claim(out) if out else _latest(reports) if resume else _new(reports)).resolve()
                stack.enter_context(locked(folder / MARKER, on_wait=refuse))
                before_reuse(folder)
                if not resume:
                    remove_outputs(folder)
                    if out is None:
                        _link_latest(folder)
                start_list(folder)
        except BusyError:
            raise InputError(
                f"Another run is using {folder}. Wait for it, or choose another --out."
            ) from None
        except DiskFullError:
            raise
        except OSError as error:
            raise InputError(f"Cannot write a run to {out or reports}: {error.strerror}.") from error
        yield folder


def mark(folder: Path, *, our_name: bool) -> None:
    (folder / MARKER).write_text(folder.name if our_name else "/")


def has_our_name(folder: Path, pattern: str = _DATED) -> bool:
    """False for a copy, a renamed run and a folder that the user chose. Release 0.1 left markers empty."""
    with suppress(OSError):
        given = (folder / MARKER).read_text(errors="replace") or folder.name
        return given == folder.name and bool(re.fullmatch(pattern, given)) and not folder.is_symlink()
    return False


def remove_run(folder: Path) -> None:
    """Files that the user added stay, and so does their folder. Raises BusyError for a run in progress."""
    with locked(folder / MARKER, on_wait=refuse):
        remove_outputs(folder)
        (folder / MARKER).unlink()
    with suppress(OSError):
        folder.rmdir()
    latest = folder.with_name(LATEST)
    if latest.is_symlink() and latest.resolve() == folder.resolve():
        latest.unlink()


def folder_of(run: Path) -> Path:
    """Where the reports of a run folder, or of a file of results, may be written."""
    if run.is_dir():
        return run
    if (beside := run.with_name(RESULTS)).exists() and not beside.samefile(run):
        raise InputError(f"{run} lies in the folder of another run, {beside}. Give it a folder of its own.")
    return run.parent


def save_results(results: Results, folder: Path) -> None:
    write_atomically(folder / RESULTS, results.model_dump_json(indent=1) + "\n")


def load_results(path: Path) -> Results:
    """`path` is a run folder or its results.json."""
    file = path / RESULTS if path.is_dir() else path
    try:
        stored = json.loads(file.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Name a run folder.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is damaged, or is not a run's results: {error}.") from error
    version = stored.get("format") if isinstance(stored, dict) else None
    if isinstance(version, int) and version > _FORMAT:
        raise InputError(f"{file} has format {version}, and this trtmatrix reads {_FORMAT}. Upgrade it.")
    try:
        return Results.model_validate(stored)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "top level"
        raise InputError(f"{file} is damaged, or is not a run's results: {where}: {first['msg']}.") from error


def load_standing_results(path: Path) -> Results:
    """For a command that follows `run` in a script, and must not take an earlier run for that one."""
    results, folder = load_results(path), path if path.is_dir() else path.parent
    if (folder / WITHDRAWN).exists():
        raise InputError(
            f"The last run in {folder} ended without results, and these are an earlier run's. "
            f"Run it again, or go back to them with `trtmatrix report {shlex.quote(str(folder))}`."
        )
    return results


def load_layers(run_folder: Path, cell_folder: str | None) -> list[Layer]:
    """Empty where they are missing or damaged: the verdict does not depend on them."""
    with suppress(OSError, ValueError):
        if cell_folder:
            return LAYERS.validate_json((run_folder / cell_folder / LAYERS_FILE).read_bytes())
    return []


def folder_name(cell: CellId) -> str:
    """Readable, unique whatever the names hold, and safe on any file system."""
    parts = (quote(part, safe="").replace("%", "_")[:_LONGEST_PART] for part in cell)
    return f"{'_'.join(parts).lstrip('.-')}_{digest(cell)[:6]}"


def _claim(out: Path) -> Path:
    if out.exists() and not out.is_dir():
        raise InputError(f"--out {out} is a file. Name a new or empty folder.")
    out.mkdir(parents=True, exist_ok=True)
    if (out / MARKER).is_file():
        return out
    if any(out.iterdir()):
        raise InputError(f"--out {out} holds files and is not a trtmatrix run. Name a new or empty folder.")
    mark(out, our_name=False)
    return out


def _latest(reports: Path) -> Path:
    if not (reports / LATEST / MARKER).is_file():
        raise InputError(f"There is no run to resume at {reports / LATEST}. Name its folder with --out.")
    return reports / LATEST


def _new(reports: Path) -> Path:
    reports.mkdir(parents=True, exist_ok=True)
    now = datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
    folder = reports / now
    for attempt in count(2):
        with suppress(FileExistsError):
            folder.mkdir()
            break
        folder = reports / f"{now}_{attempt}"
    mark(folder, our_name=True)
    return folder


def _link_latest(folder: Path) -> None:
    latest = folder.with_name(LATEST)
    if latest.exists() and not latest.is_symlink():
        return  # The user's own file or folder, or a run that was given this name.
    link = partial_path(latest)
    with suppress(OSError):  # FAT and some shares have no links.
        link.symlink_to(folder.name)
        link.replace(latest)
