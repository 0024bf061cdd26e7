"""Exports a network, and runs it in PyTorch in each floating-point precision."""

import copy
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from benchmarks.faults.models import Network
from trtmatrix.worker.tensors import Tensors

_LAYERS = (functional.linear, functional.conv1d, functional.conv2d)
_PRODUCTS = (*_LAYERS, functional.conv_transpose1d, torch.matmul, torch.Tensor.matmul, torch.bmm, torch.addmm)
_PRODUCTS += (functional.scaled_dot_product_attention,)
_SUMMED_AT_ONCE = 16


class _ShortOperands(TorchFunctionMode):
    """Keeps fewer bits of a product's operands."""

    def __init__(self, bits: int) -> None:
        super().__init__()
        self._unit = 1 << (24 - bits)

    def __torch_function__(self, function, types, arguments=(), options=None):
        if function in _PRODUCTS:
            operands = (1, 2) if function is torch.addmm else (0, 1)
            arguments = [self._short(each) if at in operands else each for at, each in enumerate(arguments)]
        return function(*arguments, **options or {})

    def _short(self, operand: torch.Tensor) -> torch.Tensor:
        return ((operand.view(torch.int32) + self._unit // 2) & -self._unit).view(torch.float32)


class _Fp16Sums(TorchFunctionMode):
    """Some GPU kernels keep a layer's running sum in FP16."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        if function is torch.addmm:
            function, arguments = functional.linear, (arguments[1], arguments[2].T, arguments[0])
        axis = -1 if function is functional.linear else 1
        if function not in _LAYERS or arguments[0].shape[axis] != arguments[1].shape[1]:
            return function(*arguments, **options or {})
        data, weights, bias, *rest = arguments
        total, bias = 0, None if bias is None else bias.float()
        parts = data.float().split(_SUMMED_AT_ONCE, axis), weights.float().split(_SUMMED_AT_ONCE, 1)
        for operands in zip(*parts, strict=True):
            total, bias = (total + function(*operands, bias, *rest)).half(), None
        return total


RUNS = {
    ("fp32 CPU", "PyTorch"): (torch.float32, nullcontext),
    ("fp32 GPU", "PyTorch"): (torch.float32, partial(_ShortOperands, 17)),
    ("fp32 GPU", "PyTorch, all bits"): (torch.float32, nullcontext),
    ("tf32", "PyTorch"): (torch.float32, partial(_ShortOperands, 11)),
    ("tf32", "PyTorch, all bits"): (torch.float32, nullcontext),
    ("fp16", "PyTorch"): (torch.float16, nullcontext),
    ("fp16", "PyTorch, sums in FP16"): (torch.float16, _Fp16Sums),
    ("bf16", "PyTorch"): (torch.bfloat16, nullcontext),
}


def run(network: Network, dtype: torch.dtype, mode: Callable) -> list[Tensors]:
    module, results = copy.deepcopy(network.module).eval().to(dtype), []
    for batch in network.batches:
        with mode():
            outputs = network.call(module, **{name: _as(dtype, torch.tensor(a)) for name, a in batch.items()})
        results.append({name: np.array(_as(torch.float32, each)) for name, each in outputs.items()})
    return results


def export(network: Network, file: Path) -> None:
    feed = {name: torch.tensor(array) for name, array in network.batches[0].items()}

    class Whole(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.module = network.module

        def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
            return tuple(network.call(self.module, **dict(zip(feed, inputs, strict=True))).values())

    whole = Whole().eval()
    names = {"input_names": list(feed), "output_names": list(network.call(network.module, **feed))}
    torch.onnx.export(whole, tuple(feed.values()), file, opset_version=17, dynamo=False, **names)


def _as(dtype: torch.dtype, tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(dtype) if tensor.is_floating_point() else tensor
