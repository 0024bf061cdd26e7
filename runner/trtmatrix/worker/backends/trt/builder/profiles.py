"""The optimisation profiles of a network with dynamic inputs."""

from __future__ import annotations

from ....shape_ranges import Ranges
from ....tensors import Tensors
from ..library import trt


def inputs_of(network: trt.INetworkDefinition) -> list[trt.ITensor]:
    return [network.get_input(index) for index in range(network.num_inputs)]


def outputs_of(network: trt.INetworkDefinition) -> list[trt.ITensor]:
    return [network.get_output(index) for index in range(network.num_outputs)]


def dynamic_ranges(network: trt.INetworkDefinition, ranges: Ranges, sample: Tensors) -> Ranges:
    """Of the inputs that need one. An input whose values are a shape is fixed at the sample's values."""
    return {
        tensor.name: [sample[tensor.name].ravel().tolist()] * 3
        if tensor.is_shape_tensor
        else ranges[tensor.name]
        for tensor in inputs_of(network)
        if tensor.is_shape_tensor or -1 in tuple(tensor.shape)
    }


def is_data_dependent(network: trt.INetworkDefinition) -> bool:
    kinds = {network.get_layer(index).type.name for index in range(network.num_layers)}
    return not kinds.isdisjoint(("NMS", "NON_ZERO"))


def fixed_ranges(network: trt.INetworkDefinition) -> Ranges:
    """For a static network."""
    return {tensor.name: [tensor.shape] * 3 for tensor in inputs_of(network)}


def make_profile(
    builder: trt.Builder, network: trt.INetworkDefinition, ranges: Ranges
) -> trt.IOptimizationProfile:
    profile = builder.create_optimization_profile()
    holds_shape = {tensor.name for tensor in inputs_of(network) if tensor.is_shape_tensor}
    for name, (smallest, usual, largest) in ranges.items():
        if name in holds_shape:
            profile.set_shape_input(name, smallest, usual, largest)
        else:
            profile.set_shape(name, tuple(smallest), tuple(usual), tuple(largest))
    return profile
