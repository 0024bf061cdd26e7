"""TensorRT release numbers, and the releases that are too old to run."""

import re

OLDEST = (8, 0)
_CURE = (
    "To check a move away from an older release, save its outputs in an .npz file and give that as the "
    "model's `expected:`."
)
TOO_OLD = f"trtmatrix needs TensorRT 8.0 or later. {_CURE}"
TOO_OLD_IMAGE = f"trtmatrix needs NGC 21.07 or later, for TF-TRT 22.09, and on a Jetson JetPack 5. {_CURE}"

# JetPack 4's images have Python 3.6.
_OLD_IMAGE = re.compile(
    r"nvcr\.io/nvidia/((tensorrt|tensorflow):(1\d\.|20\.|21\.0[1-6])|l4t-[\w-]+:r(32|8\.[0-2])\.)"
)
_OLD_TFTRT = re.compile(r"nvcr\.io/nvidia/(tensorflow:(21\.|22\.0[1-8])|l4t-[\w-]+:r(34|35\.1)\.)")


def numbers(text: str) -> tuple[int, ...]:
    """The first version in `text`: (24, 8) for "24.08-py3", and () for "latest"."""
    found = re.search(r"\d+(\.\d+)*", text)
    return tuple(map(int, found[0].split("."))) if found else ()


def is_too_old(release: str) -> bool:
    version = numbers(release)[:2]
    return version < OLDEST[: len(version)]


def is_too_old_image(image: str, tftrt: bool = False) -> bool:
    return bool(_OLD_IMAGE.match(image) or (tftrt and _OLD_TFTRT.match(image)))
