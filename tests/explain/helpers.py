"""Real runs and their explanations, with faults planted in the real runtime."""

import json
import shutil
import subprocess
import sys
import textwrap
from contextlib import contextmanager

import numpy as np
import onnx

from tests.matrix.harness import HOST, Outcome, finish, normal, run, save_model, start, write_matrix
from trtmatrix.commands.explain import explain_run
from trtmatrix.commands.run import run_matrix
from trtmatrix.config.loading import load_settings
from trtmatrix.config.plan import expand, plan_cells
from trtmatrix.core.check_result import not_applicable
from trtmatrix.core.grouping import grouped
from trtmatrix.core.results import EXIT_CODES
from trtmatrix.explain.failures import explain_failures
from trtmatrix.judge.verdict import verdict_of
from trtmatrix.pipeline.group import Group
from trtmatrix.prepare.materials import Materials
from trtmatrix.report.explanations import summary_of
from trtmatrix.runtime.context import open_context
from trtmatrix.runtime.runner import ModelRunner

QUICK = {"repeats": 2, "threads": 1, "builds": 1}

# `fault` sees each model before the real runtime does, and may change it, raise or abort.
_PLANTED = """
import os, time
import onnx, onnxruntime

real_init = onnxruntime.InferenceSession.__init__


def fault(graph, nodes, session, disabled):
{body}


def init(self, path, *arguments, **options):
    model = onnx.load(path)
    nodes = {{node.name: node for node in model.graph.node}}
    fault(model.graph, nodes, arguments[0], options["disabled_optimizers"])
    real_init(self, model.SerializeToString(), *arguments, **options)


onnxruntime.InferenceSession.__init__ = init
"""
SWAP = "if {0!r} in nodes: nodes[{0!r}].op_type = {1!r}"
# The CPU provider computes FP16 nodes in FP32. This makes it round their results, as a GPU does.
TRUE_FP16 = """
    import onnx_ir
    from trtmatrix.graph.rounding import round_as_typed

    model = onnx_ir.from_proto(onnx.helper.make_model(graph))
    round_as_typed(model)
    graph.CopyFrom(onnx_ir.to_proto(model).graph)
"""


def miscompiling(folder, body, name="planted", **env):
    (folder / name).mkdir()
    code = _PLANTED.format(body=textwrap.indent(textwrap.dedent(body), "    "))
    (folder / name / "sitecustomize.py").write_text(code)
    return HOST | {"env": {"PYTHONPATH": str(folder / name), **env}}


def chain(folder, blocks=8):
    """Residual blocks that share one weight. Block i is MatMul_{3i}, Tanh_{3i+1} and Add_{3i+2}."""
    body = " ".join(
        f"m{i} = MatMul(x{i}, w) t{i} = Tanh(m{i}) x{i + 1} = Add(x{i}, t{i})" for i in range(blocks)
    )
    text = f"g (float[N, 32] x0) => (float[N, 32] x{blocks}) {{ {body} }}"
    return save_model(folder, text, {"w": normal(32, 32, seed=1, scale=0.1)}, {"x0": normal(4, 32)})


def overflowing(folder, rows=32, width=64):
    """`large` lies between two matrix products, where no fusion can keep it out of FP16."""
    text = f"""g (float[{rows}, {width}] x) => (float[{rows}, {width}] y) {{
        a = MatMul(x, up)  r = Relu(a)  large = MatMul(r, further)  kept = Relu(large)
        b = MatMul(kept, down)  c = Mul(b, small)  t = Tanh(c)  y = MatMul(t, w) }}"""
    scales = {"up": 10, "further": 200, "down": 1e-3, "w": 0.125}
    weights = {
        name: normal(width, width, seed=seed, scale=scales[name] * 8 / width**0.5)
        for seed, name in enumerate(scales, 1)
    }
    return save_model(
        folder, text, weights | {"small": np.array(2e-3, np.float32)}, {"x": normal(rows, width)}
    )


def convolutions(folder):
    text = """g (float[2, 16, 16, 16] x) => (float[2, 32] y) {
        s = Sigmoid(x)  t = Sub(s, x)  a = Conv<pads=[1,1,1,1], kernel_shape=[3,3]>(t, k)  r = Relu(a)
        b = Conv<pads=[1,1,1,1], kernel_shape=[3,3]>(r, l)  u = Tanh(b)
        p = GlobalAveragePool(u)  f = Flatten(p)  y = MatMul(f, w) }"""
    weights = {
        "k": normal(32, 16, 3, 3, seed=1, scale=0.1),
        "l": normal(32, 32, 3, 3, seed=2, scale=0.1),
        "w": normal(32, 32, seed=3, scale=0.2),
    }
    return save_model(folder, text, weights, {"x": normal(2, 16, 16, 16)})


def explain(folder, cache, *arguments):
    return finish(start(folder, cache, "explain", "out", *arguments), folder)


def ran(folder, cache, model, environments, explain=0, **settings):
    timing = {} if "gates" in settings else {"timing": "1s"}
    settings |= {"determinism": QUICK, "budgets": {"explain": explain, **timing}}
    return run(folder, cache, model, environments, **settings)


@contextmanager
def context_for(folder, cache, model, environments, **settings):
    write_matrix(folder, model, environments, determinism=QUICK, **settings)
    (folder / "out").mkdir(exist_ok=True)
    materials = Materials(load_settings(folder / "matrix.yaml"), cache, print)
    with open_context(materials, folder / "out") as context:
        yield context


def explained_cells(context, run_folder):
    """Of a run without its timing."""
    plans = plan_cells(context.settings, expand(context.settings))
    cells = []
    for alike in grouped(plans, lambda plan: plan.id.model).values():
        group = Group(context, alike, run_folder)
        group.check()
        untimed = [not_applicable(name, "not timed") for name in ("determinism", "precision")]
        group.finish(dict.fromkeys((plan.id for plan in alike), untimed), [])
        cells += group.cells()
    cells = explain_failures(context, cells, run_folder, 600)
    print(*(each for cell in cells for each in (*cell.findings, *cell.explanations)), sep="\n")
    return cells


def examined(folder, cache, model, environments, **settings):
    shutil.rmtree(folder / "out", ignore_errors=True)
    with context_for(folder, cache, model, environments, **settings) as context:
        cells = explained_cells(context, folder / "out")
    (folder / "out/results.json").write_text(json.dumps({"cells": [cell.model_dump() for cell in cells]}))
    return Outcome(EXIT_CODES[verdict_of(cells)], "", folder / "out")


def explained(folder, cache, model, environments, **settings):
    assert ran(folder, cache, model, environments, **settings).code == 1
    outcome = explain(folder, cache)
    assert (outcome.code, outcome.results["verdict"]) == (0, "fail")
    return outcome


def upgraded(folder, cache, model, body, **settings):
    return examined(folder, cache, model, {"old": HOST, "new": miscompiling(folder, body)}, **settings)


def run_cured(folder, cache):
    outcome = finish(start(folder, cache, "run", "out/cured.yaml", "--out", "cured"), folder)
    return Outcome(outcome.code, outcome.output, folder / "cured")


def cure_an_overflow(folder, cache, monkeypatch, model, environment):
    """Runs, explains and runs cured.yaml. Returns the cell, and the worker of each build in each step."""
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TRTMATRIX_CACHE", str(cache.root))
    builders, build = [], ModelRunner.build

    def counted(runner, *arguments):
        builders[-1].append(runner.start())
        return build(runner, *arguments)

    def step(command, *arguments):
        builders.append([])
        results, out = command(*arguments, print)
        print(results.cells[0].findings, summary_of(results, out), sep="\n")
        return results

    monkeypatch.setattr(ModelRunner, "build", counted)
    budgets = {"explain": 0, "timing": "1s"}
    write_matrix(folder, model, {"e": environment}, precisions=["fp16"], determinism=QUICK, budgets=budgets)
    assert step(run_matrix, folder / "matrix.yaml", folder / "out", None, False, None).verdict == "fail"
    (cell,) = step(explain_run, folder / "out", 600).cells
    assert step(run_matrix, folder / "out/cured.yaml", folder / "cured", None, False, None).verdict == "pass"
    assert "large (" in cell.explanations[0].text
    assert cell.cure.state == "cured" and "keep_fp32" in cell.cure.snippet and cell.cure.cost > 0
    return cell, builders


def explanations(cell):
    return {own["title"]: own for own in cell["explanations"]}


def blamed(cell):
    return {
        name for finding in cell["findings"] if finding["severity"] == "fail" for name in finding["nodes"]
    }


def reproduce(bundle, python=sys.executable, env=None):
    script = [str(python), str(bundle / "repro.py")]
    ended = subprocess.run(script, env=env, capture_output=True, text=True, check=False)
    print(ended.stdout, ended.stderr)
    return ended


def operators(bundle):
    onnx.checker.check_model(bundle / "model.onnx", full_check=True)
    return [node.op_type for node in onnx.load(bundle / "model.onnx").graph.node]
