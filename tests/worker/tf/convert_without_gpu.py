"""Run by a TensorFlow with TensorRT support: its real converter, with only its checks of the host replaced.

No engine can be built or run here, so this covers all that lies around the engines.
"""

import functools
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf
from tensorflow.python.compiler.tensorrt import trt_convert
from worker import tensors
from worker.backend import FallbackError, Job
from worker.backends import tftrt, tftrt_proof

tf.config.threading.set_intra_op_parallelism_threads(1)
tftrt_proof.require_tensorrt = lambda has_gpu: None
trt_convert._check_trt_version_compatibility = lambda: None
trt_convert.array_ops = mock.Mock(wraps=trt_convert.array_ops, zeros=lambda _: mock.Mock(device="GPU:0"))
backend = tftrt.TFTRT()

converter = tf.experimental.tensorrt.Converter(sys.argv[1], use_dynamic_shape=True, precision_mode="INT8")
finding = tftrt_proof.share_finding(converter.convert(list).graph.as_graph_def())
assert finding["message"] == "1 TensorRT engine holds 6 of the graph's 6 operations (100%)", finding
converter._calibrated = True  # As after a calibration that failed.
converter.save("engines")
tftrt_proof.forbid_builds(Path("engines"))
saved = tftrt_proof.SavedModel.FromString(Path("engines/saved_model.pb").read_bytes())
[engine] = tftrt_proof._engines(saved.meta_graphs[0].graph_def)  # By now in the function library.
assert not engine.attr["_allow_build_at_runtime"].b
assert not engine.attr["use_calibration"].b

# With segments too small for an engine, the converted model runs on the CPU.
tf.experimental.tensorrt.Converter = functools.partial(type(converter), minimum_segment_size=1000)
v1 = tf.compat.v1
with tf.Graph().as_default(), v1.Session() as session:
    a, b = v1.placeholder(tf.float32, [None, 2], "zz"), v1.placeholder(tf.float32, [None, 2])
    v1.saved_model.simple_save(session, "version1", {"First": a, "second": b}, {"y": a * 2 - b})
specs = [tf.TensorSpec([None, 2], tf.float32, name) for name in ("net/Z", "a")]
module = tf.Module()
module.serve = tf.function(lambda a, b: {"y": a * 2 - b}, input_signature=specs, autograph=False)
tf.saved_model.save(module, "version2", signatures=module.serve)

for model, (first, second) in {"version1": ("First", "second"), "version2": ("net/Z", "a")}.items():
    feed = {first: np.full((1, 2), 3, np.float32), second: np.ones((1, 2), np.float32)}
    tensors.save(Path(model, "sample"), feed)
    job = Job(model, "int8", "flags", sample=f"{model}/sample", calibration=[f"{model}/sample"])
    folder = Path(f"{model}-built")
    np.testing.assert_raises_regex(FallbackError, "no TensorRT engine", backend.build, job, folder)
    with mock.patch.object(tftrt_proof, "share_finding", return_value={}):
        backend.build(job, folder)
    np.testing.assert_equal(backend.load(job, folder).run(feed)["y"], [[5, 5]])
