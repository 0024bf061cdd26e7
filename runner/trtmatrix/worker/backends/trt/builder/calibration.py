"""INT8 scales for a weakly typed network: from data, or from the user's calibration cache."""

from __future__ import annotations

from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator

from .... import cuda
from ....backend import Job, UnavailableError
from ....tensors import Tensors
from ... import feeds
from ..buffers import Buffer
from ..folder import CALIBRATION_CACHE, TRTEXEC_CALIBRATION_CACHE
from ..library import trt
from .profiles import dynamic_ranges, inputs_of, make_profile


@contextmanager
def calibrated(
    job: Job, builder: trt.Builder, network: trt.INetworkDefinition, config: trt.IBuilderConfig, folder: Path
) -> Iterator[str]:
    """Build inside this. Gives the source of the scales in words, and leaves them in `folder`."""
    file, method = job.options.get("calibration_cache"), job.options.get("calibrator") or "entropy"
    # TensorRT skips a cache that names another calibrator, though the scales mean the same.
    cache = _as_entropy(Path(file).read_bytes()) if file else None
    batches = [] if cache else feeds.calibration(job)
    if not (cache or batches):
        raise UnavailableError("int8 with builder flags needs calibration data")
    # Calibration runs at one shape: the optimum of its own profile.
    first = batches[0] if batches else feeds.sample_of(job)
    if ranges := dynamic_ranges(network, {name: [first[name].shape] * 3 for name in first}, first):
        config.set_calibration_profile(make_profile(builder, network, ranges))
    device = cuda.open_device()
    with device.current():
        kind = trt.IInt8MinMaxCalibrator if method == "minmax" else trt.IInt8EntropyCalibrator2
        config.int8_calibrator = calibrator = _calibrator(kind, device, network, batches, cache)
        yield "given cache" if cache else f"{method}, {len(batches)} of {len(job.calibration)} batches"
    if calibrator.error:
        raise calibrator.error
    if calibrator.cache:
        (folder / CALIBRATION_CACHE).write_bytes(Path(file).read_bytes() if file else calibrator.cache)
        if (for_trtexec := _as_entropy(calibrator.cache)) != (folder / CALIBRATION_CACHE).read_bytes():
            (folder / TRTEXEC_CALIBRATION_CACHE).write_bytes(for_trtexec)


def _as_entropy(cache: bytes) -> bytes:
    header, *scales = cache.decode("utf-8-sig").strip().splitlines()
    return "\n".join([f"{header.rpartition('-')[0]}-EntropyCalibration2", *scales, ""]).encode()


def _calibrator(
    trt_class: Any,
    device: cuda.Device,
    network: trt.INetworkDefinition,
    batches: list[Tensors],
    cache: bytes | None,
) -> Any:
    remaining, stream = iter(batches), device.stream()
    buffers = {
        tensor.name: Buffer(device, stream, tensor.name, tensor.dtype.name, tensor.is_shape_tensor)
        for tensor in inputs_of(network)
    }

    class Calibrator(trt_class):  # type: ignore[misc]
        def __init__(self) -> None:
            trt_class.__init__(self)
            self.cache = cache
            self.error: Exception | None = None

        def get_batch_size(self) -> int:
            return 1  # The batch is an axis of the inputs.

        def get_batch(self, names: list[str]) -> list[int] | None:
            if cache:
                self.error = UnavailableError(f"TensorRT {trt.__version__} skips this calibration cache")
            batch = next(remaining, None)
            if batch is None:
                return None
            try:
                for name in names:
                    buffers[name].stage(batch[name])
                    buffers[name].upload()
                stream.synchronize()
            except Exception as error:  # The bindings would swallow it, and build from the batches so far.
                self.error = error
                return None
            return [buffers[name].address for name in names]

        def read_calibration_cache(self) -> bytes | None:
            return cache

        def write_calibration_cache(self, written: Any) -> None:
            self.cache = bytes(written)

    return Calibrator()
