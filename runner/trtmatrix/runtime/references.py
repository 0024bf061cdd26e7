"""The reference runtimes, and the forms of a graph that they run."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

import onnx_ir as ir

from trtmatrix.config.settings import Environment
from trtmatrix.core.threads import once
from trtmatrix.core.traits import Traits
from trtmatrix.graph import editor, integers, lineage, rounding, steps
from trtmatrix.graph.convert.int8 import to_int8
from trtmatrix.graph.lineage import traits_of
from trtmatrix.graph.staged import Dataset, Graph
from trtmatrix.graph.staging import derive_graph
from trtmatrix.prepare.tensorflow import TENSORFLOW_REFERENCE
from trtmatrix.runtime.deadline import Deadline
from trtmatrix.runtime.devices import PROCESSORS
from trtmatrix.runtime.environments import Environments
from trtmatrix.runtime.evaluator import Evaluator, ReferenceRuntime
from trtmatrix.store.cache import Cache, content_digest

ONNX_RUNTIME = f"ONNX Runtime {version('onnxruntime')} on the CPU, unoptimised"
TENSORFLOW = "native TensorFlow on the CPU"
TVM, ONNX_REFERENCE = "Apache TVM", "ONNX's reference implementation"
"""These two share no code with ONNX Runtime or with each other. They are asked only about disputed nodes."""

_HOST = Environment(backend="onnxruntime", threads=min(PROCESSORS, 8))
# Each with its worker's backend.
_ENVIRONMENTS = {
    ONNX_RUNTIME: (_HOST, "onnxruntime"),
    TENSORFLOW: (TENSORFLOW_REFERENCE, "tensorflow"),
    TVM: (Environment(backend="onnxruntime", packages=("apache-tvm==0.27.0.post1", "onnx==1.24.0")), "tvm"),
    ONNX_REFERENCE: (_HOST, "onnx-reference"),
}
# A cached result is only as good as the code that derived its graph.
_DERIVATION = [
    content_digest(Path(str(module.__file__))) for module in (rounding, steps, lineage, editor, integers)
]


@dataclass(frozen=True)
class References:
    runtimes: dict[str, ReferenceRuntime]
    cache: Cache
    deadline: Deadline | None = None

    @classmethod
    def of(cls, environments: Environments, cache: Cache, scratch: Path) -> References:
        def runtime(name: str) -> ReferenceRuntime:
            return ReferenceRuntime(lambda: environments.start(f"({name})", *_ENVIRONMENTS[name]), scratch)

        return cls({name: runtime(name) for name in _ENVIRONMENTS}, cache)

    def within(self, folder: Path, deadline: Deadline | None) -> References:
        """With the same workers, and keeping what they make out of the user's cache."""
        return replace(self, cache=Cache(folder), deadline=deadline)

    @once
    def traits(self, graph: Graph) -> Traits:
        return traits_of(graph, self.cache)

    @once
    def exact(self, graph: Graph, runtime: str = ONNX_RUNTIME, /) -> Evaluator:
        """All in FP32, whatever the graph's types."""
        if self.traits(graph).narrow or self.traits(graph).integer_products:
            return self._derived(graph, "exact", rounding.widen, runtime)
        return self._evaluator(runtime, graph.path, lambda: graph.path)

    @once
    def as_typed(self, graph: Graph) -> Evaluator:
        if self.traits(graph).narrow:
            return self._derived(graph, "as typed", rounding.round_as_typed)
        return self.exact(graph)

    @once
    def rounded(self, graph: Graph, with_gain: bool) -> Evaluator:
        """Takes the extra input `rounding.CONTROLS`."""
        scores = [name for output in self.traits(graph).outputs.values() for name in output.deciders]
        form = "rounded with gain" if with_gain else "rounded"
        return self._derived(graph, form, lambda model: rounding.round_on_demand(model, scores, with_gain))

    @once
    def rolled(self, graph: Graph) -> Evaluator:
        return self._derived(graph, "rolled", rounding.roll_picks)

    @once
    def with_noise_pushed(self, graph: Graph, odd_ones_up: bool) -> Evaluator:
        form = f"noise at its extremes, {odd_ones_up=}"
        return self._derived(graph, form, lambda model: rounding.push_noise(model, odd_ones_up))

    def int8(self, graph: Graph, data: Dataset, *, every_layer: bool = False) -> Graph:
        """Quantized in another way than a cell's, to compare with. Raises ConversionError."""

        def convert(model: ir.Model) -> None:
            to_int8(model, graph.path.parent, data, every_layer)

        return derive_graph(graph, self.cache, ("int8", data.digest, every_layer), convert)

    @once
    def tensorflow(self, saved_model: Path) -> Evaluator:
        return self._evaluator(TENSORFLOW, saved_model, lambda: saved_model)

    def close_idle(self) -> None:
        for runtime in self.runtimes.values():
            runtime.close_idle()

    def _derived(
        self, graph: Graph, form: str, edit: Callable[[ir.Model], object], runtime: str = ONNX_RUNTIME
    ) -> Evaluator:
        def edited(model: ir.Model) -> None:
            edit(model)
            if runtime == ONNX_RUNTIME:
                integers.without_saturation(model)

        key = (form, runtime, _DERIVATION)
        borrow = runtime == ONNX_RUNTIME  # The others cannot be told where the weights lie.
        model = cache(lambda: derive_graph(graph, self.cache, key, edited, borrow=borrow).path)
        return self._evaluator(runtime, (graph.path, key), model, graph.path)

    def _evaluator(
        self, runtime: str, key: object, model: Callable[[], Path], origin: Path | None = None
    ) -> Evaluator:
        key = (key, runtime, _ENVIRONMENTS[runtime][0].packages)
        return Evaluator(self.runtimes[runtime], self.cache, key, model, self.deadline, origin)
