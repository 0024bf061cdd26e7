"""Turns a folder of pictures into one input, in the layout that the model has."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile

from trtmatrix.config.settings import Images
from trtmatrix.core.errors import InputError
from trtmatrix.graph.staged import TensorSpec
from trtmatrix.prepare.inputs.arrays import Array
from trtmatrix.prepare.inputs.files import Listing, Sample, contents, visible
from trtmatrix.prepare.inputs.pixels import upright_pixels
from trtmatrix.prepare.inputs.shapes import show
from trtmatrix.store.user_files import check_file

_SUFFIXES = {
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif"),
    *(".webp", ".tif", ".tiff", ".ppm", ".pgm", ".avif"),
}
_QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations.


def list_pictures(folder: Path) -> Listing:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    return {str(file.relative_to(folder)): [file] for file in visible(_below(folder, ()))}


def _below(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Follows links to folders, which rglob does not, unless they lead back up."""
    real = folder.resolve()
    if any(parent.is_relative_to(real) for parent in above):
        return
    for child in contents(folder):
        if child.is_dir():
            yield from _below(child, (*above, real))
        elif child.suffix.lower() in _SUFFIXES:
            yield child


def read_pictures(listing: Listing, how: Images, specs: Sequence[TensorSpec]) -> list[Sample]:
    if len(specs) != 1:
        raise InputError(f"pictures fill one input, and the model has {len(specs)}. Use a Python generator.")
    spec = specs[0]
    axes = spec.shape[-3:] if spec.shape and len(spec.shape) in (3, 4) else (None,) * 3
    first = axes[0] in (1, 3) and not (axes[0] == 1 and axes[2] == 3)
    channels, height, width = axes if first else (axes[2], *axes[:2])
    if channels not in (1, 3):
        raise InputError(
            f"'{spec.name}' is {show(spec.shape)}, but pictures need NCHW or NHWC with 1 or 3 channels. "
            "If its axes are dynamic, give them under shapes."
        )
    if {len(how.mean), len(how.std)} - {1, channels}:
        raise InputError(f"mean and std need one value, or one for each of the {channels} channels.")
    whole = np.dtype(spec.dtype).kind != "f"
    if whole and how.scale == Images.model_fields["scale"].default:
        how = how.model_copy(update={"scale": 1.0})

    samples = []
    for name, (file,) in listing.items():
        check_file(file)
        fixed = isinstance(width, int) and isinstance(height, int)
        natural = (how.resize, how.resize) if how.resize else (0, 0) if fixed else _upright_size(file)
        size = (
            width if isinstance(width, int) else natural[0],
            height if isinstance(height, int) else natural[1],
        )
        shape = (int(channels), size[1], size[0]) if first else (size[1], size[0], int(channels))
        array = Array.lazy(shape, partial(_decode, file, how, size, int(channels), first, whole))
        samples.append(Sample(name, {spec.name: array.as_row() if len(spec.shape or ()) == 4 else array}))
    return samples


def _upright_size(file: Path) -> tuple[int, int]:
    with _open(file) as picture:
        turned = picture.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
        return picture.size[::-1] if turned else picture.size


def _decode(
    file: Path, how: Images, size: tuple[int, int], channels: int, channels_first: bool, whole: bool
) -> np.ndarray:
    with _open(file) as stored:
        picture = upright_pixels(stored, grey=channels == 1)
    if how.resize:
        shorter = min(picture.size)
        scaled = (picture.width * how.resize // shorter, picture.height * how.resize // shorter)
        left, top = round((scaled[0] - size[0]) / 2), round((scaled[1] - size[1]) / 2)
        if left < 0 or top < 0:
            raise InputError(
                f"resize: {how.resize} leaves {file} smaller than the input's {size[1]}×{size[0]}."
            )
        picture = picture.resize(scaled, Image.Resampling.BILINEAR).crop(
            (left, top, left + size[0], top + size[1])
        )
    else:
        picture = picture.resize(size, Image.Resampling.BILINEAR)
    pixels = np.atleast_3d(np.asarray(picture, np.float32))[..., :: -1 if how.channels == "bgr" else 1]
    pixels = np.broadcast_to(np.rint(pixels) if whole else pixels, (*pixels.shape[:2], channels))
    pixels = (pixels * how.scale - np.array(how.mean, np.float32)) / np.array(how.std, np.float32)
    return np.asarray(pixels.transpose(2, 0, 1) if channels_first else pixels)


@contextmanager
def _open(file: Path) -> Iterator[ImageFile.ImageFile]:
    try:
        with Image.open(file) as picture:
            yield picture
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{file} cannot be read as a picture: {error}") from error
