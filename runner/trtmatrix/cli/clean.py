"""trtmatrix clean"""

from pathlib import Path
from typing import Annotated

import typer


def command(
    runs: Annotated[bool, typer.Option("--runs", help="Also remove the runs stored in reports/.")] = False,
    keep: Annotated[int, typer.Option(min=0, metavar="N", help="With --runs: keep the newest N.")] = 0,
    cache: Annotated[bool, typer.Option(help="Remove the cache's entries and the derived images.")] = True,
    dry_run: Annotated[bool, typer.Option("--dry-run", "-n", help="Only say what would be removed.")] = False,
) -> None:
    """Remove the cache and derived images, and stored runs if asked. Only what trtmatrix made."""
    from trtmatrix.commands.clean import clean_cache, clean_runs
    from trtmatrix.core.errors import InputError, UnavailableError
    from trtmatrix.report.history.index import write_index
    from trtmatrix.store.cache import Cache

    if not runs and (keep or not cache):
        raise InputError(f"{'--keep' if keep else '--no-cache'} applies to removing stored runs. Add --runs.")
    reports = Path("reports")
    try:
        if cache:
            for line in clean_cache(Cache.default(), dry_run):
                typer.echo(line)
        if runs:
            typer.echo("\n".join(clean_runs(reports, keep, dry_run)) or f"No runs to remove in {reports}/.")
            if not dry_run:
                write_index(reports)
    except OSError as error:
        raise UnavailableError(f"Cannot finish cleaning: {error}") from error
