"""The Python API: run a matrix, or load a stored run."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from trtmatrix.core.log import Progress
from trtmatrix.core.results import Results, Verdict
from trtmatrix.store.runs import load_results

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Run:
    results: Results
    folder: Path

    @property
    def verdict(self) -> Verdict:
        return self.results.verdict

    def frame(self) -> pd.DataFrame:
        """One row for each cell, with the columns of results.csv."""
        from trtmatrix.report.table import frame

        return frame(self.results)


def run(
    matrix: str | PathLike[str] = "matrix.yaml",
    *,
    out: str | PathLike[str] | None = None,
    only: str | None = None,
    resume: bool = False,
    ray: str | None = None,
    progress: Progress = lambda text: None,
) -> Run:
    """As `trtmatrix run`. Raises InputError for bad settings or files; a failing verdict is no error."""
    from trtmatrix.commands.run import run_matrix

    return Run(*run_matrix(Path(matrix), Path(out) if out else None, only, resume, ray, progress))


def load(folder: str | PathLike[str] = "reports/latest") -> Run:
    """`folder` is a run folder, or its results.json."""
    path = Path(folder)
    return Run(load_results(path), (path if path.is_dir() else path.parent).resolve())
