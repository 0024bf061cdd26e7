"""One flat row per cell: results.csv and the pandas frame."""

import csv
import io
from typing import TYPE_CHECKING, Any

from trtmatrix.core import words
from trtmatrix.core.results import Cell, GateName, Results

if TYPE_CHECKING:
    import pandas

_CELL = ("model", "environment", "precision", "shape", "target", "status", "verdict", "baseline", "method")
_LATENCY = ("median_ms", "p90_ms", "p99_ms", "end_to_end_ms", "enqueue_ms", "throughput", "ratio")
_OUTPUT = ("rel_l2", "max_abs", "cosine", "non_finite", "mismatches")
_GATED: dict[str, GateName] = {"concurrent_throughput": "throughput", "energy_j": "energy"}
COLUMNS = (
    *_CELL,
    *_LATENCY,
    *("ratio_low", "ratio_high", "latency_verdict", "allowance", "native_speedup", "worst_output"),
    *_OUTPUT,
    *("determinism", "build_seconds", "engine_bytes", "memory_bytes", "runtime", "findings", "reason"),
    "metrics",
    *_GATED,
)


def rows(results: Results) -> list[dict[str, Any]]:
    """Keyed by COLUMNS. What was not measured is None."""
    runtimes = {(each.target, each.name): each.versions.get("runtime") for each in results.environments}
    return [_row(cell, runtimes.get((cell.target, cell.environment))) for cell in results.cells]


def frame(results: Results) -> pandas.DataFrame:
    import pandas

    return pandas.DataFrame(rows(results), columns=list(COLUMNS))


def csv_text(results: Results) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows([_inert(row[column]) for column in COLUMNS] for row in rows(results))
    return text.getvalue()


def _row(cell: Cell, runtime: str | None) -> dict[str, Any]:
    latency, build, output = cell.latency, cell.build, words.worst_output(cell)
    low, high = (latency and latency.interval) or (None, None)
    determinism = words.determinism(cell)
    return {
        **{field: getattr(cell, field) for field in _CELL},
        **{field: latency and getattr(latency, field) for field in _LATENCY},
        "ratio_low": low,
        "ratio_high": high,
        "latency_verdict": latency and latency.verdict,
        "allowance": latency and latency.allowance,
        "native_speedup": latency and latency.native_speedup,
        "worst_output": output and output.name,
        **{field: output and getattr(output, field) for field in _OUTPUT},
        "determinism": None if determinism == words.MISSING else determinism,
        "build_seconds": build and build.seconds,
        "engine_bytes": build and build.engine_bytes,
        "memory_bytes": build and build.memory_bytes,
        "runtime": runtime,
        "findings": " ".join(dict.fromkeys(f"{f.severity}:{f.kind}" for f in cell.findings)) or None,
        "reason": cell.undecided or cell.reason,
        "metrics": words.metrics(cell) or None,
        **{column: cell.gates[gate].value if gate in cell.gates else None for column, gate in _GATED.items()},
    }


def _inert(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from reading text as a formula."""
    if not isinstance(value, str):
        return value
    text = words.line(value, limit=2000)
    return "'" + text if text.startswith(("=", "+", "-", "@")) else text
