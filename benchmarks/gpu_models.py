"""Writes four more models for `gpu_matrix --models`. Their weights are random, which costs no less time.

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
    export("deit-tiny", timm.create_model("deit_tiny_patch16_224"), pixels)
    # timm would start each block's scale near zero, and every picture would give the same output.
    export("dinov2-small", timm.create_model("vit_small_patch14_dinov2", img_size=224, init_values=1), pixels)
    tiny = WhisperConfig(attn_implementation="eager")  # The default sizes are Whisper-tiny's.
    export("whisper-tiny-encoder", WhisperModel(tiny).encoder, torch.randn(1, 80, 3000))
