"""trtmatrix doctor"""

from pathlib import Path
from typing import Annotated

import typer


def command(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Also check this matrix file's environments.")
    ] = None,
) -> None:
    """Show what this host lacks, and how to fix it. Exits 3 if an environment cannot run."""
    from trtmatrix.cli.overview import environment_lines, host_lines
    from trtmatrix.config.loading import load_settings
    from trtmatrix.config.settings import Environment, Settings
    from trtmatrix.launch.skipping import on_this_host
    from trtmatrix.launch.survey import Survey

    survey = Survey()
    usual = {"latest": Environment(tensorrt="latest", optional=not survey.has_hardware)}
    written = load_settings(file) if file else Settings.model_construct(models={}, environments=usual)
    settings = on_this_host(written)
    typer.echo(
        "\n".join([*host_lines(survey), "", *environment_lines(settings, settings.environments, survey)])
    )
    if any(survey.outlook(settings, name).blocked for name in settings.environments):
        raise typer.Exit(3)
