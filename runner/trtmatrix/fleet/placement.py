"""What a part asks Ray for, and whether the cluster has a node that could give it."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trtmatrix.config.settings import Environment

NODE_ID = "ray.io/node-id"
Node = Mapping[str, Any]
"""An item of `ray.nodes()`."""


@dataclass(frozen=True)
class Placement:
    labels: Mapping[str, str]
    gpus: int
    cpus: float

    @classmethod
    def of(
        cls, labels: Mapping[str, str], environments: Sequence[Environment], nodes: Sequence[Node]
    ) -> Placement:
        """One GPU. A part that needs none is timed on processors, so it takes a whole node's."""
        resources = [node["Resources"] for node in cls(labels, 0, 0).among(nodes)]
        has_gpu = any(offered.get("GPU") for offered in resources)
        if any(each.on_gpu and (has_gpu or not each.optional) for each in environments):
            return cls(labels, 1, 0)
        return cls(labels, 0, min((offered["CPU"] for offered in resources if offered.get("CPU")), default=1))

    def options(self, unfit: Collection[str]) -> dict[str, Any]:
        avoided = {NODE_ID: f"!in({','.join(unfit)})"} if unfit else {}
        return {"num_gpus": self.gpus, "num_cpus": self.cpus, "label_selector": avoided | dict(self.labels)}

    def among(self, nodes: Sequence[Node]) -> list[Node]:
        return [
            node
            for node in nodes
            if node["Alive"]
            and node["Resources"].get("GPU", 0) >= self.gpus
            and node["Resources"].get("CPU", 0) >= self.cpus
            and all(_selects(wanted, node["Labels"].get(key)) for key, wanted in self.labels.items())
        ]

    def __str__(self) -> str:
        needs = [f"the label {key}={wanted}" for key, wanted in self.labels.items()]
        return " and ".join([*needs, "a GPU" if self.gpus else f"at least {self.cpus:g} CPU"])


def _selects(wanted: str, value: str | None) -> bool:
    """Ray's forms: `a`, `!a`, `in(a,b)` and `!in(a,b)`."""
    choices = re.sub(r"^in\((.*)\)$", r"\1", wanted.removeprefix("!")).split(",")
    return (value in [choice.strip() for choice in choices]) != wanted.startswith("!")
