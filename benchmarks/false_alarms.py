"""How often a release is called slower than itself, and how often a real slowdown is caught.

    python -m benchmarks.false_alarms real MATRIX CELL TRIALS [SLOWDOWN]
    python -m benchmarks.false_alarms simulate

`real` times CELL (model/environment/precision/shape) against itself with the product's own rounds, each
trial on its own as if it were a run's only comparison, and records the rounds in benchmarks/noise/.
SLOWDOWN, such as 0.25, makes an ONNX Runtime candidate spin for that share of each inference.
`simulate` draws new trials from the recorded rounds.
"""

import json
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

from trtmatrix.checks.timing.groups import TimingGroup, time_groups
from trtmatrix.config.gates import Gates
from trtmatrix.config.loading import load_settings
from trtmatrix.config.plan import plan_cells
from trtmatrix.config.settings import Settings
from trtmatrix.core.cells import CellId
from trtmatrix.core.check_result import figures_of, not_applicable
from trtmatrix.judge.gates import Comparison, Side
from trtmatrix.judge.latency import FEWEST_ROUNDS, Sample
from trtmatrix.pipeline.group import Group
from trtmatrix.prepare.materials import Materials
from trtmatrix.runtime.context import open_context
from trtmatrix.runtime.devices import MOST_PROCESSES
from trtmatrix.store.cache import Cache

NOISE = Path(__file__).with_name("noise")
ALLOWANCE = 0.05
_RECORDED_ROUNDS = 150
_SPINNING = """
import time, onnxruntime
real = onnxruntime.InferenceSession.run

def run(*arguments):
    start = time.perf_counter()
    outputs = real(*arguments)
    until = start + (time.perf_counter() - start) * {factor}
    while time.perf_counter() < until:
        pass
    return outputs

onnxruntime.InferenceSession.run = run
"""


def real(matrix: str, cell: str, trials: str, slowdown: str = "0") -> None:
    chosen = CellId(*cell.split("/"))
    with tempfile.TemporaryDirectory() as scratch:
        settings = _against_itself(load_settings(Path(matrix)), chosen, float(slowdown), Path(scratch))
        on_gpu = settings.environments["a"].on_gpu
        with open_context(Materials(settings, Cache.default(), lambda text: None), Path(scratch)) as context:
            plans = plan_cells(settings, [chosen._replace(environment=name) for name in "ab"])
            group = Group(context, plans, Path(scratch))
            group.check()
            context.references.close_idle()
            timings = [TimingGroup(context, group.to_time, among=1) for _ in range(int(trials))]
            for timed in (timed for timing in timings for timed in timing.cells):
                timed.precision = not_applicable("precision", "only timing is wanted")
            together = MOST_PROCESSES // 2 if on_gpu else 1
            for start in range(0, len(timings), together):
                time_groups(context, timings[start : start + together])
            latencies = [figures_of(timing.results()[plans[1].id]).latency for timing in timings]
    print(f"{cell}, slowed by {float(slowdown):.0%}: {dict(Counter(each.verdict for each in latencies))}")
    print(f"rounds: {dict(sorted(Counter(each.rounds for each in latencies).items()))}")
    if not float(slowdown):
        _record(timings, f"{'gpu' if on_gpu else 'cpu'}-{chosen.model}")


def simulate(trials: int = 2000) -> None:
    for file in sorted(NOISE.glob("*.json")):
        recorded = json.loads(file.read_text())
        for slowdown in (0, 0.25):
            draw = random.Random(0)
            verdicts = Counter(_trial(recorded, 1 + slowdown, draw) for _ in range(trials))
            print(f"{file.stem}, slowed by {slowdown:.0%}: {dict(verdicts)}")


def _trial(recorded: dict, factor: float, draw: random.Random) -> str:
    """Follows the product's own rule for stopping, within the default time budget."""
    candidate, baseline = {}, {}
    budget = Settings.model_fields["budgets"].default.timing
    for index in range(int(budget / recorded["seconds_per_round"]) + 1):
        sides = draw.sample(draw.choice(recorded["rounds"]), 2)
        for rounds, side, scale in zip((candidate, baseline), sides, (factor, 1), strict=True):
            rounds[index] = Sample(0, {kind: [[ms * scale] for ms in times] for kind, times in side.items()})
        comparison = Comparison(Side("b", candidate), Side("a", baseline), ALLOWANCE, among=1)
        if index + 1 >= FEWEST_ROUNDS and not comparison.wants_rounds:
            break
    return comparison.verdict


def _against_itself(settings: Settings, cell: CellId, slowdown: float, folder: Path) -> Settings:
    same = settings.environments[cell.environment].model_copy(update={"gates": None, "baseline": None})
    (folder / "sitecustomize.py").write_text(_SPINNING.format(factor=1 + slowdown))
    candidate = same.model_copy(update={"env": same.env | {"PYTHONPATH": str(folder)}}) if slowdown else same
    return settings.model_copy(
        update={
            "environments": {"a": same, "b": candidate},
            "baseline": None,
            "gates": Gates(latency=ALLOWANCE),
        }
    )


def _record(timings: list[TimingGroup], name: str) -> None:
    def medians(sample: Sample) -> dict[str, list[float]]:
        kinds = sample.slices.keys() - {"enqueue"}
        return {kind: [float(f"{ms:.4g}") for ms in sample.medians(kind)] for kind in sorted(kinds)}

    rounds = [
        [medians(side.rounds[index]) for side in c.cells] for c in timings for index in c.cells[0].rounds
    ]
    seconds = round(sum(timing.seconds for timing in timings) / len(rounds), 2)
    kept = random.Random(0).sample(rounds, min(len(rounds), _RECORDED_ROUNDS))
    NOISE.mkdir(exist_ok=True)
    record = {"seconds_per_round": max(seconds, 1), "rounds": kept}
    (NOISE / f"{name}.json").write_text(json.dumps(record, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    {"real": real, "simulate": simulate}[sys.argv[1]](*sys.argv[2:])
