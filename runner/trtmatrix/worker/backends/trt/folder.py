"""What a build folder holds."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

PLAN = "engine.plan"
RUNTIME_CACHE = "runtime.cache"
CALIBRATION_CACHE = "calibration.cache"
TRTEXEC_CALIBRATION_CACHE = "calibration.trtexec.cache"
"""The same scales, where trtexec would skip the other for its first line."""
TRTEXEC = "trtexec.sh"
_NETWORK = "network.json"


class Network(NamedTuple):
    """What a load must know about the parsed network, and cannot ask the engine."""

    has_plugins: bool
    has_profile: bool
    layer_names: list[str]

    def save(self, folder: Path) -> None:
        (folder / _NETWORK).write_text(json.dumps(self._asdict()))

    @classmethod
    def load(cls, folder: Path) -> Network:
        return cls(**json.loads((folder / _NETWORK).read_text()))
