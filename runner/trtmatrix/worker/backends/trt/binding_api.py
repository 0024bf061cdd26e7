"""Inputs and outputs by index: TensorRT 8.0 to 8.4."""

from __future__ import annotations

from typing import Iterator

from ... import cuda
from .bindings import Bindings, Port, output_shape
from .library import trt


class ByIndex(Bindings):
    """Each optimisation profile has all the tensors anew, with indices that follow the last one's."""

    def __init__(self, engine: trt.ICudaEngine, device: cuda.Device, stream: cuda.Stream) -> None:
        each = engine.num_bindings // engine.num_optimization_profiles
        self._indices = {engine.get_binding_name(index): index for index in range(each)}
        self._holds_shape = {name: engine.is_shape_binding(index) for name, index in self._indices.items()}
        self._addresses = [0] * engine.num_bindings
        super().__init__(engine, device, stream)

    def _ports(self, engine: trt.ICudaEngine) -> Iterator[Port]:
        for name, index in self._indices.items():
            is_input = engine.binding_is_input(index)
            dtype, location = engine.get_binding_dtype(index), engine.get_location(index)
            yield Port(name, is_input, dtype, location, engine.get_binding_format(index))

    def _range(self, engine: trt.ICudaEngine, name: str, profile: int) -> list[trt.Dims] | None:
        dynamic = -1 in tuple(engine.get_binding_shape(self._indices[name]))
        index = self._indices[name] + profile * len(self._indices)
        return list(engine.get_profile_shape(profile, index)) if dynamic else None

    def _index(self, context: trt.IExecutionContext, name: str) -> int:
        profile = context.active_optimization_profile if self._has_choice else 0
        return int(self._indices[name] + profile * len(self._indices))

    def _bind_input(self, context: trt.IExecutionContext, name: str, shape: tuple[int, ...]) -> bool:
        index, buffer = self._index(context, name), self.inputs[name]
        self._addresses[index] = buffer.address
        stale = self._has_choice and -1 in tuple(context.engine.get_binding_shape(index))
        if (stale or tuple(context.get_binding_shape(index)) != shape) and not context.set_binding_shape(
            index, shape
        ):
            return False
        return not self._holds_shape[name] or context.set_shape_input(index, buffer.read().ravel().tolist())

    def _bind_output(self, context: trt.IExecutionContext, name: str, errors: list[str]) -> None:
        index, buffer = self._index(context, name), self.outputs[name]
        buffer.reshape(output_shape(context.get_binding_shape(index), errors))
        self._addresses[index] = buffer.address

    def enqueue(self, context: trt.IExecutionContext, stream: cuda.Stream) -> bool:
        return bool(context.execute_async_v2(self._addresses, stream.handle))
