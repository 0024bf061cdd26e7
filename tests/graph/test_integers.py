import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx_ir as ir
import pytest
from onnx.reference import ReferenceEvaluator

from trtmatrix.graph.integers import without_saturation

CASE = Path(__file__).parents[1] / "verdicts/quantize-dynamic-default"
_RUN = """
import sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
feed = dict(numpy.load(sys.argv[1]))
sessions = [onnxruntime.InferenceSession(file, options) for file in sys.argv[3:]]
numpy.save(sys.argv[2], [session.run(None, feed)[0] for session in sessions])
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("valgrind"), reason="valgrind provides a processor without VNNI")
def test_unsigned_weights_are_exact_where_signed_ones_saturate(tmp_path):
    model, feed = ir.load(CASE / "model.onnx"), CASE / "inputs.npz"
    (truth,) = ReferenceEvaluator(str(CASE / "model.onnx")).run(None, dict(np.load(feed)))
    without_saturation(model)
    ir.save(model, tmp_path / "unsigned.onnx")
    files = [tmp_path / "both.npy", CASE / "model.onnx", tmp_path / "unsigned.onnx"]
    subprocess.run(["valgrind", "-q", "--tool=none", sys.executable, "-c", _RUN, feed, *files], check=True)
    signed, unsigned = np.load(files[0])
    np.testing.assert_allclose(unsigned, truth, atol=1e-5)
    assert np.abs(signed - truth).max() > 1e-2 or "x86" not in platform.machine()
