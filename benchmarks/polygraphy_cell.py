"""One cell of the GPU matrix as a Polygraphy script. Runs in the environment under test.

    polygraphy_cell.py MODEL PRECISION INPUTS EXPECTED

PRECISION is fp32, tf32 or fp16, or `typed` for a graph that holds its own types.
"""

import statistics
import sys

import numpy as np
from polygraphy.backend.trt import CreateConfig, TrtRunner, engine_from_network, network_from_onnx_path
from polygraphy.comparator import CompareFunc, IterationResult

ITERATIONS = 100

model, precision, inputs, expected = sys.argv[1:]
network = network_from_onnx_path(model, strongly_typed=precision == "typed")
config = CreateConfig(tf32=precision != "fp32", fp16=precision == "fp16")
feed = dict(np.load(inputs))
with TrtRunner(engine_from_network(network, config)) as runner:
    sides = IterationResult(dict(runner.infer(feed))), IterationResult(dict(np.load(expected)))
    CompareFunc.simple(atol=0.1, rtol=0.1)(*sides)
    times = []
    for _ in range(ITERATIONS):
        runner.infer(feed)
        times.append(runner.last_inference_time())
print(statistics.median(times) * 1e3)
