"""Detectors and their post-processing, for one picture at a time and without torchvision."""

import re
from itertools import pairwise

import torch
import transformers as hf
from safetensors.torch import load_file

from trtmatrix.prepare.hub import download

_KEPT, _IOU, _LEAST_SCORE = 20, 0.5, 0.05


class _Suppress(torch.autograd.Function):
    """ONNX's NonMaxSuppression for one class."""

    @staticmethod
    def forward(_, boxes, scores):
        boxes, scores, kept = boxes[0].float(), scores[0, 0].float(), []
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
        for index in scores.argsort(descending=True, stable=True).tolist():
            if len(kept) == _KEPT or scores[index] <= _LEAST_SCORE:
                break
            sides = boxes[kept, 2:].minimum(boxes[index, 2:]) - boxes[kept, :2].maximum(boxes[index, :2])
            shared = sides.clamp(0).prod(1)
            if (shared <= _IOU * (areas[kept] + areas[index] - shared)).all():
                kept.append(index)
        return torch.tensor([[0, 0, index] for index in kept])

    @staticmethod
    def symbolic(graph, boxes, scores):
        limits = (graph.op("Constant", value_t=torch.tensor([each])) for each in (_KEPT, _IOU, _LEAST_SCORE))
        return graph.op("NonMaxSuppression", boxes, scores, *limits)


def suppressed(boxes: torch.Tensor, chances: torch.Tensor) -> dict[str, torch.Tensor]:
    scores, classes = chances.max(-1)
    rows = _Suppress.apply(boxes, scores[:, None])[:, 2]
    return {"boxes": boxes[0][rows], "scores": scores[0][rows], "classes": classes[0][rows]}


def best_boxes(boxes: torch.Tensor, chances: torch.Tensor) -> dict[str, torch.Tensor]:
    classes = int(chances.shape[-1])
    scores, picks = chances.flatten(1).topk(_KEPT)
    return {"boxes": boxes[0][picks // classes], "scores": scores, "classes": picks % classes}


def pretrained_detr() -> torch.nn.Module:
    """Its backbone is stored under the names of timm, which needs torchvision."""
    name = "facebook/detr-resnet-50"
    config = hf.DetrConfig.from_pretrained(name)
    config.backbone_config = hf.ResNetConfig(out_features=["stage4"])
    module = hf.DetrForObjectDetection.from_pretrained(name, config=config, attn_implementation="eager")
    backbone = {
        _renamed(key.partition("conv_encoder.model.")[2]): weights
        for key, weights in load_file(download(name, "model.safetensors")).items()
        if "conv_encoder" in key and "num_batches" not in key
    }
    module.model.backbone.model.load_state_dict(backbone)
    return module


def _renamed(key: str) -> str:
    key = key.replace("downsample.0", "shortcut.convolution").replace(
        "downsample.1", "shortcut.normalization"
    )
    key = re.sub(r"^(conv|bn)1", r"embedder.embedder.\1", key)
    key = re.sub(r"^layer(\d)", lambda found: f"encoder.stages.{int(found[1]) - 1}.layers", key)
    key = re.sub(r"(conv|bn)(\d)", lambda found: f"layer.{int(found[2]) - 1}.{found[1]}", key)
    return key.replace(".conv.", ".convolution.").replace(".bn.", ".normalization.")


class SmallDetector(torch.nn.Module):
    """Untrained, it scores all its boxes nearly alike."""

    def __init__(self) -> None:
        super().__init__()
        widths = (3, 16, 32, 64)
        steps = (torch.nn.Conv2d(a, b, 3, 2, 1) for a, b in pairwise(widths))
        self.body = torch.nn.Sequential(*(layer for step in steps for layer in (step, torch.nn.SiLU())))
        self.head = torch.nn.Conv2d(64, 4 + 10, 1)
        self.register_buffer("grid", torch.cartesian_prod(torch.arange(16.0), torch.arange(16.0)) * 8)

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        rows = self.head(self.body(pixels)).sigmoid().flatten(2).transpose(1, 2)
        shifts, sizes, chances = rows.split([2, 2, 10], -1)
        corners = self.grid + 8 * shifts
        return torch.cat([corners, corners + 64 * sizes], -1), chances
