"""Tries synthetic inputs on the reference, before any release is given them."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trtmatrix.config.settings import Settings
from trtmatrix.core.log import Progress
from trtmatrix.graph.staged import StagedModel
from trtmatrix.judge.proof import unproven
from trtmatrix.prepare.inputs.synthetic import Trial
from trtmatrix.prepare.materials import Materials
from trtmatrix.runtime.context import open_context
from trtmatrix.runtime.evaluator import NoReferenceError
from trtmatrix.store.cache import Cache
from trtmatrix.worker import tensors
from trtmatrix.worker.tensors import Tensors


def materials_of(settings: Settings, cache: Cache, progress: Progress) -> Materials:
    @contextmanager
    def trials(model: StagedModel, ignored: list[str]) -> Iterator[Trial]:
        with open_context(Materials(settings, cache, progress), None) as context:
            references, graph = context.references.within(context.scratch, None), model.graph

            def trial(feed: Tensors) -> int | None:
                if graph is None:
                    return 0
                tensors.save(inputs := Path(tempfile.mkdtemp(dir=context.scratch)), feed)
                try:
                    outputs = tensors.mapped(references.exact(graph).outputs(inputs))
                except NoReferenceError as error:  # If it cannot load the model, no inputs would do better.
                    return None if error.failure.stage == "inference" else 0
                finally:
                    shutil.rmtree(inputs)
                judged = {name: array for name, array in outputs.items() if name not in ignored}
                return len(unproven([judged], context.references.traits(graph).outputs, synthetic=True))

            yield trial

    return Materials(settings, cache, progress, trials)
