import subprocess

import numpy as np

from tests.worker.environments import launcher_for, python_for
from trtmatrix.launch.launcher import WORKER_FOLDER
from trtmatrix.worker import tensors

# Collections that let another thread in, at callers of several depths, make the rare race a sure one.
THREADS = """
import ast, gc, pathlib, sys, time
from concurrent.futures import ThreadPoolExecutor
from worker import tensors

def read(depth):
    if depth:
        return read(depth - 1)
    return len(ast.parse("x = 1\\n" * 50).body) + int(tensors.mapped(pathlib.Path(sys.argv[1]))["x"].sum())

gc.callbacks.append(lambda *_: time.sleep(0.0001))
gc.set_threshold(50)
with ThreadPoolExecutor(8) as pool:
    print(set(pool.map(read, [*range(8)] * 20)))
"""


def test_threads_read_tensors_and_source_at_once(tmp_path, shared_cache):
    python = launcher_for(shared_cache, "numpy>=2", backend="onnxruntime", python=python_for("3.11")).python
    tensors.save(tmp_path, {"x": np.ones(3)})
    done = subprocess.run(
        [python, "-Bc", THREADS, tmp_path], cwd=WORKER_FOLDER.parent, capture_output=True, text=True
    )
    assert done.stdout == "{53}\n", done.stderr
