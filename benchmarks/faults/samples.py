"""Photographs, sentences and speech for the models."""

import json
from functools import cache

import numpy as np
import onnxruntime
import skimage.data
from PIL import Image, ImageOps
from scipy.signal import resample_poly
from transformers import AutoTokenizer

from trtmatrix.prepare.hub import download

VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
_PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket")
_SENTENCES = (
    "The new engine gives the same answers as the old one, and it needs half the time to do so.",
    "Nobody expected rain, so the whole harvest was left standing in the fields for another week.",
    "A dull and clumsy film that wastes a fine cast on a story which we have all heard before.",
    "She opened the window, looked down at the harbour and counted the ships that had come in.",
)
_PHONEMES = ("ðə nˈuː ˈɛndʒɪn ɪz fˈæst.", "ʃiː ˈoʊpənd ðə wˈɪndoʊ.")  # noqa: RUF001


def photographs(side: int) -> np.ndarray:
    pictures = (Image.fromarray(getattr(skimage.data, name)()) for name in _PHOTOGRAPHS)
    pixels = np.stack([ImageOps.fit(picture, (side, side)) for picture in pictures]) / 255
    return ((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(0, 3, 1, 2).astype("f")


def sentences(repository: str, **options: object) -> dict[str, np.ndarray]:
    tokenizer = AutoTokenizer.from_pretrained(repository)
    tokens = tokenizer(list(_SENTENCES), return_tensors="np", **(options or {"padding": True}))
    return {"ids": tokens["input_ids"], "mask": tokens["attention_mask"]}


def phonemes() -> list[dict[str, np.ndarray]]:
    """Inputs of the voice, with its noise switched off."""
    table = json.loads(download(VOICE[0], f"{VOICE[1]}.json").read_bytes())["phoneme_id_map"]
    texts = ([table[sign][0] for sign in "_".join(f"^{text}$")] for text in _PHONEMES)
    scales = np.array([0, 1, 0], "f")
    return [
        {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales} for ids in texts
    ]


@cache
def speech() -> np.ndarray:
    """Two sentences of 1.5 s at 16 kHz."""
    voice = onnxruntime.InferenceSession(download(*VOICE))
    sounds = (resample_poly(voice.run(None, feed)[0].ravel(), 320, 441) for feed in phonemes())
    return np.stack([np.resize(sound, 24000) for sound in sounds]).astype("f")
