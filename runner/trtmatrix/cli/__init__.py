"""The command line. Each command imports what it needs only when it runs, so that `--help` is instant."""

import os
import signal
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from typing import Annotated

import typer

from trtmatrix.cli.options import Verbose
from trtmatrix.cli.run import refused
from trtmatrix.cli.streams import make_forgiving
from trtmatrix.core.errors import InputError, UnavailableError

_COMMANDS = ("run", "init", "plan", "doctor", "report", "explain", "bisect", "export", "schedule", "clean")
_BAD_INPUT, _UNDECIDED = 2, 3

app = typer.Typer(
    help="Tells whether a model can move to another TensorRT release, and if not, why.",
    epilog="Exit codes: 0 pass, 1 fail, 2 bad settings or input files, 3 undecided.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for name in _COMMANDS:
    app.command(name)(import_module(f"{__name__}.{name}").command)


@app.callback(invoke_without_command=True)
def _options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    verbose: Verbose = False,
) -> None:
    if version:
        typer.echo(f"trtmatrix {import_module('importlib.metadata').version('trtmatrix')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        context.fail("Missing command.")
    context.default_map = {command: {"verbose": verbose} for command in _COMMANDS}


class _Interrupted(BaseException):
    """Not KeyboardInterrupt, which typer would turn into an exit code of its own."""


def main() -> None:
    make_forgiving()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    # One thread is quickest for the host's own arithmetic, and idle ones would spin beside timed workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="trtmatrix")
    except SystemExit as ending:
        command = next((word for word in sys.argv[1:] if word in _COMMANDS), "run")
        if (ending.code, command) == (_BAD_INPUT, "run"):
            refused(sys.argv[1:])
        raise
    except InputError as error:
        _end(str(error), _BAD_INPUT)
    except (UnavailableError, OSError) as error:
        _end(str(error), _UNDECIDED)
    except _Interrupted:
        _end("Interrupted. To complete a run, repeat its command with --resume.", _UNDECIDED)
    except Exception:
        # Python's own exit code, 1, would blame the release.
        _end(f"{traceback.format_exc()}This is a bug in trtmatrix.", _UNDECIDED)


def _interrupt(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_DFL)
    raise _Interrupted


def _end(message: str, code: int) -> None:
    """At once: a download or an install on another thread is not waited for."""
    import psutil

    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    with suppress(OSError):
        sys.stdout.flush()
        print(message, file=sys.stderr, flush=True)
    os._exit(code)
