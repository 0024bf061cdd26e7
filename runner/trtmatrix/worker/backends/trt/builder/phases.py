"""Follows a build through its log, which says when it starts and stops timing kernels."""

from __future__ import annotations

import re
from typing import Callable

from ....gpu_use import Use
from ..release import Release

_STARTS = re.compile(r"Timing Runner:|Starting Calibration")
_COMPILES = re.compile(r"Timing Runner: .*\(Myelin")
_ENDS = re.compile(r"Fastest Tactic|has no valid tactics")


class Phases:
    def __init__(self, release: Release, announce: Callable[[Use], None]) -> None:
        self._release, self._announce = release, announce
        self._use: Use = "timing"
        self._change("idle")

    def read(self, message: str) -> None:
        """Blocks the builder for as long as it must wait for the GPU."""
        if not self._release.logs_its_timing:
            self._change("timing")
        elif self._release.myelin_only_compiles and _COMPILES.search(message):
            self._change("compiling")
        elif _ENDS.search(message):
            self._change("idle")
        # Myelin is silent until it has compiled, and then times the result.
        elif self._use == "compiling" or _STARTS.search(message):
            self._change("timing")

    def _change(self, use: Use) -> None:
        if use != self._use:
            self._use = use
            self._announce(use)
