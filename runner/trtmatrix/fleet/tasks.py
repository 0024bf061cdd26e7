"""One Ray task for each part. Ray places, queues and retries them; this notices what never can run."""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import ray
from ray.exceptions import RayError

from trtmatrix.config.settings import Settings
from trtmatrix.core.errors import InputError, UnavailableError
from trtmatrix.core.log import Progress
from trtmatrix.fleet.exchange import FileExchange
from trtmatrix.fleet.parts import Outcome, Part
from trtmatrix.fleet.placement import NODE_ID, Node, Placement
from trtmatrix.fleet.process import CLEANS_UP_WITHIN_S
from trtmatrix.fleet.tracker import PartTracker

# Time for a node to come back from a restart.
_NODE_APPEARS_WITHIN_S = 20
_RETRIES = {"max_retries": 3, "retry_exceptions": [ChildProcessError]}
_POLL_S = 0.5


def _entry() -> Callable[[str, str, str], dict[str, Any]]:
    """A nested function is sent as code, so it also runs on a node that cannot import trtmatrix."""

    def measure_part(wanted: str, order: str, exchange: str) -> dict[str, Any]:
        import platform
        import sys
        from importlib.metadata import version

        try:
            from trtmatrix.fleet.node import serve

            has = f"trtmatrix {version('trtmatrix')}"
        except ImportError as error:
            has = f"no working trtmatrix ({error})"
        if has != f"trtmatrix {wanted}":
            refusal = f"{platform.node()} has {has}. Install trtmatrix {wanted} for its {sys.executable}."
            return {"node": ray.get_runtime_context().get_node_id(), "refusal": refusal}
        return dict(zip(("outcome", "attempt"), serve(order, exchange), strict=True))

    return measure_part


class Tasks:
    def __init__(self, settings: Settings, tracker: PartTracker, progress: Progress) -> None:
        self._settings, self._tracker, self._progress = settings, tracker, progress
        self._task: Any = ray.remote(_entry())
        self._exchange_name = f"trtmatrix-{secrets.token_hex(8)}"
        self._running: dict[Any, tuple[Part, Placement]] = {}
        self._unfit: dict[str, str] = {}
        """Why, by node."""
        self._placeable_at: dict[Part, float] = {}

    def run(self) -> None:
        if not (parts := self._tracker.left):
            return
        files = [section for part in parts for section in part.order.files.values()]
        actor: Any = ray.remote(FileExchange)
        exchange = actor.options(
            name=self._exchange_name,
            num_cpus=0,
            label_selector={NODE_ID: ray.get_runtime_context().get_node_id()},
        ).remote(
            {content: path for section in files for path, content in section.items()},
            str(self._tracker.incoming),
        )
        try:
            nodes = _nodes()
            for part in parts:
                self._submit(part, nodes)
            while self._running and not self._tracker.stop.is_set():
                for reference in self._wait(_POLL_S):
                    self._collect(reference)
                for text in ray.get(exchange.news.remote()):
                    self._progress(text)
                self._drop_stranded()
        except RayError as error:
            raise UnavailableError(f"The Ray cluster failed: {error}") from error
        finally:
            with suppress(RayError):
                self._cancel()
                ray.kill(exchange)

    def _submit(self, part: Part, nodes: list[Node]) -> None:
        environments = [self._settings.environments[cell.environment] for cell in part.order.cells]
        placement = Placement.of(self._settings.targets.get(part.target or "", {}), environments, nodes)
        try:
            task = self._task.options(name=str(part), **_RETRIES, **placement.options(self._unfit))
        except ValueError as error:
            raise InputError(f"targets.{part.target}: {error}") from error
        reference = task.remote(version("trtmatrix"), part.order.model_dump_json(), self._exchange_name)
        self._running[reference] = part, placement
        self._placeable_at[part] = time.monotonic()

    def _collect(self, reference: Any) -> None:
        part, placement = self._running.pop(reference)
        try:
            answer = ray.get(reference)
        except RayError as error:
            self._tracker.give_up(
                part, f"Ray could not complete it: {getattr(error, 'cause', None) or error}"
            )
            return
        if "refusal" not in answer:
            outcome = Outcome.model_validate_json(answer["outcome"])
            self._tracker.accept(part, outcome, self._tracker.incoming / str(answer["attempt"]))
            self._progress(f"{part}: finished, {len(self._running)} to go")
        elif NODE_ID in placement.labels:
            self._tracker.give_up(part, answer["refusal"])
        else:
            self._unfit[answer["node"]] = answer["refusal"]
            self._progress(answer["refusal"])
            self._submit(part, [node for node in _nodes() if node["NodeID"] not in self._unfit])

    def _drop_stranded(self) -> None:
        """Ray would keep these waiting for ever."""
        nodes, now = _nodes(), time.monotonic()
        for reference, (part, placement) in list(self._running.items()):
            refusals = [self._unfit.get(node["NodeID"]) for node in placement.among(nodes)]
            if None in refusals:
                self._placeable_at[part] = now
            elif refusals or now - self._placeable_at[part] > _NODE_APPEARS_WITHIN_S:
                ray.cancel(reference)
                del self._running[reference]
                reason = " ".join(dict.fromkeys(map(str, refusals)))
                self._tracker.give_up(part, reason or f"No living node of the Ray cluster has {placement}.")
            else:
                self._progress(f"{part}: waiting for a node with {placement}")

    def _cancel(self) -> None:
        """A cancelled task gets a KeyboardInterrupt, and stops its workers and containers before it ends."""
        for reference in self._running:
            ray.cancel(reference)
        if self._running:
            self._wait(CLEANS_UP_WITHIN_S)

    def _wait(self, seconds: float) -> list[Any]:
        return list(ray.wait(list(self._running), num_returns=len(self._running), timeout=seconds)[0])


def _nodes() -> list[Node]:
    return list(ray.nodes())  # type: ignore[no-untyped-call]
