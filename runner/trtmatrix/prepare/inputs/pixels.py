"""Gives a picture's pixels on a scale of 0 to 255, and refuses those that have no known place on it."""

import re

import numpy as np
from PIL import Image, ImageFile, ImageOps
from PIL.ExifTags import Base as Tag

_UNSIGNED, _WHITE_IS_ZERO = 1, 0  # TIFF's codes.
_ADVICE = "Save it with 8 bits, or give its values as a .npy file or from a generator."


def upright_pixels(stored: ImageFile.ImageFile, grey: bool) -> Image.Image:
    """In mode L or RGB, or F for grey of more than 8 bits. Raises ValueError."""
    tags = getattr(stored, "tag_v2", {})
    bits = max(tags.get(Tag.BitsPerSample, (16,)))
    if stored.mode == "F" or bits > 16 or set(tags.get(Tag.SampleFormat, ())) - {_UNSIGNED}:
        raise ValueError(f"its pixels are floats, signed or of 32 bits, so white has no set value. {_ADVICE}")
    deep_colour = any(re.search(r";16[LBN]", str(tile[3])) for tile in stored.tile)
    picture = ImageOps.exif_transpose(stored)
    if picture.mode.startswith("I"):  # Converting would clip 16 bits instead of scaling them.
        values = np.asarray(picture, np.float32)
        _refuse_eight_bits_in_sixteen(bits == 16 and 0 < float(values.max()) <= 255)
        if tags.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO:
            values = 2**bits - 1 - values
        return Image.fromarray(values / np.float32((2**bits - 1) / 255))
    with_alpha = picture.convert("RGBA")
    if picture.has_transparency_data or deep_colour:
        *colours, alpha = np.asarray(with_alpha.getextrema())
        _refuse_eight_bits_in_sixteen(deep_colour and not np.any(colours))
        if np.ptp(alpha) and not np.ptp(colours, axis=1).any():
            raise ValueError("all that it shows is in its alpha, which is dropped. Put it on a background.")
    return with_alpha.convert("L" if grey else "RGB")


def _refuse_eight_bits_in_sixteen(found: bool) -> None:
    if found:
        raise ValueError(f"it has 16 bits and no value above 255, so it would be black. {_ADVICE}")
