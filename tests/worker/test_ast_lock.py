import subprocess
import sys

import numpy as np

from trtmatrix.worker import tensors

# Collections that let another thread in, at callers of several depths, make the rare race a sure one.
THREADS = """
import ast, gc, pathlib, sys, time
from concurrent.futures import ThreadPoolExecutor
from trtmatrix.worker import tensors

def read(depth):
    if depth:
        return read(depth - 1)
    return len(ast.parse("x = 1\\n" * 50).body) + int(tensors.mapped(pathlib.Path(sys.argv[1]))["x"].sum())

gc.callbacks.append(lambda *_: time.sleep(0.0001))
gc.set_threshold(50)
with ThreadPoolExecutor(8) as pool:
    print(set(pool.map(read, [*range(8)] * 20)))
"""


def test_threads_read_tensors_and_source_at_once(tmp_path):
    tensors.save(tmp_path, {"x": np.ones(3)})
    done = subprocess.run([sys.executable, "-c", THREADS, tmp_path], capture_output=True, text=True)
    assert done.stdout == "{53}\n", done.stderr
