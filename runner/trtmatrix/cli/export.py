"""trtmatrix export"""

from pathlib import Path
from typing import Annotated

import typer


def command(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder, or its results.json.")],
    cell: Annotated[str, typer.Argument(metavar="CELL", help="One cell, as for --only: next/fp16.")],
    to: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
) -> None:
    """Copy a cell's tested graph, engine and caches, with the trtexec line that builds the same."""
    from trtmatrix.commands.export import export_cell
    from trtmatrix.core.words import printable, some

    found = export_cell(run, cell, to)
    typer.echo(
        printable(f"Wrote {some(list(found.tested), 8)} to {to}. The verdict on {found.id}: {found.verdict}.")
    )
