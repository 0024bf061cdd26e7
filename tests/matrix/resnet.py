"""Pretrained ResNet-50 (timm's resnet50.a1_in1k) as an ONNX graph, with real photographs, without PyTorch."""

import numpy as np
import onnx
import skimage.data
from onnx import helper, numpy_helper
from PIL import Image, ImageOps
from safetensors.numpy import load_file

from trtmatrix.prepare.hub import download

PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket", "camera", "coins", "brick", "hubble_deep_field")


def write_resnet(folder):
    """Returns the model's settings."""
    state = load_file(download("timm/resnet50.a1_in1k", "model.safetensors"))
    nodes, weights = [], {"fc.weight": state["fc.weight"], "fc.bias": state["fc.bias"]}

    def add(op, *inputs, **attributes):
        nodes.append(helper.make_node(op, inputs, [name := f"{op}_{len(nodes)}"], name, **attributes))
        return name

    def convolve(x, conv, norm, stride=1):
        scale = state[f"{norm}.weight"] / np.sqrt(state[f"{norm}.running_var"] + 1e-5)
        weights[conv] = state[f"{conv}.weight"] * scale[:, None, None, None]
        weights[norm] = state[f"{norm}.bias"] - state[f"{norm}.running_mean"] * scale
        return add("Conv", x, conv, norm, strides=[stride] * 2, pads=[weights[conv].shape[-1] // 2] * 4)

    x = add("Relu", convolve("input", "conv1", "bn1", 2))
    x = add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, blocks in enumerate((3, 4, 6, 3), 1):
        for block in range(blocks):
            at, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
            y = add("Relu", convolve(x, f"{at}.conv1", f"{at}.bn1"))
            y = add("Relu", convolve(y, f"{at}.conv2", f"{at}.bn2", stride))
            skip = x if block else convolve(x, f"{at}.downsample.0", f"{at}.downsample.1", stride)
            x = add("Relu", add("Add", convolve(y, f"{at}.conv3", f"{at}.bn3"), skip))
    x = add("Gemm", add("Flatten", add("GlobalAveragePool", x)), "fc.weight", "fc.bias", transB=1)
    graph = helper.make_graph(
        nodes,
        "resnet50",
        [helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, ["batch", 1000])],
        [numpy_helper.from_array(array.astype(np.float32), name) for name, array in weights.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, folder / "resnet50.onnx")
    (folder / "photographs").mkdir()
    for name in PHOTOGRAPHS:
        picture = ImageOps.fit(Image.fromarray(getattr(skimage.data, name)()), (224, 224))
        picture.save(folder / "photographs" / f"{name}.png")
    inputs = {"images": "photographs", "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
    return {"path": "resnet50.onnx", "inputs": inputs, "shapes": {"b2": {"input": [2, 3, 224, 224]}}}
