import numpy as np
import pytest

from trtmatrix.runtime.job_content import job_content
from trtmatrix.worker import tensors
from trtmatrix.worker.backend import Job


def job_in(folder, graph=b"graph", weights=b"weights", pixel=0, size=(4, 6), calibrated_on=0, rows=2):
    tensors.save(folder / "sample", {"x": np.full((rows, 100), pixel), "size": np.array(size)})
    tensors.save(folder / "calibration", {"x": np.full((2, 100), calibrated_on)})
    (folder / "model.onnx").write_bytes(graph)
    (folder / "weights-0.data").write_bytes(weights)
    (folder / "graph.json").write_text(str(folder))
    places = {"sample": str(folder / "sample"), "calibration": [str(folder / "calibration")]}
    return Job(str(folder / "model.onnx"), "int8", "flags", **places)


@pytest.mark.parametrize(
    ("backend", "change", "kept"),
    [
        ("tensorrt", {}, True),
        ("tensorrt", {"pixel": 1}, True),
        ("tensorrt", {"size": (6, 4)}, False),
        ("tensorrt", {"rows": 3}, False),
        ("tensorrt", {"graph": b"other"}, False),
        ("tensorrt", {"weights": b"other"}, False),
        ("tensorrt", {"calibrated_on": 1}, False),
        ("tftrt", {}, True),
        ("tftrt", {"pixel": 1}, False),
    ],
)
def test_an_engine_is_kept_unless_what_its_build_reads_changed(tmp_path, backend, change, kept):
    before, after = job_in(tmp_path / "before"), job_in(tmp_path / "after", **change)
    assert (job_content(before, backend) == job_content(after, backend)) == kept
