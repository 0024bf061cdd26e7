"""One cell of the GPU matrix as a Polygraphy script. Runs in the environment under test.

    polygraphy_cell.py MODEL PRECISION INPUTS EXPECTED ENGINE

PRECISION is fp32, tf32 or fp16, or `typed` for a graph that holds its own types. The engine is left in
the file ENGINE.
"""

import statistics
import sys
from pathlib import Path

import numpy as np
from polygraphy.backend.trt import (
    CreateConfig,
    TrtRunner,
    engine_bytes_from_network,
    engine_from_bytes,
    network_from_onnx_path,
)
from polygraphy.comparator import CompareFunc, IterationResult

ITERATIONS = 100

model, precision, inputs, expected, engine = sys.argv[1:]
network = network_from_onnx_path(model, strongly_typed=precision == "typed")
config = CreateConfig(tf32=precision != "fp32", fp16=precision == "fp16")
feed = dict(np.load(inputs))
Path(engine).write_bytes(plan := engine_bytes_from_network(network, config))
with TrtRunner(engine_from_bytes(plan)) as runner:
    sides = IterationResult(dict(runner.infer(feed))), IterationResult(dict(np.load(expected)))
    CompareFunc.simple(atol=0.1, rtol=0.1)(*sides)
    times = []
    for _ in range(ITERATIONS):
        runner.infer(feed)
        times.append(runner.last_inference_time())
print(statistics.median(times) * 1e3)
