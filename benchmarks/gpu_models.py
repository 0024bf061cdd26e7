"""Writes three more models for `gpu_matrix --models`. Their weights are random, which costs no less time.

python -m benchmarks.gpu_models
"""

import timm
import torch
from transformers import WhisperConfig, WhisperModel

from examples.gpu.make_models import export, photographs

if __name__ == "__main__":
    torch.manual_seed(0)
    convnext = timm.create_model("convnext_atto")
    pixels = photographs(convnext)
    export("convnext-atto", convnext, pixels)
    export("dinov2-small", timm.create_model("vit_small_patch14_dinov2", img_size=224), pixels)
    tiny = WhisperConfig(attn_implementation="eager")  # The default sizes are Whisper-tiny's.
    export("whisper-tiny-encoder", WhisperModel(tiny).encoder, torch.randn(1, 80, 3000))
