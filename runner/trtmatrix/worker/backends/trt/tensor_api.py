"""Inputs and outputs by name: TensorRT from 8.5, and TensorRT-RTX."""

from __future__ import annotations

from typing import Iterator

from ... import cuda
from .bindings import Bindings, Port, output_shape
from .buffers import Buffer
from .library import trt


class _Allocator(trt.IOutputAllocator):  # type: ignore[misc, unused-ignore]
    """For an output whose shape depends on the data, and so is known only in the middle of a run."""

    def __init__(self, buffer: Buffer) -> None:
        trt.IOutputAllocator.__init__(self)
        self._buffer = buffer
        self.shape: tuple[int, ...] = (0,)

    def reallocate_output(self, name: str, memory: int, size: int, alignment: int) -> int:
        if max(size, 1) > self._buffer.capacity:
            self._buffer.reserve(size)
            self._buffer.poison()
        return self._buffer.address

    def reallocate_output_async(self, name: str, memory: int, size: int, alignment: int, stream: int) -> int:
        return self.reallocate_output(name, memory, size, alignment)

    def notify_shape(self, name: str, shape: trt.Dims) -> None:
        self.shape = tuple(shape)


class ByName(Bindings):
    def __init__(self, engine: trt.ICudaEngine, device: cuda.Device, stream: cuda.Stream) -> None:
        super().__init__(engine, device, stream)
        self._allocators: dict[str, _Allocator] = {}

    def _ports(self, engine: trt.ICudaEngine) -> Iterator[Port]:
        for index in range(engine.num_io_tensors):
            name = engine.get_tensor_name(index)
            is_input = engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT
            dtype, location = engine.get_tensor_dtype(name), engine.get_tensor_location(name)
            yield Port(name, is_input, dtype, location, engine.get_tensor_format(name))

    def _range(self, engine: trt.ICudaEngine, name: str, profile: int) -> list[trt.Dims] | None:
        dynamic = -1 in tuple(engine.get_tensor_shape(name))
        return list(engine.get_tensor_profile_shape(name, profile)) if dynamic else None

    def _bind_input(self, context: trt.IExecutionContext, name: str, shape: tuple[int, ...]) -> bool:
        # After a change of profile, the shapes must be set even if they are the same.
        stale = self._has_choice and -1 in tuple(context.engine.get_tensor_shape(name))
        if (stale or tuple(context.get_tensor_shape(name)) != shape) and not context.set_input_shape(
            name, shape
        ):
            return False
        context.set_tensor_address(name, self.inputs[name].address)
        return True

    def _bind_output(self, context: trt.IExecutionContext, name: str, errors: list[str]) -> None:
        buffer = self.outputs[name]
        if name not in self._allocators:
            shape = output_shape(context.get_tensor_shape(name), errors)
            if -1 not in shape:
                buffer.reshape(shape)
                context.set_tensor_address(name, buffer.address)
                return
            self._allocators[name] = _Allocator(buffer)
        context.set_output_allocator(name, self._allocators[name])

    def enqueue(self, context: trt.IExecutionContext, stream: cuda.Stream) -> bool:
        return bool(context.execute_async_v3(stream.handle))

    @property
    def data_dependent(self) -> bool:
        return bool(self._allocators)

    def poison(self) -> None:
        super().poison()
        for allocator in self._allocators.values():
            allocator.shape = (0,)

    def download(self) -> None:
        for name, allocator in self._allocators.items():
            self.outputs[name].reshape(allocator.shape)
        super().download()
