"""trtmatrix report"""

from pathlib import Path
from typing import Annotated

import typer


def command(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder, or its results.json.")],
) -> None:
    """Render a run's report, CSV, JUnit and Markdown files again."""
    from rich.console import Console

    from trtmatrix.core.errors import DiskFullError, InputError
    from trtmatrix.report.render import refuse_foreign_files, write_reports
    from trtmatrix.report.terminal import print_summary
    from trtmatrix.store.runs import folder_of, load_results

    results = load_results(run)
    folder = folder_of(run)
    try:
        refuse_foreign_files(folder)
        write_reports(results, folder)
    except DiskFullError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write the reports into {folder}: {error.strerror}.") from error
    typer.echo(f"Report: {folder / 'report.html'}\n")
    print_summary(results, Console())
