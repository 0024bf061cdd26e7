"""What the benchmarks share: timing a command, and printing a table."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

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


def run_trtmatrix(matrix: Path) -> tuple[float, Results]:
    """With the cache beside the matrix. Its progress shows where the time goes."""
    out, env = matrix.with_name("run"), os.environ | {"TRTMATRIX_CACHE": str(matrix.with_name("cache"))}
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
