"""Options that several commands have."""

from typing import Annotated

import typer

Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show the log that a run keeps in run.log.")]
