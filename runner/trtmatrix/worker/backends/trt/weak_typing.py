"""Precision through builder flags, constraints and the calibrator: TensorRT 8 to 10."""

from __future__ import annotations

from contextlib import contextmanager
from typing import Iterator

from ... import cuda
from ...backend import Job, UnavailableError
from ...tensors import Tensors
from .. import feeds
from .buffers import Buffer
from .layers import nodes_in_metadata
from .library import release, trt
from .profiles import inputs_of, make_profile


@contextmanager
def precision_applied(
    job: Job, builder: trt.Builder, network: trt.INetworkDefinition, config: trt.IBuilderConfig
) -> Iterator[dict[str, str]]:
    """Build inside this. Gives the settings in effect."""
    layers = [network.get_layer(index) for index in range(network.num_layers)]
    quantized = any(layer.type in (trt.LayerType.QUANTIZE, trt.LayerType.DEQUANTIZE) for layer in layers)
    asked = job.precision if job.method == "flags" else None
    applied = {}

    # A graph's own types need their flags too, whichever precision the cell has.
    if quantized or asked == "int8":
        config.set_flag(trt.BuilderFlag.INT8)
    if release.bf16_and_fp8 and asked == "bf16":
        config.set_flag(trt.BuilderFlag.BF16)
    if asked == "fp16" or any(trt.DataType.HALF in _input_types(layer) for layer in layers):
        config.set_flag(trt.BuilderFlag.FP16)
        # The flag alone would let the graph's FP32 parts drop to FP16. Around Q/DQ, pins would block fusion.
        if asked in (None, "fp32", "tf32") and not quantized:
            _pin_to_fp32(layers)
            config.set_flag(_constraints(obey=False))
    if job.keep_fp32 and asked in ("fp16", "bf16"):
        pinned = _pin_to_fp32([layer for layer in layers if _nodes(layer).intersection(job.keep_fp32)])
        config.set_flag(_constraints(obey=True))
        applied["keep_fp32"] = f"{pinned} layers"

    if asked != "int8" or quantized:
        yield applied
        return
    device = cuda.open_device()
    with device.current():
        calibrator = _Calibrator(device, network, feeds.calibration(job))
        config.int8_calibrator = calibrator
        # Calibration runs at one shape: the optimum of its own profile.
        first = calibrator.batches[0]
        profile = make_profile(builder, network, {name: [first[name].shape] * 3 for name in first}, first)
        if profile is not None:
            config.set_calibration_profile(profile)
        yield {"calibration": f"entropy, {len(calibrator.batches)} of {len(job.calibration)} batches"}
    if calibrator.error:
        raise calibrator.error


def _constraints(obey: bool) -> trt.BuilderFlag:
    if release.constraint_flags:
        if obey:
            return trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS
        return trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS
    return trt.BuilderFlag.STRICT_TYPES


def _nodes(layer: trt.ILayer) -> set[str]:
    if release.layer_metadata:
        return {layer.name, *nodes_in_metadata(layer.metadata)}
    return {layer.name}


def _input_types(layer: trt.ILayer) -> list[trt.DataType]:
    inputs = [layer.get_input(index) for index in range(layer.num_inputs)]
    return [tensor.dtype for tensor in inputs if tensor is not None]


def _pin_to_fp32(layers: list[trt.ILayer]) -> int:
    """Only those that take and give FP32: a constraint on a shape, an index or a cast fails the build."""
    pinned = 0
    for layer in layers:
        outputs = [layer.get_output(index).dtype for index in range(layer.num_outputs)]
        if trt.DataType.FLOAT in _input_types(layer) and set(outputs) == {trt.DataType.FLOAT}:
            layer.precision = trt.DataType.FLOAT
            for index in range(layer.num_outputs):
                layer.set_output_type(index, trt.DataType.FLOAT)
            pinned += 1
    return pinned


class _Calibrator(trt.IInt8EntropyCalibrator2):  # type: ignore[misc, unused-ignore]
    """Keeps no cache: each release calibrates anew."""

    def __init__(self, device: cuda.Device, network: trt.INetworkDefinition, batches: list[Tensors]) -> None:
        trt.IInt8EntropyCalibrator2.__init__(self)
        if not batches:
            raise UnavailableError("int8 with builder flags needs calibration data")
        self.batches = batches
        self.error: Exception | None = None
        self._remaining = iter(self.batches)
        self._stream = device.stream()
        self._buffers = {
            tensor.name: Buffer(device, self._stream, tensor.name, tensor.dtype.name, tensor.is_shape_tensor)
            for tensor in inputs_of(network)
        }

    def get_batch_size(self) -> int:
        return 1  # The batch is an axis of the inputs.

    def get_batch(self, names: list[str]) -> list[int] | None:
        batch = next(self._remaining, None)
        if batch is None:
            return None
        try:
            for name in names:
                self._buffers[name].stage(batch[name])
                self._buffers[name].upload()
            self._stream.synchronize()
        except Exception as error:  # The bindings would swallow it, and build from the batches so far.
            self.error = error
            return None
        return [self._buffers[name].address for name in names]

    def read_calibration_cache(self) -> None:
        return None

    def write_calibration_cache(self, cache: object) -> None:
        return None
