"""Outputs of runtimes that have no fault. None of them shares code with the rounding probes."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import onnx
import onnxruntime
from onnxruntime import quantization

from trtmatrix.core.cells import Method, Precision
from trtmatrix.prepare.materials import Materials
from trtmatrix.worker import tensors
from trtmatrix.worker.tensors import Tensors

_STORED = {"Conv", "ConvTranspose", "Gemm", "LayerNormalization", "Softmax", "Erf", "Tanh", "Sigmoid"}


@dataclass(frozen=True)
class Kind:
    """A kind of cell."""

    precision: Precision
    method: Method = "graph"
    device: str = "gpu"


KINDS = {
    "fp32 CPU": Kind("fp32", device="cpu"),
    "fp32 GPU": Kind("fp32"),
    "tf32": Kind("tf32"),
    "fp16": Kind("fp16"),
    "bf16": Kind("bf16"),
    "int8 CPU": Kind("int8", device="cpu"),
    "int8 GPU": Kind("int8"),
    "int8 flags": Kind("int8", "flags"),
}


def runs(materials: Materials, name: str, cell: str) -> dict[str, list[Tensors]]:
    """Each runtime's outputs for every batch. The first is the one that faults are planted in."""
    kind, folder = KINDS[cell], Path(materials.settings.models[name].path).with_name(cell)
    found = {each.name: each for each in sorted(folder.glob("*"))}
    feeds = [tensors.load(batch.inputs) for batch in materials.dataset(name, "default").batches]
    for runtime, edit in _forms(kind, feeds):
        graph = materials.variant(name, kind.precision if kind.method == "graph" else "fp32", "default")

        def make(entry: Path, graph=graph, edit=edit) -> None:
            session = onnxruntime.InferenceSession(edit(graph.path, entry / "model.onnx"))
            names = [output.name for output in session.get_outputs()]
            for index, feed in enumerate(feeds):
                tensors.save(entry / str(index), dict(zip(names, session.run(None, feed), strict=True)))
            (entry / "model.onnx").unlink(missing_ok=True)

        found[runtime] = materials.cache.entry("healthy", (graph.digest, runtime), make)
    return {
        runtime: [tensors.load(place / str(index)) for index in range(len(feeds))]
        for runtime, place in found.items()
    }


def _forms(kind: Kind, feeds: list[Tensors]) -> Iterator[tuple]:
    def calibrated(source: Path, file: Path) -> Path:
        batches = iter(feeds)
        quantization.quantize_static(
            source,
            file,
            SimpleNamespace(get_next=lambda: next(batches, None)),
            op_types_to_quantize=(layers := ["Conv", "ConvTranspose", "Gemm", "MatMul"]),
            per_channel=True,
            # The same steps as signed ones, whose sums would saturate on a processor without VNNI.
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QUInt8,
            extra_options={
                "ActivationSymmetric": True,
                "WeightSymmetric": True,
                "QuantizeBias": False,
                "MatMulConstBOnly": True,
                "OpTypesToExcludeOutputQuantization": layers,
            },
        )
        return file

    if kind.method == "flags":
        yield "ONNX Runtime's quantizer", calibrated
    if (kind.precision, kind.method, kind.device) == ("int8", "graph", "gpu"):
        yield "ONNX Runtime, FP16 layers", _fp16_between_layers
    if kind.method == "graph" and (kind.device == "cpu" or kind.precision in ("fp16", "int8")):
        yield "ONNX Runtime", lambda source, _: source


def _fp16_between_layers(source: Path, file: Path) -> Path:
    """What each layer and activation gives is stored in FP16."""
    model = onnx.shape_inference.infer_shapes(onnx.load(source))
    floats = {
        v.name for v in model.graph.value_info if v.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
    }
    weights, nodes = {node.output[0] for node in model.graph.node if node.op_type == "DequantizeLinear"}, []
    for node in model.graph.node:
        nodes.append(node)
        stored = node.op_type in _STORED or (node.op_type == "MatMul" and node.input[1] in weights)
        if stored and (name := node.output[0]) in floats:
            node.output[0] = f"{name}/wide"
            nodes.append(onnx.helper.make_node("Cast", [f"{name}/wide"], [f"{name}/half"], to=10))
            nodes.append(onnx.helper.make_node("Cast", [f"{name}/half"], [name], to=1))
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    onnx.save(model, file)
    return file
