from pathlib import Path
from typing import Annotated

import typer

from trtmatrix.cli.options import Verbose


def command(
    good: Annotated[str, typer.Option(metavar="ENV", help="The environment without the fault.")],
    bad: Annotated[str, typer.Option(metavar="ENV", help="The environment with it.")],
    file: Annotated[Path, typer.Argument(help="The matrix that has both.")] = Path("matrix.yaml"),
    only: Annotated[
        str | None,
        typer.Option(metavar="PATTERN", help="Only faults in cells whose name has these parts."),
    ] = None,
    verbose: Verbose = False,
) -> None:
    """Find the first bad release between two environments, and print it last."""
    from trtmatrix.cli.progress import showing_progress
    from trtmatrix.commands.bisect.trials import Judgement
    from trtmatrix.commands.bisect.walk import bisect
    from trtmatrix.config.loading import load_settings
    from trtmatrix.core.results import EXIT_CODES
    from trtmatrix.core.words import line, some

    def show(release: str, judgement: Judgement) -> None:
        print(f"{judgement.state:8}{release}  {line(judgement.reason, 200)}".rstrip(), flush=True)

    settings = load_settings(file)
    with showing_progress(verbose) as progress:
        answer = bisect(settings, good, bad, only, progress, show)
    print(f"\nFaults: {line(some(list(map(str, answer.faults))))}")
    if later := list(map(str, answer.later_faults)):
        print(f"Not yet in that release: {line(some(later))}. Find theirs with --only.")
    print(f"Last good release: {answer.last_good}")
    if answer.unknown:
        print(f"The answer is a range: {', '.join(answer.unknown)} could not be judged and may be bad too.")
    print("First release known to be bad:" if answer.unknown else "First bad release:")
    print(answer.first_bad)
    raise typer.Exit(EXIT_CODES["undecided" if answer.unknown else "pass"])
