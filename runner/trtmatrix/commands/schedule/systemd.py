"""A scheduled as a systemd user service and timer."""

import os
import re
from pathlib import Path

from trtmatrix.commands.schedule.scheduled import ScheduledRun, When
from trtmatrix.core.errors import InputError
from trtmatrix.store.files import write_atomically

_SIGNATURE = "# Written by `trtmatrix schedule`, which rewrites it. For changes, use `systemctl --user edit`."
SECRETS = ".config/trtmatrix/secrets.env"
"""Below the home folder. The user's own file of NAME=value lines."""


def user_units() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "systemd" / "user"


def write_units(scheduled: ScheduledRun, when: When, folder: Path) -> list[Path]:
    """Writes both or, if either name is taken by a unit that is not ours, neither."""
    units = {
        folder / f"{scheduled.name}.service": _service(scheduled),
        folder / f"{scheduled.name}.timer": _timer(scheduled, when),
    }
    try:
        for path in units:
            if path.is_symlink() or (path.exists() and not path.read_bytes().startswith(_SIGNATURE.encode())):
                raise InputError(
                    f"{path} was not written by trtmatrix. Move it away, or choose another --dir."
                )
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in units.items():
            write_atomically(path, text)
    except OSError as error:
        raise InputError(f"Cannot write units to {folder}: {error.strerror}.") from error
    return list(units)


def _service(scheduled: ScheduledRun) -> str:
    command = scheduled.command
    if re.search(
        r"""["'\\$]""", scheduled.python
    ):  # systemd takes these in arguments, but not in a program's path.
        command = ["/bin/sh", "-c", 'exec "$@"', "sh", *command]
    environment = "\n".join(
        f"Environment={_word(f'{name}={value}')}" for name, value in scheduled.environment.items()
    )
    # This setting takes no quotes, and would lose a final space or backslash.
    folder = re.sub(r"(?<=[ \\])$", "/", _literal(str(scheduled.folder)))
    return f"""{_SIGNATURE}
[Unit]
Description=trtmatrix run ({_literal(str(scheduled.matrix))})

[Service]
Type=oneshot
WorkingDirectory={folder}
ExecStart={" ".join(_word(word).replace("$", "$$") for word in command)}
{environment}
EnvironmentFile=-%h/{SECRETS}
StandardInput=null
SyslogIdentifier=trtmatrix
TimeoutStartSec=infinity
# As with Ctrl-C, the run removes its containers and can be resumed.
KillSignal=SIGINT
KillMode=mixed
"""


def _timer(scheduled: ScheduledRun, when: When) -> str:
    calendar = f"{','.join(when.days)} *-*-* {when.at}".strip()
    return f"""{_SIGNATURE}
[Unit]
Description=Timer for trtmatrix run ({_literal(str(scheduled.matrix))})

[Timer]
OnCalendar={calendar}
# A run that was missed while the machine was off is made up for.
Persistent=true

[Install]
WantedBy=timers.target
"""


def _literal(text: str) -> str:
    return text.replace("%", "%%")


def _word(text: str) -> str:
    if re.fullmatch(r"[\w/.:=@+,-]+", text):
        return text
    return '"' + _literal(text).replace("\\", "\\\\").replace('"', '\\"') + '"'
