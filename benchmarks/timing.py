"""What the benchmarks share: timing a command, and printing a table."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import psutil
from uv import find_uv_bin

import trtmatrix
from trtmatrix.core.results import Results


class Row(TypedDict):
    work: str
    ours: float
    peer: float | None
    unit: str


@dataclass
class Stopwatch:
    seconds: float = 0


@contextmanager
def timed() -> Iterator[Stopwatch]:
    watch, start = Stopwatch(), time.perf_counter()
    yield watch
    watch.seconds = time.perf_counter() - start


def seconds(
    command: Sequence[object], env: Mapping[str, str] | None = None, codes: Sequence[int] = (0,)
) -> float:
    with timed() as watch:
        done = subprocess.run(
            list(map(str, command)), env=os.environ | dict(env or {}), capture_output=True, text=True
        )
    if done.returncode not in codes:
        sys.exit(f"{command} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
    return watch.seconds


def seconds_and_megabytes(command: Sequence[object]) -> tuple[float, float]:
    """With the process's own peak memory, leaving out its children's."""
    peak = 0
    with timed() as watch, subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = int(found[1]) if found else peak
            time.sleep(0.01)
    if process.returncode:
        sys.exit(f"{command} ended with {process.returncode}")
    return watch.seconds, peak / 1024


def install_release(release: str, folder: Path) -> Path:
    """ONNX Runtime alone, as a folder for PYTHONPATH."""
    install = [find_uv_bin(), "pip", "install", "--python", sys.executable, "--compile-bytecode"]
    seconds([*install, "--no-deps", "--target", folder / release, f"onnxruntime=={release}"])
    return folder / release


def polygraphy_passes(model: object, loader: Path, saved: Path) -> list[list[object]]:
    """The old release's command saves its outputs, and the new one's compares with them."""
    program = Path(sys.executable).with_name("polygraphy")
    run = [program, "run", model, "--onnxrt", "--data-loader-script", loader]
    return [
        [*run, "--save-outputs", saved],
        [*run, "--load-outputs", saved, "--atol", "0.1", "--rtol", "0.1"],
    ]


@dataclass
class Usage:
    """Of commands with all their processes. A file that several have mapped counts once for each."""

    seconds: float = 0
    processor_seconds: float = 0
    peak_gigabytes: float = 0

    def run(self, command: Sequence[object], **env: object) -> None:
        variables, spent = os.environ | {name: str(value) for name, value in env.items()}, {}
        with timed() as watch, psutil.Popen(list(map(str, command)), env=variables, stdout=sys.stderr) as top:
            while top.poll() is None:
                resident = 0
                for process in (top, *top.children(recursive=True)):
                    with suppress(psutil.Error):
                        resident += process.memory_info().rss
                        spent[process] = sum(process.cpu_times()[:2])
                self.peak_gigabytes = max(self.peak_gigabytes, resident / 1e9)
                time.sleep(0.05)
        if top.returncode:
            sys.exit(f"{command} ended with {top.returncode}")
        self.seconds += watch.seconds
        self.processor_seconds += sum(spent.values())


def run_trtmatrix(matrix: Path, name: str = "run") -> tuple[float, Results]:
    """With the cache beside the matrix. Its progress shows where the time goes."""
    out, env = matrix.with_name(name), os.environ | {"TRTMATRIX_CACHE": str(matrix.with_name("cache"))}
    with timed() as watch:
        subprocess.run(
            [sys.executable, "-m", "trtmatrix", "run", matrix, "--out", out], env=env, stdout=sys.stderr
        )
    return watch.seconds, trtmatrix.load(out).results


def show(rows: Sequence[Row]) -> None:
    for row in rows:
        line = f"{row['work']}: {row['ours']:.3g} {row['unit']}"
        if row["peer"] is not None:
            line += f", peer {row['peer']:.3g} {row['unit']}, ratio {row['peer'] / row['ours']:.2f}"
        print(line, flush=True)
