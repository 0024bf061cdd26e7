import json
import zipfile
from itertools import product

import pytest

from tests.matrix.harness import CASES, HOST, finish, planted, release, small_network, start, write_matrix
from trtmatrix.commands.bisect.releases import releases_between
from trtmatrix.commands.bisect.search import narrow
from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import InputError

FACTS = {path.parent.name: json.loads(path.read_text()) for path in sorted(CASES.glob("*/case.json"))}
# A release of a package that reaches into the real runtime as Python starts.
FAULTS = {
    "wrong": "run = S.run; S.run = lambda *a: [y + 1 for y in run(*a)]",
    "crash": "import os; S.run = lambda *a: os.abort()",
    "greedy": "kept = b'x' * (400 << 20)",
    "plump": "kept = b'x' * (40 << 20)",
    "good": "",
}


def bisect(folder, cache, model, good, bad, **settings):
    write_matrix(folder, model, {"good": good, "bad": bad}, **settings)
    return finish(start(folder, cache, "bisect", "matrix.yaml", "--good", "good", "--bad", "bad"), folder)


def case(name):
    return {"path": str(CASES / name / "model.onnx"), "inputs": str(CASES / name / "inputs.npz")}


def index(folder, releases):
    """A folder of wheels. Gives the environment of a version."""
    (folder / "wheels").mkdir()
    for version, kind in releases.items():
        info = f"plant-{version}.dist-info"
        needs = "Requires-Dist: plant==0\n" * (kind == "uninstallable")
        with zipfile.ZipFile(folder / f"wheels/plant-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(
                f"{info}/METADATA", f"Metadata-Version: 2.1\nName: plant\nVersion: {version}\n{needs}"
            )
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")
            wheel.writestr(
                "plant.py", f"from onnxruntime import InferenceSession as S\n{FAULTS.get(kind, '')}"
            )
            wheel.writestr("plant.pth", "import plant")
    source = [f"--find-links={folder / 'wheels'}"]
    return lambda version, *more: HOST | {"packages": [*source, f"plant=={version}", *more]}


def names(good, bad):
    return [own.name for own in releases_between(Environment(**good), Environment(**bad), print)]


@pytest.mark.parametrize("name", [name for name, facts in FACTS.items() if "first_bad" in facts])
def test_finds_each_recorded_first_bad_release(tmp_path, shared_cache, name):
    facts = FACTS[name]
    gates = {"latency": "5%" if facts["kind"] == "slow" else "off"}
    found = bisect(tmp_path, shared_cache, case(name), release("1.18.1"), release(facts["bad"]), gates=gates)
    assert (found.code, found.output.splitlines()[-1]) == (0, f"onnxruntime=={facts['first_bad']}")


def test_walks_backwards_to_a_crash(tmp_path, shared_cache):
    found = bisect(tmp_path, shared_cache, case("batchnorm-1d-abort"), release("1.21.1"), release("1.20.0"))
    assert (found.code, found.output.splitlines()[-1]) == (0, "onnxruntime==1.20.1")


@pytest.mark.slow
def test_releases_that_will_not_install_or_fail_otherwise_make_a_range(tmp_path, cache):
    at = index(tmp_path, {"1": "good", "2": "uninstallable", "3": "crash", "4": "wrong"})
    good, bad = (at(version, "onnxruntime==1.21.1") for version in "14")
    found = bisect(tmp_path, cache, small_network(tmp_path), good, bad)
    assert (found.code, found.output.splitlines()[-1]) == (3, "plant==4")
    assert "range: plant==2, plant==3 could not be judged" in found.output


@pytest.mark.slow
def test_finds_the_large_step_in_memory_and_not_a_small_one_before_it(tmp_path, cache):
    at = index(tmp_path, {"1": "good", "2": "plump", "3": "greedy"})
    good, bad = (at(version, "onnxruntime==1.21.1") for version in "13")
    gates = {"latency": "off", "memory": "10%"}
    found = bisect(tmp_path, cache, small_network(tmp_path), good, bad, gates=gates)
    assert (found.code, found.output.splitlines()[-1]) == (0, "plant==3")


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [("1.20.0", "1.20.1", "--bad bad is not bad"), ("1.21.0", "1.21.1", "--good good is not good")],
)
def test_both_ends_are_confirmed(tmp_path, shared_cache, good, bad, message):
    found = bisect(tmp_path, shared_cache, case("avgpool-asymmetric-pads"), release(good), release(bad))
    assert found.code == 2
    assert message in found.output


def test_a_fault_from_a_setting_is_not_pinned_on_a_release(tmp_path, shared_cache):
    bad = planted(tmp_path, "return [y + 1 for y in outputs]") | release("1.21.1")
    found = bisect(tmp_path, shared_cache, small_network(tmp_path), release("1.20.1"), bad)
    assert found.code == 2
    assert "also differ in: env." in found.output


@pytest.mark.slow
def test_versions_come_from_the_index_in_either_direction(tmp_path):
    at = index(tmp_path, dict.fromkeys(["1.9", "1.9.post1", "1.10rc1", "1.10", "2.0", "3.0"], "good"))
    old, new = at("1.9", "--no-index"), at("2.*", "--no-index")
    expected = [f"plant=={version}" for version in ("1.9", "1.9.post1", "1.10", "2.0")]
    assert (names(old, new), names(new, old)) == (expected, expected[::-1])


def test_images_are_walked_by_their_tags():
    good, bad = ({"image": f"mirror.example/tensorrt:{tag}-py3"} for tag in ("24.08", "24.10"))
    assert names(good, bad) == [f"mirror.example/tensorrt:24.{month}-py3" for month in ("08", "09", "10")]


def test_environments_with_nothing_between_them_are_refused():
    with pytest.raises(InputError, match="two tags of one image, or two versions of one package"):
        names(HOST, release("1.21.1"))


def test_the_answer_is_as_narrow_as_the_unknown_releases_allow():
    for first_bad, unknown in product(range(1, 8), product([False, True], repeat=6)):
        states = ["good" if index < first_bad else "bad" for index in range(8)]
        states[1:7] = ["unknown" if skip else own for skip, own in zip(unknown, states[1:7], strict=True)]
        assert narrow(8, states.__getitem__) == (7 - states[::-1].index("good"), states.index("bad"))
