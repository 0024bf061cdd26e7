"""Building, caching and rebuilding. ONNX Runtime builds nothing, so a stand-in builder is grafted onto it."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.matrix.harness import normal, planted, run, small_network

_BUILDER = """
import abc

def graft(cls):
    if cls.__name__ == "OnnxRuntime":
        describe, load = cls.describe, cls.load
        cls.describe = lambda self, options: dict(describe(self, options), builds="timed")

        def build(self, job, folder):
            with open({tally!r}, "a+") as tally:
                tally.write(".")
                number = tally.tell()
            (folder / "plan").write_text(str({plan}))
            return {{"engine_bytes": 1}}

        def load_plan(self, job, folder):
            os.environ["PLAN"] = (folder / "plan").read_text()
            return load(self, job, folder)

        cls.build, cls.load = build, load_plan

abc.ABC.__init_subclass__ = classmethod(graft)
"""


class Builder:
    """`plan` is what build `number` writes; the planted `fault` finds it in os.environ["PLAN"]."""

    def __init__(self, folder, name, plan="0", fault="pass"):
        self.settings, self._tally = planted(folder, fault, name), folder / f"{name}.tally"
        self._tally.touch()
        with Path(folder, name, "sitecustomize.py").open("a") as file:
            file.write(_BUILDER.format(tally=str(self._tally), plan=plan))

    @property
    def builds(self):
        return len(self._tally.read_text())


def test_a_second_run_builds_nothing_and_a_new_release_only_its_own_cells(tmp_path, cache):
    model, old, new = small_network(tmp_path), Builder(tmp_path, "old"), Builder(tmp_path, "new")
    first = run(tmp_path, cache, model, {"old": old.settings})
    assert (old.builds, first.cell("old")["build"]["cached"]) == (2, False)
    assert first.cell("old")["determinism"]["builds"]["runs"] == 2
    second = run(tmp_path, cache, model, {"old": old.settings, "new": new.settings})
    assert (second.code, old.builds, new.builds, second.cell("old")["build"]["cached"]) == (0, 2, 2, True)


def test_further_batches_build_nothing(tmp_path, cache):
    only, model = Builder(tmp_path, "only"), small_network(tmp_path) | {"shapes": {"default": {"x": [4, 64]}}}
    run(tmp_path, cache, model, {"only": only.settings})
    np.savez(tmp_path / model["inputs"], x=normal(12, 64))
    assert run(tmp_path, cache, model, {"only": only.settings}).code == 0
    assert only.builds == 2


@pytest.mark.parametrize(("size", "code", "severity"), [(1.2e-7, 0, "note"), (0.1, 1, "fail")])
def test_builds_that_give_other_results(tmp_path, cache, size, code, severity):
    only = Builder(tmp_path, "only", "number - 1", f"outputs[0] *= 1 + {size} * int(os.environ['PLAN'])")
    outcome = run(tmp_path, cache, small_network(tmp_path), {"only": only.settings})
    assert outcome.code == code
    assert "builds of one release" in outcome.findings("only", severity=severity)["nondeterministic"]


@pytest.mark.parametrize(
    ("slow", "verdict", "builds"),
    [("True", "slower", 2), ("number == 1", "inconclusive", 4), ("False", "same", 1)],
)
def test_further_builds_are_made_only_where_luck_could_decide(tmp_path, cache, slow, verdict, builds):
    fault = "time.sleep(0.03 if 'True' in os.environ['PLAN'] else 0.003)"
    old, new = Builder(tmp_path, "old", "number", fault), Builder(tmp_path, "new", f"(number, {slow})", fault)
    settings = {"gates": {"latency": "50%"}, "determinism": {"builds": 1}}
    outcome = run(
        tmp_path, cache, small_network(tmp_path), {"old": old.settings, "new": new.settings}, **settings
    )
    assert (outcome.cell("new")["latency"]["verdict"], old.builds, new.builds) == (verdict, builds, builds)
    numbers = re.findall(r"timing round (\d+)", outcome.output)
    assert numbers == [str(number + 1) for number in range(outcome.cell("new")["latency"]["rounds"])]
