"""trtmatrix explain"""

from pathlib import Path
from typing import Annotated

import typer

from trtmatrix.cli.options import Verbose


def command(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder, or its results.json.")],
    budget: Annotated[str, typer.Option(metavar="TIME", help="How long it may take, such as 90s.")] = "2h",
    verbose: Verbose = False,
) -> None:
    """Find the nodes behind a run's failures, and settings that cure them."""
    from pydantic import ValidationError

    from trtmatrix.cli.progress import showing_progress
    from trtmatrix.commands.explain import explain_run
    from trtmatrix.config.settings import Budgets
    from trtmatrix.core.errors import InputError
    from trtmatrix.report.explanations import summary_of

    try:
        seconds = Budgets.model_validate({"timing": budget}).timing
    except ValidationError:
        raise InputError(f"--budget {budget} is not a length of time, such as 90s or 2h.") from None
    with showing_progress(verbose) as progress:
        results, folder = explain_run(run, seconds, progress)
    typer.echo(summary_of(results, folder))
    typer.echo(f"Report: {folder / 'report.html'}")
