"""Holds every TensorRT name that the worker uses against the real binding wheels: `make check-api`.

Each wheel becomes a type stub. mypy then reads the backend once for each release, with the properties of
`Release` fixed at that release's values, so that it follows exactly the branches that the release would take.
"""

import ast
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.conftest import SHARED
from tests.worker.environments import python_for
from trtmatrix.launch.installer import run_uv
from trtmatrix.launch.launcher import WORKER_FOLDER
from trtmatrix.store.cache import Cache
from trtmatrix.worker.backends.trt.release import Release
from trtmatrix.worker.build_options import OPTIONS

WHEELS = (
    # No wheel of 8.0 or 8.2 is to be had, so their branches are held against 8.4, which kept their names.
    "nvidia-tensorrt==8.4.1.5 as 8.0",
    "nvidia-tensorrt==8.4.1.5 as 8.2",
    "nvidia-tensorrt==8.4.1.5",
    "tensorrt==8.5.3.1",
    "tensorrt-bindings==8.6.1 as 8.0",
    "tensorrt-bindings==8.6.1",
    "tensorrt-cu12-bindings==10.0.1",
    "tensorrt-cu12-bindings==10.3.0",
    "tensorrt-cu12-bindings==10.16.1.11",
    "tensorrt-cu12-bindings==11.0.0.114",
    "tensorrt-cu12-bindings==11.*",
    "tensorrt-rtx-cu13-bindings==1.4.0.76",
    "tensorrt-rtx-cu13-bindings==1.*",
)
PYTHON = "3.10"  # The only one that all of these have wheels for.
WRONG_USE = re.compile(r"\[(attr-defined|name-defined|union-attr|call-arg|call-overload)\]$|is read-only")


def binding(wheel: str, cache: Cache) -> Path:
    """A folder with the wheel's stub, version and binary. A pattern is resolved anew each time."""
    python, wheel = python_for(PYTHON), wheel.partition(" as ")[0]
    with tempfile.NamedTemporaryFile("w") as wanted:
        print(wheel, file=wanted, flush=True)
        bare = ["--no-deps", "--no-header", "--no-annotate", "--python", python]
        pinned = run_uv(f"resolve {wheel}", "pip", "compile", *bare, wanted.name) if "*" in wheel else wheel
    generator = Path(__file__).with_name("stub.py")

    def make(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as site:
            run_uv(f"install {pinned}", "pip", "install", "--no-deps", "-p", python, "--target", site, pinned)
            (folder / "tensorrt.pyi").write_bytes(subprocess.check_output([python, generator, site]))
            (folder / "binary").write_bytes(next(Path(site).glob("tensorrt*/tensorrt*.so")).read_bytes())
        (folder / "version").write_text(pinned.split("==")[1])

    return cache.entry("tensorrt-stubs", [pinned, generator.read_text()], make)


def problems(wheel: str, cache: Cache, worker: Path = WORKER_FOLDER) -> list[str]:
    folder = binding(wheel, cache)
    version = wheel.partition(" as ")[2] or (folder / "version").read_text()
    release = Release.of("tensorrt_rtx" if "rtx" in wheel else "tensorrt", version)
    package = worker / "backends/trt"
    callbacks = _wrong_callbacks(folder, sorted(package.rglob("*.py")), release)
    exact = " as " not in wheel and not release.rtx
    return _wrong_uses(release, folder, package) + callbacks + list(_wrong_options(release, folder, exact))


def _wrong_options(release: Release, stubs: Path, exact: bool) -> Iterator[str]:
    """The table's releases, both ways. TensorRT-RTX keeps names that do nothing, so it is not `exact`."""
    classes = re.split(r"^class ", (stubs / "tensorrt.pyi").read_text(), flags=re.MULTILINE)
    members = {re.match(r"\w*", text)[0]: re.findall(r"^    (?:def )?(\w+)", text, re.M) for text in classes}
    version = release.acts_like()
    for name, option in OPTIONS.items():
        for part in (option, *option.values.values()) if option.api else ():
            owner, member = part.api.split(".")
            listed = part.since <= version and not part.is_dropped(version)
            if listed != (member in members.get(owner, ())) and (listed or exact):
                yield f"{name}: the table is wrong about whether this release has {part.api}"


def _wrong_uses(release: Release, stubs: Path, package: Path) -> list[str]:
    """mypy follows the imports that this release reaches, and no others."""
    root = package.parents[2]
    switches = ["rtx", *(name for name, value in vars(Release).items() if isinstance(value, property))]
    fixed = [f"--always-{str(getattr(release, name)).lower()}={name}" for name in switches]
    plain = ["--config-file=", "--cache-dir=/dev/null", "--no-site-packages", "--ignore-missing-imports"]
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *plain, "--explicit-package-bases", *fixed, package / "__init__.py"],
        cwd=root,
        env={**os.environ, "MYPYPATH": str(stubs)},
        capture_output=True,
        text=True,
    )
    if done.returncode not in (0, 1) or not done.stdout:
        raise RuntimeError(f"mypy could not read the backend:\n{done.stdout}{done.stderr}")
    own = str(package.relative_to(root))
    return [line for line in done.stdout.splitlines() if line.startswith(own) and WRONG_USE.search(line)]


def _wrong_callbacks(folder: Path, sources: list[Path], release: Release) -> list[str]:
    """The bindings look these up by name as they call them, so they appear only as strings in the binary."""
    binary = (folder / "binary").read_bytes()
    return [
        f"{source.name}:{method.lineno}: TensorRT never calls {node.name}.{method.name}"
        for source in sources
        if release.precision_flags or source.name != "calibration.py"
        if release.tensor_api or source.name != "tensor_api.py"
        for node in ast.walk(ast.parse(source.read_text()))
        if isinstance(node, ast.ClassDef)
        and any(ast.unparse(base).startswith(("trt.", "trt_")) for base in node.bases)
        for method in node.body
        if isinstance(method, ast.FunctionDef) and not method.name.startswith("_")
        # Before 10, only the form without a stream is called.
        if method.name.removesuffix("_async").encode() + b"\0" not in binary
    ]


def main() -> int:
    cache = Cache(SHARED)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = list(pool.map(lambda wheel: problems(wheel, cache), WHEELS))
    for wheel, lines in zip(WHEELS, found, strict=True):
        version = (binding(wheel, cache) / "version").read_text()
        name = re.sub(r"==\S+", f" {version}", wheel)
        print(f"{'FAIL' if lines else 'ok  '} {name}", *lines, sep="\n     ")
    return int(any(found))


if __name__ == "__main__":
    sys.exit(main())
