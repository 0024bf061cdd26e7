"""Ties an execution context to buffers for its inputs and outputs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Iterator, NamedTuple

from ... import cuda
from ...shape_ranges import Ranges, best_for
from ...tensors import Tensors
from .buffers import Buffer
from .library import failure, logged_errors, trt


class Port(NamedTuple):
    """One input or output of an engine."""

    name: str
    is_input: bool
    dtype: trt.DataType
    location: trt.TensorLocation
    layout: trt.TensorFormat


class Bindings(ABC):
    """The abstract methods are all that differs between the tensor API and the binding API."""

    def __init__(self, engine: trt.ICudaEngine, device: cuda.Device, stream: cuda.Stream) -> None:
        self._stream = stream
        self.inputs: dict[str, Buffer] = {}
        self.outputs: dict[str, Buffer] = {}
        for port in self._ports(engine):
            side = self.inputs if port.is_input else self.outputs
            on_host = port.location == trt.TensorLocation.HOST
            side[port.name] = Buffer(device, stream, port.name, port.dtype.name, on_host, port.layout.name)
        self._has_choice = engine.num_optimization_profiles > 1

    @abstractmethod
    def _ports(self, engine: trt.ICudaEngine) -> Iterator[Port]: ...

    @abstractmethod
    def _range(self, engine: trt.ICudaEngine, name: str, profile: int) -> list[trt.Dims] | None:
        """None for an input whose own shape is fixed."""

    @abstractmethod
    def _bind_input(self, context: trt.IExecutionContext, name: str, shape: tuple[int, ...]) -> bool:
        """Its buffer is staged. False if the engine refuses it."""

    @abstractmethod
    def _bind_output(self, context: trt.IExecutionContext, name: str, errors: list[str]) -> None: ...

    @abstractmethod
    def enqueue(self, context: trt.IExecutionContext, stream: cuda.Stream) -> bool: ...

    @property
    def data_dependent(self) -> bool:
        return False

    @property
    def device_bytes(self) -> int:
        return sum(buffer.capacity for side in (self.inputs, self.outputs) for buffer in side.values())

    def profiles(self, engine: trt.ICudaEngine) -> list[Ranges]:
        return [
            {
                name: [tuple(shape) for shape in found]
                for name in self.inputs
                if (found := self._range(engine, name, profile))
            }
            for profile in range(engine.num_optimization_profiles)
        ]

    def bind(self, context: trt.IExecutionContext, feed: Tensors) -> None:
        with logged_errors() as errors:
            if self._has_choice:
                best = best_for(self.profiles(context.engine), {name: feed[name].shape for name in feed})
                if best not in (None, context.active_optimization_profile):
                    context.set_optimization_profile_async(best, self._stream.handle)
                    self._stream.synchronize()
            for name, buffer in self.inputs.items():
                shape = feed[name].shape
                buffer.stage(feed[name])
                if not self._bind_input(context, name, shape):
                    raise ValueError(
                        failure(f"the engine refuses the shape {list(shape)} for {name}", errors)
                    )
            for name in self.outputs:
                self._bind_output(context, name, errors)
            if errors:
                raise ValueError(failure("the engine refuses these inputs", errors))

    def upload(self) -> None:
        for buffer in self.inputs.values():
            buffer.upload()

    def poison(self) -> None:
        for buffer in self.outputs.values():
            buffer.poison()

    def download(self) -> None:
        for buffer in self.outputs.values():
            buffer.download()

    def read(self) -> Tensors:
        return {name: buffer.read() for name, buffer in self.outputs.items()}


def output_shape(shape: trt.Dims, errors: list[str]) -> tuple[int, ...]:
    if errors:  # The shape then has a negative rank, which Python cannot even print.
        raise ValueError(failure("the engine refuses these inputs", errors))
    return tuple(shape)
