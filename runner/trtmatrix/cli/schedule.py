"""trtmatrix schedule"""

from pathlib import Path
from typing import Annotated

import typer


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The matrix to run.")] = Path("matrix.yaml"),
    at: Annotated[str, typer.Option(metavar="HH:MM", help="The local time to start at.")] = "02:30",
    days: Annotated[str | None, typer.Option(help="Such as sat or mon,thu. Default: every day.")] = None,
    cron: Annotated[bool, typer.Option("--cron", help="Print a crontab line, and write nothing.")] = False,
    folder: Annotated[
        Path | None, typer.Option("--dir", help="Where the units go. Default: ~/.config/systemd/user.")
    ] = None,
) -> None:
    """Write systemd user units, or print a cron line, that run a matrix unattended."""
    import shlex

    from trtmatrix.commands.schedule.cron import cron_line
    from trtmatrix.commands.schedule.scheduled import ScheduledRun, When
    from trtmatrix.commands.schedule.systemd import SECRETS, user_units, write_units
    from trtmatrix.config.loading import load_settings

    when = When.parse(at, days)
    load_settings(file)  # A mistake should show now, not tomorrow morning.
    scheduled = ScheduledRun.here(file)
    if cron:
        typer.echo(cron_line(scheduled, when))
    else:
        units = write_units(scheduled, when, (folder or user_units()).absolute())
        service, timer = units
        # systemd does not look in another folder until its units are linked.
        link = f"  systemctl --user link {shlex.join(map(str, units))}\n" * (timer.parent != user_units())
        typer.echo(
            f"Wrote {service}\nWrote {timer}\n\n"
            f"Turn it on:\n{link}"
            "  systemctl --user daemon-reload\n"
            f"  systemctl --user enable --now {timer.name}\n"
            "  loginctl enable-linger    # or it runs only while you are logged in\n\n"
            "Try it now, and follow the log:\n"
            f"  systemctl --user start --no-block {service.name}\n"
            f"  journalctl --follow --user-unit {service.name}\n\n"
            f"Runs will be listed in {scheduled.folder / 'reports' / 'index.html'}"
        )
    if scheduled.withheld:
        place = "at the top of the crontab" if cron else f"in ~/{SECRETS}"
        typer.echo(
            f"Left out, as possibly secret: {', '.join(scheduled.withheld)}. "
            f"If the run needs one, write NAME=value {place}.",
            err=True,
        )
