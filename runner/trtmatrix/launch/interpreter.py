"""Finds a Python on this host, and asks it what it would import."""

import json
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from trtmatrix.core.errors import UnavailableError
from trtmatrix.core.redaction import with_output
from trtmatrix.core.variables import worker_variables
from trtmatrix.launch.installer import run_uv
from trtmatrix.launch.needs import check_python

_ANSWERS_WITHIN_S = 60
_QUESTION = """
import json, sys
print("\\n" + json.dumps([sys.executable, "%d.%d" % sys.version_info[:2], sys.version, sys.path[1:]]))
"""


class Interpreter(NamedTuple):
    executable: str
    version: str
    build: str
    path: list[str]


def find_interpreter(python: str) -> str:
    """From a path, a command or a version. Links stay unresolved: a virtualenv's python is one."""
    if re.fullmatch(r"3\.\d+(\.\d+)?", python):
        try:
            return run_uv("find it", "python", "find", "--no-project", "--system", python)
        except UnavailableError:
            run_uv(f"find or download Python {python}", "python", "install", "--no-bin", python)
            return run_uv(f"find Python {python}", "python", "find", "--no-project", "--system", python)
    if found := shutil.which(Path(python).expanduser() if "/" in python else python):
        return str(Path(found).absolute())
    raise UnavailableError(f"`python: {python}` is not an executable on this host")


def installed_versions() -> set[str]:
    listed = run_uv(
        "list the Pythons", "python", "list", "cpython", "--only-installed", "--output-format=json"
    )
    return {"{major}.{minor}".format_map(each["version_parts"]) for each in json.loads(listed)}


def inspect(python: str, env: Mapping[str, str]) -> Interpreter:
    try:
        done = subprocess.run(
            [python, "-c", _QUESTION],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={**worker_variables(), **env},
            timeout=_ANSWERS_WITHIN_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        reason = error.strerror if isinstance(error, OSError) else f"no answer in {_ANSWERS_WITHIN_S} s"
        raise UnavailableError(f"{python} does not start: {reason}") from None
    try:
        interpreter = Interpreter(*json.loads(done.stdout.splitlines()[-1]))
    except IndexError, TypeError, ValueError:
        raise UnavailableError(with_output(f"{python} is not a working Python", done.stderr, env)) from None
    check_python(interpreter.version, python)
    return interpreter
