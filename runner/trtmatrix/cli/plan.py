"""trtmatrix plan"""

from pathlib import Path
from typing import Annotated

import typer


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The matrix file.")] = Path("matrix.yaml"),
    only: Annotated[
        str | None, typer.Option(metavar="PATTERN", help="Only matching cells and their baselines.")
    ] = None,
    cells: Annotated[bool, typer.Option("--cells", help="List every cell, however many there are.")] = False,
) -> None:
    """Show what would run and be downloaded, without doing either."""
    from trtmatrix.cli.overview import plan_lines
    from trtmatrix.config.loading import load_settings
    from trtmatrix.config.plan import expand
    from trtmatrix.launch.skipping import on_this_host

    settings = on_this_host(load_settings(file))
    typer.echo("\n".join(plan_lines(settings, expand(settings, only), list_all=cells)))
