import pytest

from tests.config.samples import matrix
from trtmatrix.config.loading import load_settings
from trtmatrix.core.errors import InputError


def test_all_problems_come_together_in_the_order_of_their_lines(problems, tmp_path):
    found = problems("""\
models:
  m:
    pth: m.onnx
    inputs: In.npz
    seed: many
environments:
  old: {tensorrt: 10, optinal: true, python: python3}
  old: {}
baseline: olde
precisions:
  - fp32
  - fp61
accept:
  - {kind: slower, model: other, reason: fine}
""")
    assert found == [
        "3: Unknown key `pth`. Did you mean `path`?",
        f"4: models.m.inputs: {tmp_path}/In.npz does not exist. Did you mean {tmp_path}/in.npz?",
        "5: models.m.seed: Expected a whole number, not `many`.",
        "7: Unknown key `optinal`. Did you mean `optional`?",
        "7: environments.old.python: `python` runs on the host and `tensorrt` in a container. "
        "Keep one of them.",
        "8: Duplicate key `old`, first on line 7. Keep only one.",
        "9: baseline: There is no environment `olde`. Did you mean `old`?",
        "12: precisions: Unknown value `fp61`. Did you mean `fp16`?",
        "14: accept.model: There is no model `other`. Choose from m.",
    ]


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        (matrix(top="gates: {latency: 5}"), 5, "ambiguous. Write `5%`"),
        (matrix(top="gates: {latency: 0.05}"), 5, "`0.05%` or `5%`"),
        (matrix(top="gates: {latency: -5%}"), 5, "no allowance"),
        (matrix(top="budgets: {step: soon}"), 5, "`90s`"),
        (matrix(top="budgets: {step: inf}"), 5, "finite"),
        (matrix(top="keep: {cache: 4096}"), 5, "with a unit"),
        (matrix(top="precisions: []"), 5, "empty"),
        (matrix(top="on_change: a | b"), 5, "No shell"),
        (matrix(top="defaults: &d {a: 1}"), 5, "`x-`"),
        (matrix(top="Models: {}"), 5, "Duplicate"),
        (matrix(top="accept: [{kind: slow, reason: a}]"), 5, "`slower`"),
        (matrix(top="accept: [{kind: latency, reason: a}]"), 5, "no finding `latency`"),
        (matrix(top='on_change: "C:\\0a"'), 5, "single quotes"),
        (matrix(top="accept: [{kind: slower}]"), 5, "`reason:`"),
        (matrix(top="gates:\n\tlatency: 5%"), 6, "tabs"),
        (matrix(top="gates: *missing"), 5, "&missing"),
        (matrix(top="x-a: &a [*a]"), 5, "&a"),
        (matrix(top="x-a: !!python/object/apply:os.getcwd []"), 5, "tags"),
        (matrix(top="---\nmodels: {}"), 6, "second document"),
        (matrix(top="baseline: a: b"), 5, "Not valid YAML"),
        (matrix(top="# café").encode("cp1252"), 5, "UTF-8"),
        (matrix("files: {fp16: a.uff}"), 2, "frozen .pb"),
        (matrix("files: {fp16: a.engine}"), 2, "ONNX model"),
        (matrix("files: {fp16: m.onnx, FP16: m.onnx}"), 2, "twice"),
        (matrix(environment="files: {m: {fp16: m.onnx, FP16: m.onnx}}"), 4, "twice"),
        (matrix("data: {a: in.npz}, expected: in.npz"), 2, "under `data`"),
        (matrix("data: {a: in.npz}, labels: in.npz"), 2, "under `data`"),
        (matrix("shapes: {ids: [1, 2]}"), 2, "Name each shape"),
        (matrix("shapes: {a: {x: [-1]}}"), 2, "greater than or equal to 0"),
        (matrix("shapes: {a: {x: [100000, 100000]}}"), 2, "limit"),
        (matrix("profile: {x: {min: [2], opt: [1], max: [3]}}"), 2, "min <= opt"),
        (matrix("tolerances: {y: {rel_l2: 2}}"), 2, "`2%` or `200%`"),
        (matrix("tolerances: {y: {rel_l2: 1e0}}"), 2, "ambiguous"),
        (matrix("tolerances: {y: {mismatches: 1}}"), 2, "`1%` or `100%`"),
        (matrix("tolerances: {y: {mismatches: 500}}"), 2, "ambiguous"),
        (matrix("metrics: {kind: cosine, max_drop: 1.0}"), 2, "ambiguous"),
        (matrix("metrics: python"), 2, "`function: NAME`"),
        (matrix("inputs: {images: ., meen: 1}"), 2, "`mean`"),
        (matrix("inputs: [in.npz, in.npz]"), 2, "one path"),
        (matrix(environment="tensorrt: 7.2"), 4, "8.0 or later"),
        (matrix(environment="image: nvcr.io/nvidia/tensorrt:21.06-py3"), 4, "NGC 21.07 or later"),
        (matrix(environment="image: nvcr.io/nvidia/l4t-tensorrt:r8.2.1-runtime"), 4, "JetPack 5"),
        (matrix(environment="packages: nvidia-tensorrt==7.2.3.4"), 4, "8.0 or later"),
        (matrix(environment="packages: onnxruntime=1.21"), 4, "no package"),
        (matrix(environment="tensorrt: 24.10"), 4, "tensorrt:24.10-py3"),
        (matrix(environment="tensorrt: 10, image: a"), 4, "Keep one"),
        (matrix(environment="tensorrt: 10, backend: tensorrt-rtx"), 4, "packages"),
        (matrix(environment="provider: cuda"), 4, "backend: onnxruntime"),
        (matrix(environment="backend: onxruntime, provider: cuda"), 4, "`onnxruntime`?"),
        (matrix(environment="backend: tensorrt-rtx, method: flags"), 4, "`graph`"),
        (matrix(environment="baseline: f", top="  f: {baseline: e}"), 4, "e -> f -> e"),
        ("```yaml\n" + matrix(), 1, "Markdown"),
        ("", 1, "trtmatrix init"),
        ("models: {m: m.onnx}\nenvironments: {}", 2, "empty"),
    ],
)
def test_one_mistake_gives_one_message(problems, content, line, words):
    (problem,) = problems(content)
    assert problem.startswith(f"{line}: ")
    assert words in problem


def test_a_mistake_in_an_anchor_is_reported_once_where_it_stands(problems):
    found = problems("x-a: &a {optinal: true}\n" + matrix(environment="<<: *a", top="  f: *a"))
    assert found == ["1: Unknown key `optinal`. Did you mean `optional`?"]


@pytest.mark.parametrize(
    "env",
    [
        *("[TOKEN=hunter2]", "TOKEN=hunter2", "{TOKEN=hunter2}", "{TOKEN: [hunter2]}"),
        *("{TOKEN:hunter2}", "{TOKEN: a,hunter2}", "{DEVICES: 0,1}"),
    ],
)
def test_messages_do_not_repeat_the_values_of_variables(problems, env):
    (problem,) = problems(matrix(environment=f"env: {env}"))
    assert "NAME: value" in problem
    assert "hunter2" not in problem


@pytest.mark.parametrize(
    "url", ["https://me:hunter2@host/m", "https://me:a/hunter2@host/m", "https://host/m?signature=hunter2"]
)
def test_messages_do_not_repeat_credentials(problems, url):
    found = problems(matrix(f"files: {{fp8: '{url}'}}", f"image: '{url}', docker: '{url}'"))
    assert len(found) == 3
    assert all("https://host/m`" in problem and "hunter2" not in problem for problem in found)


ALIAS_BOMB = "x-0: &a0 [a]\n" + "".join(f"x-{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(15))
MANY_CELLS = "models:\n{}environments:\n{}".format(
    "".join(f"  m{n}: m.onnx\n" for n in range(100)), "".join(f"  e{n}: {{}}\n" for n in range(100))
)


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        (ALIAS_BOMB, "100,000 values"),
        ("[" * 100 + "]" * 100, "20 levels"),
        ("#" * 2**21, "1 MiB"),
        (MANY_CELLS, "10,000"),
    ],
    ids=["aliases", "depth", "bytes", "cells"],
)
def test_limits(problems, content, limit):
    (problem,) = problems(content)
    assert limit in problem


def test_a_file_that_cannot_be_read(tmp_path):
    with pytest.raises(InputError, match="trtmatrix init"):
        load_settings(tmp_path / "missing.yaml")
    with pytest.raises(InputError, match="directory"):
        load_settings(tmp_path)
    with pytest.raises(InputError, match="is a model"):
        load_settings(tmp_path / "model.onnx")
    with pytest.raises(InputError, match="Rename it"):
        load_settings(tmp_path / "caf\udce9" / "matrix.yaml")
