"""Runs uv."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from uv import find_uv_bin

from trtmatrix.core.errors import UnavailableError
from trtmatrix.core.redaction import with_output, without_url_paths
from trtmatrix.launch.indexes import uv_variables

# These would change what is installed, or where.
_IGNORED = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "UV_PYTHON", "UV_OVERRIDE", "UV_SYSTEM_PYTHON")


class NoSolutionError(UnavailableError):
    """The index answered, and has no set of packages that fits."""


def run_uv(doing: str, *arguments: str | Path, stdin: Sequence[str] = (), patient: bool = True) -> str:
    """`doing` completes "could not ...". Unless `patient`, an unreachable index fails at once."""
    variables = {name: value for name, value in uv_variables().items() if name not in _IGNORED}
    # pyenv's shims hide every Python that is not selected.
    pyenv = Path(variables.get("PYENV_ROOT") or Path.home() / ".pyenv")
    folders = [*os.get_exec_path(), *map(str, sorted(pyenv.glob("versions/3*/bin")))]
    variables["PATH"] = os.pathsep.join(folders)
    # Older TensorRT packages then declare their libraries, instead of running a pip that uv's builds lack.
    variables["NVIDIA_TENSORRT_DISABLE_INTERNAL_PIP"] = "1"
    if not patient:
        variables.update(UV_HTTP_RETRIES="0", UV_HTTP_TIMEOUT="15")
    # An installer that outlived a killed run would write into the folder that the next run is remaking.
    tether = ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []
    done = subprocess.run(
        [*tether, find_uv_bin(), "--no-progress", "--color=never", *arguments],
        input="\n".join(stdin).encode(),
        capture_output=True,
        env={**variables, "UV_NO_WRAP": "1"},
        cwd="/",  # Away from the overrides of whichever project the user stands in.
    )
    if done.returncode:
        error = NoSolutionError if b"No solution found" in done.stderr else UnavailableError
        raise error(without_url_paths(with_output(f"could not {doing}:", done.stderr, {})))
    return os.fsdecode(done.stdout).strip()
