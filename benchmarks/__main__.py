"""`make bench`: all that needs no GPU. TRTMATRIX_BENCH_SITES adds the GPU matrix (see gpu_matrix.py)."""

import os
import tempfile
from pathlib import Path

from benchmarks import compare, cpu_job, false_alarms, gpu_matrix, large, localise, scale
from benchmarks.faults import tables
from benchmarks.timing import show

if sites := os.environ.get("TRTMATRIX_BENCH_SITES"):
    with tempfile.TemporaryDirectory() as scratch:
        show(gpu_matrix.measure(Path(scratch), "tensorrt-rtx", sites.split(":"), gpu_matrix.NAMES))
for benchmark in (cpu_job, compare, localise, large, scale):
    show(benchmark.measure())
false_alarms.simulate()
tables.measure()
