"""The environments that the tests marked `gpu` run in."""

import os
from importlib.util import find_spec

import yaml

_INSTALLED = next((name for name in ("tensorrt", "tensorrt_rtx") if find_spec(name)), None)

UNDER_TEST = yaml.safe_load(os.environ.get("TRTMATRIX_TEST_GPU", "")) or (
    _INSTALLED and {"backend": _INSTALLED.replace("_", "-")}
)
"""As in matrix.yaml. Without the variable, the TensorRT that this Python has, if any."""

TFTRT = yaml.safe_load(os.environ.get("TRTMATRIX_TEST_TFTRT", ""))
"""The same for the tests marked `gpu("tftrt")`."""
