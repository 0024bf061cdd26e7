from itertools import pairwise
from pathlib import Path
from typing import Annotated

import typer

from trtmatrix.cli.options import Verbose


def command(
    file: Annotated[Path, typer.Argument(help="The matrix to run.")] = Path("matrix.yaml"),
    out: Annotated[
        Path | None, typer.Option(help="The run folder. Default: a new one under reports/.")
    ] = None,
    only: Annotated[
        str | None,
        typer.Option(
            metavar="PATTERN", help="Only cells whose model/environment/precision/shape has these parts."
        ),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Complete the latest run, or the one in --out.")
    ] = False,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster.")] = None,
    verbose: Verbose = False,
) -> None:
    """Run the matrix and write its report."""
    from rich.console import Console

    from trtmatrix import api
    from trtmatrix.cli.progress import showing_progress
    from trtmatrix.core.results import EXIT_CODES
    from trtmatrix.report.terminal import print_summary

    with showing_progress(verbose) as progress:
        run = api.run(file, out=out, only=only, resume=resume, ray=ray, progress=progress)
    print_summary(run.results, Console())
    typer.echo(f"Report: {run.folder / 'report.html'}")
    raise typer.Exit(EXIT_CODES[run.results.verdict])


def refused(arguments: list[str]) -> None:
    """For a command line that could not be parsed, and may yet name an earlier run's folder."""
    from trtmatrix.commands.reuse import withdraw_verdict

    words = [part for argument in arguments for part in argument.split("=", argument.startswith("--"))]
    if out := dict(pairwise(words)).get("--out"):
        withdraw_verdict(Path(out), "--resume" in words, None, "The command line was not understood.")
