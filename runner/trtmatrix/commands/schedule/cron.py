"""A scheduled as one line of a crontab."""

import shlex

from trtmatrix.commands.schedule.scheduled import DAYS, ScheduledRun, When
from trtmatrix.core.errors import InputError

LOG = "reports/cron.log"
_LONGEST_COMMAND = 998
"""Bytes that the cron of Debian, Ubuntu and JetPack accepts."""


def cron_line(scheduled: ScheduledRun, when: When) -> str:
    variables = [f"{name}={_word(value)}" for name, value in scheduled.environment.items()]
    run = " ".join([*variables, *map(_word, scheduled.command)])
    command = f"cd {_word(str(scheduled.folder))} && mkdir -p reports && {run} >> {LOG} 2>&1"
    if len(command.encode()) > _LONGEST_COMMAND:
        raise InputError(
            f"The command is {len(command.encode())} bytes long, and cron takes {_LONGEST_COMMAND}. "
            "Run this again with a shorter PATH, or use systemd units."
        )
    days = ",".join(str((DAYS.index(day) + 1) % 7) for day in when.days) or "*"
    return f"{when.at.minute} {when.at.hour} * * {days} {command}"


def _word(text: str) -> str:
    # Cron ends a command at a bare %. Crons disagree on a backslash before another or before a %,
    # so each one is followed by an empty quotation.
    return shlex.quote(text).replace("\\", "\\''").replace("%", "\\%")
