"""Every name that the CUDA seam uses exists in each line of cuda-python. They import without a driver."""

import re
import subprocess

import pytest

from tests.worker.environments import launcher_for, python_for
from trtmatrix.launch.launcher import WORKER_FOLDER

SOURCE = (WORKER_FOLDER / "cuda/with_cuda_python.py").read_text()


@pytest.mark.parametrize("package", ["cuda-python==11.8.2", "cuda-python==12.3.0", "cuda-bindings==13.0.*"])
def test_names_exist(package, shared_cache):
    launcher = launcher_for(shared_cache, package, backend="tensorrt", python=python_for("3.10"))
    program = [
        "from tests.worker.portable import worker",
        "seam = worker('cuda.with_cuda_python')",
        "driver, attribute = seam.driver, seam.driver.CUdevice_attribute",
        *re.findall(r"\b(?:driver|attribute)\.(?:cu|CU)[\w.]+", SOURCE),
        "print(seam._instantiate.__doc__.splitlines()[0])",
    ]
    command = [launcher.python, "-B", "-c", "\n".join(program)]
    done = subprocess.run(command, cwd=WORKER_FOLDER.parents[2], capture_output=True, text=True)
    assert done.stdout.endswith("(hGraph, unsigned long long flags)\n"), done.stdout + done.stderr
