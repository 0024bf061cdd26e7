"""Writes a run's reports into its folder."""

from pathlib import Path

from trtmatrix.core.errors import InputError
from trtmatrix.core.results import Results
from trtmatrix.report.junit import junit, junit_without_results
from trtmatrix.report.markdown import summary, summary_without_results
from trtmatrix.report.page import report_page
from trtmatrix.report.table import csv_text
from trtmatrix.store.files import write_atomically
from trtmatrix.store.outputs import WITHDRAWN
from trtmatrix.store.runs import MARKER

_HEAD_BYTES = 1 << 14
_SIGNATURES = {
    "results.csv": "model,environment,precision,shape,target,",
    "junit.xml": '<testsuites name="trtmatrix"',
    "summary.md": "## trtmatrix: ",
    "report.html": "trtmatrix</title>",
}


def write_reports(results: Results, folder: Path) -> None:
    """Each file appears whole or not at all."""
    write_atomically(folder / "results.csv", csv_text(results))
    write_atomically(folder / "junit.xml", junit(results))
    write_atomically(folder / "summary.md", summary(results))
    write_atomically(folder / "report.html", report_page(results, folder))
    (folder / WITHDRAWN).unlink(missing_ok=True)


def write_no_verdict(reason: str, folder: Path) -> None:
    """In the files that CI publishes whatever the exit code. `write_reports` brings the old ones back."""
    texts = {"summary.md": summary_without_results(reason), "junit.xml": junit_without_results(reason)}
    for name in texts:  # First, since the disk may be full.
        (folder / name).unlink(missing_ok=True)
    (folder / WITHDRAWN).touch()
    for name, text in texts.items():
        write_atomically(folder / name, text)


def refuse_foreign_files(folder: Path) -> None:
    """A results.json may have been copied anywhere, and these names are common ones."""
    if (folder / MARKER).is_file():
        return
    for name, signature in _SIGNATURES.items():
        if (path := folder / name).is_file():
            with path.open("rb") as file:
                if signature.encode() not in file.read(_HEAD_BYTES):
                    raise InputError(
                        f"{path} was not written by trtmatrix, and is left as it is. "
                        "Put the results in a folder of their own."
                    )
