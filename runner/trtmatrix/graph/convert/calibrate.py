"""Measures how large tensors get on the calibration data."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from trtmatrix.graph.convert import ConversionError
from trtmatrix.graph.editor import PEAK, in_series, summarise
from trtmatrix.graph.staged import Dataset
from trtmatrix.worker import tensors

_SUM = in_series("Abs", "ReduceSum", keepdims=0)
_NON_ZEROS = in_series("Abs", "Sign", "ReduceSum", keepdims=0)


class Magnitudes(NamedTuple):
    largest: float
    typical: float
    """The mean of those that are not zero."""


def measure(
    model: ir.Model, folder: Path, sources: list[ir.Value], data: Dataset
) -> dict[ir.Value, Magnitudes]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    probe = model.clone()
    summarise(probe, (str(source.name) for source in sources), (PEAK, _SUM, _NON_ZEROS))
    serialised = ir.to_proto(probe).SerializeToString()
    runs, running = [], "it"
    try:
        session = onnxruntime.InferenceSession(serialised, options, providers=["CPUExecutionProvider"])
        for batch in data.batches:
            running = batch.name
            runs.append(session.run(None, tensors.load(batch.inputs)))
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise ConversionError(f"ONNX Runtime cannot run {running} for calibration: {error}") from error
    peaks, sums, counts = np.array(runs, np.float64).reshape(len(runs), len(sources), 3).T
    largest, typical = peaks.max(axis=1, initial=0), sums.sum(axis=1) / counts.sum(axis=1).clip(min=1)
    return dict(zip(sources, map(Magnitudes, largest, typical, strict=True), strict=True))
