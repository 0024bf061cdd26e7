import numpy as np
import pytest

from tests.matrix.harness import HOST, run
from tests.prepare.models import normal, write_model


@pytest.mark.slow
def test_the_reference_copies_no_external_weights_and_gives_the_same(tmp_path, cache):
    text = "g (float[N, 256] x) => (float[N, 16, 16] y) { a = MatMul(x, w) b = Tanh(a) y = Reshape(b, to) }"
    np.save(tmp_path / "x.npy", normal(4, 256))
    errors = []
    for external in (True, False):
        write_model(tmp_path / "m.onnx", text, external=external, w=normal(256, 256) / 16, to=[-1, 16, 16])
        model = {"path": "m.onnx", "inputs": "x.npy"}
        outcome = run(tmp_path, cache, model, {"only": HOST}, precisions=["fp32", "fp16"])
        assert outcome.code == 0
        (output,) = outcome.cell("only", "fp16")["accuracy"]["outputs"]
        errors.append([output["conversion_rel_l2"], output["limit_rel_l2"]])
        if external:  # The model's, and the FP16 model's.
            files = (file for file in cache.root.glob("*/*/*") if file.stat().st_size > 100_000)
            assert [file.suffix for file in files] == [".data", ".data"]
    assert errors[0] == pytest.approx(errors[1], rel=0.1)
