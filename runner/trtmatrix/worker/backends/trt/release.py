"""All that differs between releases.

`make check-api` follows each `if release.<property>:` in this package, and holds the names behind it against
that release's real bindings. So use these, never `hasattr`: a name's presence does not prove that it works.
"""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from ... import precisions
from ...backend import UnavailableError

ACT_AS = "TRTMATRIX_TEST_ACT_AS"
"""Names an older release whose branches to take. 8.6 has all that 8.0 needs, so tests run them on it."""


class Release(NamedTuple):
    rtx: bool
    version: tuple[int, int]

    @classmethod
    def of(cls, module: str, version: str) -> Release:
        major, minor = re.findall(r"\d+", os.environ.get(ACT_AS, version))[:2]
        return cls(module == "tensorrt_rtx", (int(major), int(minor)))

    def require_supported(self) -> None:
        if not self._since(8, 0):
            raise UnavailableError(
                "TensorRT {}.{} is older than 8.0, the first release that trtmatrix can drive. ".format(
                    *self.version
                )
                + "To compare with this release, save its outputs for your inputs and give them as the "
                "model's `expected:`."
            )

    @property
    def tensor_api(self) -> bool:
        """Inputs and outputs go by name, and not by the index of a binding."""
        return self._since(8, 5)

    @property
    def memory_pools(self) -> bool:
        """Before them, the workspace has a setting to itself, and is empty by default."""
        return self._since(8, 4)

    @property
    def inspector(self) -> bool:
        return self._since(8, 2)

    @property
    def constraint_flags(self) -> bool:
        """Before them, one flag for strict types stands for both preferring and obeying."""
        return self._since(8, 2)

    @property
    def strong_typing(self) -> bool:
        """Without it, a network must ask for an explicit batch axis instead."""
        return self._since(10, 0)

    @property
    def precision_flags(self) -> bool:
        """Builder flags, per-layer constraints and the INT8 calibrator."""
        return not self._since(11, 0)

    @property
    def bf16_and_fp8(self) -> bool:
        return self._since(10, 0)

    @property
    def optimization_levels(self) -> bool:
        return self._since(8, 6)

    @property
    def layer_metadata(self) -> bool:
        return self._since(8, 6)

    @property
    def plugin_loader(self) -> bool:
        return self._since(8, 6)

    @property
    def version_compatibility(self) -> bool:
        return self._since(8, 6) and not self.rtx

    @property
    def named_parser_errors(self) -> bool:
        return self._since(10, 0)

    @property
    def shared_profiles(self) -> bool:
        """Whether an optimisation profile can serve several contexts at once."""
        return self._since(10, 0)

    @property
    def data_dependent_needs_profile(self) -> bool:
        """Without one, 8.6.0 builds a static network with such shapes and then gives no context for it."""
        return not self._since(10, 0)

    @property
    def logs_its_timing(self) -> bool:
        """Whether its log is known to mark every stretch in which the builder times kernels."""
        return not self._since(11, 0)

    @property
    def myelin_only_compiles(self) -> bool:
        """Later releases give Myelin more of the network, and with it more kernels to time."""
        return not self._since(9, 0)

    @property
    def memory_size_v2(self) -> bool:
        return self._since(10, 1)

    def precisions(self, capability: tuple[int, int], dla: bool) -> dict[str, list[str]]:
        return precisions.of_tensorrt(capability, self.acts_like(), dla)

    def methods(self, precision: str) -> list[str]:
        return precisions.tensorrt_methods(precision, self.acts_like())

    def acts_like(self) -> tuple[int, int]:
        """TensorRT-RTX behaves like the newest TensorRT."""
        return precisions.NEWEST if self.rtx else self.version

    def _since(self, major: int, minor: int) -> bool:
        return self.acts_like() >= (major, minor)
