"""The architectures, each with two batches of inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from types import MethodType

import numpy as np
import torch
import transformers as hf

from benchmarks.faults import samples
from benchmarks.faults.detectors import SmallDetector, best_boxes, pretrained_detr, suppressed
from trtmatrix.worker.tensors import Tensors


@dataclass
class Network:
    module: torch.nn.Module
    call: Callable[..., dict[str, torch.Tensor]]
    """Takes the module, and the inputs by name."""
    inputs: Tensors

    @property
    def batches(self) -> list[Tensors]:
        return [{name: np.split(array, 2)[half] for name, array in self.inputs.items()} for half in (0, 1)]


def _load(kind: type, repository: str) -> torch.nn.Module:
    return kind.from_pretrained(repository, attn_implementation="eager")


def _classify(module, **inputs):
    logits = module(*inputs.values()).logits
    return {"logits": logits, "probabilities": logits.softmax(-1), "label": logits.argmax(-1)}


def _fitted(module: torch.nn.Module, pixels: np.ndarray) -> torch.nn.Module:
    """With its normalisations fitted to the data, an untrained network amplifies every rounding error."""
    torch.optim.swa_utils.update_bn([torch.from_numpy(pixels)], module)
    return module


def resnet() -> Network:
    module = _load(hf.ResNetForImageClassification, "microsoft/resnet-50")
    return Network(module, _classify, {"pixels": samples.photographs(224)})


def untrained_resnet() -> Network:
    pixels = samples.photographs(96)
    module = hf.ResNetForImageClassification(hf.ResNetConfig(num_labels=100, depths=[2, 2, 2, 2]))
    return Network(_fitted(module, pixels), _classify, {"pixels": pixels})


def vit() -> Network:
    def call(module, pixels):
        return {"tokens": module(pixels).last_hidden_state}

    module = _load(hf.Dinov2Model, "facebook/dinov2-small")
    pixels, embeddings = samples.photographs(112), module.embeddings
    # The positions are resized once, since no runtime resizes bicubically in every precision.
    positions = embeddings.interpolate_pos_encoding(torch.zeros(1, 65, 384), 112, 112)
    embeddings.position_embeddings = torch.nn.Parameter(positions)
    embeddings.interpolate_pos_encoding = MethodType(lambda self, *_: self.position_embeddings, embeddings)
    return Network(module, call, {"pixels": pixels})


def _detr(choose: Callable) -> Network:
    def call(module, pixels):
        found = module(pixels)
        centres, sizes = found.pred_boxes.split(2, -1)
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], -1) * 256
        return choose(boxes, found.logits.softmax(-1)[..., :-1])

    return Network(pretrained_detr(), call, {"pixels": samples.photographs(256)[::2]})


def detr() -> Network:
    return _detr(best_boxes)


def detr_with_nms() -> Network:
    return _detr(suppressed)


def untrained_detector() -> Network:
    pixels = samples.photographs(128)[:2]
    return Network(SmallDetector(), lambda module, pixels: suppressed(*module(pixels)), {"pixels": pixels})


def minilm() -> Network:
    def call(module, ids, mask):
        tokens = module(ids, mask).last_hidden_state
        return {"embedding": (tokens * mask[..., None]).sum(1) / mask.sum(1, keepdim=True), "tokens": tokens}

    name = "sentence-transformers/all-MiniLM-L6-v2"
    return Network(_load(hf.BertModel, name), call, samples.sentences(name))


def sentiment() -> Network:
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    return Network(_load(hf.DistilBertForSequenceClassification, name), _classify, samples.sentences(name))


def t5_encoder() -> Network:
    def call(module, ids, mask):
        return {"tokens": module(ids, mask).last_hidden_state}

    name = "google-t5/t5-small"
    return Network(_load(hf.T5EncoderModel, name), call, samples.sentences(name))


def gpt2() -> Network:
    def call(module, ids, keys, values):
        cache = hf.DynamicCache()
        for layer in range(6):
            cache.update(keys[:, layer], values[:, layer], layer)
        logits = module(ids, past_key_values=cache).logits[:, -1]
        return {"logits": logits, "next": logits.argmax(-1), "last_keys": cache.layers[-1].keys}

    name = "distilbert/distilgpt2"
    module = _load(hf.GPT2LMHeadModel, name)
    ids = samples.sentences(name, truncation=True, max_length=16)["ids"]
    layers = module(torch.from_numpy(ids[:, :-1])).past_key_values.layers
    past = {part: np.stack([getattr(layer, part) for layer in layers], 1) for part in ("keys", "values")}
    return Network(module, call, {"ids": ids[:, -1:]} | past)


def whisper() -> Network:
    """With a window of 3 s instead of 30."""

    def call(module, features, ids):
        causal = torch.full((1, 1, 4, 4), -torch.inf).triu(1).to(features.dtype)
        return {"logits": module(features, None, ids, causal, use_cache=False).logits}

    name = "openai/whisper-tiny"
    module = _load(hf.WhisperForConditionalGeneration, name)
    encoder, module.config.max_source_positions = module.model.encoder, 150
    encoder.embed_positions = torch.nn.Embedding.from_pretrained(encoder.embed_positions.weight[:150].clone())
    english = np.array([[50258, 50259, 50359, 50363]] * 2)
    return Network(module, call, {"features": _spectra()[..., :300], "ids": english})


def _spectra() -> np.ndarray:
    return np.array(hf.WhisperFeatureExtractor()(list(samples.speech()), sampling_rate=16000).input_features)


def wav2vec2() -> Network:
    sound = samples.speech()
    # Its last attention scores overflow FP16 unless the kernel is fused.
    module = hf.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h", attn_implementation="sdpa")
    torch.nn.utils.parametrize.remove_parametrizations(module.wav2vec2.encoder.pos_conv_embed.conv, "weight")
    return Network(module, _classify, {"sound": sound / sound.std()})


def untrained_vocoder() -> Network:
    module = hf.SpeechT5HifiGan(
        hf.SpeechT5HifiGanConfig(upsample_initial_channel=128, normalize_before=False)
    )
    for layer in module.modules():
        if isinstance(layer, torch.nn.Conv1d | torch.nn.ConvTranspose1d):
            layer.reset_parameters()
    inputs = {"spectrum": _spectra()[..., :40].transpose(0, 2, 1).copy()}
    return Network(module, lambda module, spectrum: {"sound": module(spectrum)}, inputs)


NETWORKS = {
    make.__name__.replace("_", "-"): make
    for make in (
        *(resnet, untrained_resnet, vit, detr, detr_with_nms, untrained_detector),
        *(minilm, sentiment, t5_encoder, gpt2, whisper, wav2vec2, untrained_vocoder),
    )
}
