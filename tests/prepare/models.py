"""Small models written in ONNX's text format, and shortcuts for staging them."""

import numpy as np
import onnx
import onnxruntime

from trtmatrix.config.settings import Model
from trtmatrix.core.cells import DEFAULT_SHAPE
from trtmatrix.prepare.inputs import stage_calibration, stage_inputs
from trtmatrix.prepare.model import stage_model
from trtmatrix.prepare.variants import variant_of
from trtmatrix.worker import tensors


def write_model(path, text, opset=17, external=False, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}, "acme": 1]> {text}')
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, save_as_external_data=external, location="weights.bin")
    return path


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def stage(cache, path):
    return stage_model("m", Model(path=str(path)), cache, print)


def dataset(cache, path, shape=None, **settings):
    model = Model(path=str(path), shapes={DEFAULT_SHAPE: shape} if shape else {}, **settings)
    return stage_inputs("m", model, stage(cache, path), DEFAULT_SHAPE, cache)


def variant(cache, path, precision, **settings):
    model, staged = Model(path=str(path), **settings), stage(cache, path)

    def calibration():
        return stage_calibration(
            "m", model, staged, stage_inputs("m", model, staged, DEFAULT_SHAPE, cache), cache
        )

    return variant_of("m", model, staged, precision, calibration, cache, print)


def first_batch(data):
    return tensors.load(data.batches[0].inputs)


def run(path, feeds):
    return onnxruntime.InferenceSession(path).run(None, feeds)
