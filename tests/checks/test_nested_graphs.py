"""Rounding is measured inside branches, loops and functions as it is outside."""

import numpy as np
import pytest

from tests.matrix.harness import normal

WEIGHTS = {"w": normal(64, 64, seed=1, scale=0.2), "c": np.array(100, np.float32)}
TOUCHY = "a = MatMul(x, w) b = Add(a, c) z = Sub(b, c)"
SIGNATURE = "g (float[4, 64] x) => (float[4, 64] y)"
NESTED = {
    "if": f"""{{ top = ReduceMax<keepdims = 0>(x) low = Less(top, c) y = If(low) <
        then_branch = t () => (float[4, 64] z) {{ {TOUCHY} }},
        else_branch = e () => (float[4, 64] z) {{ z = Neg(x) }}> }}""",
    "loop": f"""{{ once = Constant<value = int64 {{1}}>() y = Loop(once, , x) <
        body = l (int64 i, bool go, float[4, 64] h) => (bool on, float[4, 64] z) {{
            on = Identity(go) {TOUCHY.replace("(x,", "(h,")} }}> }}""",
}


@pytest.mark.parametrize("kind", NESTED)
def test_limits_follow_what_happens_in_a_subgraph(model, kind):
    inputs = {"x": normal(4, 64)}
    healthy = model(f"{SIGNATURE} {{ {TOUCHY} y = Identity(z) }}", WEIGHTS, inputs, "fp16").converted()
    own = model(f"{SIGNATURE} {NESTED[kind]}", WEIGHTS, inputs, "fp16")
    assert np.array_equal(own.converted()["y"], healthy["y"])
    assert not own.faults(healthy)
    assert own.faults({"y": healthy["y"] * 1.5})


@pytest.mark.parametrize("opset", [17, 16])
def test_limits_follow_what_happens_in_a_local_function(model, opset):
    text = f"""{SIGNATURE} {{ y = own.Touchy(x, w, c) }}
        <domain: "own", opset_import: ["": {opset}]> Touchy (x, w, c) => (z) {{ {TOUCHY} }}"""
    own = model(text, WEIGHTS, {"x": normal(4, 64)}, "fp16", domain="own")
    assert not own.faults(own.converted())


def test_a_loop_that_counts_in_floats_still_ends(model):
    text = """g (float[1] x) => (float[1] y) { start = Constant<value = bool {1}>() y = Loop("", start, x) <
        body = l (int64 i, bool go, float[1] h) => (bool[1] on, float[1] z) {
            one = Constant<value = float {1}>() z = Add(h, one) on = Less(z, c) }> }"""
    own = model(text, {"c": np.array(5000, np.float32)}, {"x": np.zeros(1, np.float32)}, "fp16")
    assert not own.faults(own.truth())


def test_a_list_of_tensors_inside_the_graph_is_probed_too(model):
    body = "h = MatMul(x, w) rows = SplitToSequence(h) y = ConcatFromSequence<axis = 0>(rows)"
    graph = model(f"{SIGNATURE} {{ {body} }}", WEIGHTS, {"x": normal(4, 64)}, "fp16")
    healthy = graph.converted()
    assert graph.result([healthy]).check.state == "made"
    assert graph.failures([{"y": healthy["y"] * np.float32(1.02)}])
