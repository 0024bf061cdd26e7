"""Runs the user's `on_change` command when the verdict has changed."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from trtmatrix.core.redaction import TAIL_BYTES, without_url_paths, without_values
from trtmatrix.core.results import Results, Verdict
from trtmatrix.store.cache import digest
from trtmatrix.store.catalog import Heading, matrix_name, stored_runs
from trtmatrix.store.files import write_atomically

LIMIT_SECONDS: float = 60
_EXCERPT_CHARACTERS = 400


def notify_change(command: Sequence[str], results: Results, folder: Path, reports: Path) -> str | None:
    """Returns a problem to show, if the command did not succeed. It never changes the verdict."""
    if not command or not _heading(results).whole:  # A part that passes is no recovery of the whole.
        return None
    previous = _exchange_verdict(results, folder, reports)
    if results.verdict == (previous or "pass"):
        return None
    variables = {
        "TRTMATRIX_VERDICT": results.verdict,
        "TRTMATRIX_PREVIOUS_VERDICT": previous or "",
        "TRTMATRIX_RUN": str(folder.absolute()),
    }
    try:
        problem = _run(command, folder / "summary.md", variables)
    except OSError as error:
        problem = f"could not start: {error}"
    # Only the program is named: its arguments often hold a webhook's secret.
    return problem and f"warning: the on_change command {command[0]} {problem}"


def _heading(results: Results) -> Heading:
    return Heading.model_validate(results, from_attributes=True)


def _exchange_verdict(results: Results, folder: Path, reports: Path) -> Verdict | None:
    """Notes this verdict and gives the one before. The note outlasts runs that are replaced or elsewhere."""
    runs = [run for run in stored_runs(reports) if run.is_of(results.matrix)]
    earlier = [run.heading for run in runs if run.heading and run.folder.resolve() != folder.resolve()]
    note = reports / f".last-verdict-{digest(matrix_name(results.matrix, reports))}.json"
    with suppress(OSError, ValueError):
        earlier.append(Heading.model_validate_json(note.read_bytes()))
    with suppress(OSError):
        reports.mkdir(parents=True, exist_ok=True)
        write_atomically(note, _heading(results).model_dump_json())
    previous = max((run for run in earlier if run.whole), key=lambda run: run.started, default=None)
    return previous.verdict if previous else None


def _run(command: Sequence[str], summary: Path, variables: dict[str, str]) -> str | None:
    # Files, not pipes: a child that the command leaves in the background cannot hold the run up.
    with summary.open("rb") as text, tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            stdin=text,
            stdout=output,
            stderr=output,
            env=os.environ | variables,
            start_new_session=True,
        )
        try:
            code = process.wait(LIMIT_SECONDS)
        except subprocess.TimeoutExpired:
            return f"was stopped after {LIMIT_SECONDS:g} s."
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        output.seek(max(0, output.seek(0, os.SEEK_END) - TAIL_BYTES))
        return f"exited with {code}. {_excerpt(output.read(), command)}".strip() if code else None


def _excerpt(output: bytes, command: Sequence[str]) -> str:
    """Programs repeat their arguments when they fail."""
    arguments = {str(position): word for position, word in enumerate(command[1:], 1)}
    text = without_values(output.decode(errors="replace"), arguments)
    return without_url_paths(text)[-_EXCERPT_CHARACTERS:]
