"""Figures and states in words, the same in every format."""

import math
import re

from trtmatrix.core.cells import DEFAULT_SHAPE
from trtmatrix.core.results import CONFIDENCE, Cell, Latency, OutputAccuracy, ProbeName

MISSING = "–"
CURES = {"cured": "Cure", "partly": "Partial cure", "none": "No cure"}

_CAUSES: dict[ProbeName, str] = {
    "repeats": "call",
    "threads": "thread",
    "processes": "process",
    "builds": "build",
    "identical-rows": "batch",
    "row-alone": "batch",
}
_COLOUR_CODES = re.compile(r"\x1b\[[0-9;]*m")
# Control characters, direction overrides, and what XML or UTF-8 cannot hold.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Keeps lines and tabs, drops colour codes, and spells out other control characters."""
    if text.isprintable():
        return text
    text = _COLOUR_CODES.sub("", text.replace("\r\n", "\n"))
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def line(text: str, limit: int = 400) -> str:
    """One printable line of at most `limit` characters. It keeps its end, where an error's reason is."""
    text = " ".join(printable(text).split())
    return text if len(text) <= limit else f"{text[: (limit - 1) // 2]}…{text[-(limit // 2) :]}"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: list[str], limit: int = 4) -> str:
    """Lists each name once: "a, b and 3 more"."""
    names = list(dict.fromkeys(names))
    if len(names) > limit:
        names = [*names[: limit - 1], f"{len(names) - limit + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def figure(value: float | None) -> str:
    """Three significant digits, without an exponent."""
    if value is None:
        return MISSING
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def ms(value: float | None) -> str:
    return MISSING if value is None else f"{figure(value)} ms"


def error(value: float | None) -> str:
    if value is None:
        return MISSING
    return re.sub(r"e\+?(-?)0?", r"e\1", f"{value:.1e}") if value else "0"


def percent(share: float) -> str:
    return f"{share:.1%}".replace(".0%", "%")


def change(ratio: float) -> str:
    """A ratio of times as the change in time: 1.15 is "+15.0%", and 43 is "43.0×"."""
    return f"{figure(ratio)}×" if ratio >= 3 else f"{ratio - 1:+z.1%}"


def change_interval(interval: tuple[float, float] | None) -> str:
    return confidence_interval(*map(change, interval)) if interval else ""


def confidence_interval(low: str, high: str) -> str:
    return f"{percent(CONFIDENCE)} interval {low} to {high}"


def tick(value: float) -> str:
    return f"{value:g}"


def change_tick(ratio: float) -> str:
    if not 0.5 < ratio < 2:
        return f"{ratio:g}×"
    return f"{ratio - 1:+z.0%}".replace("+0%", "0")


def size(number: int | None) -> str:
    if number is None:
        return MISSING
    power = min(3, (len(str(number)) - 1) // 3)
    return f"{figure(number / 1000**power)} {'kMG'[power - 1]}B" if power else f"{number} B"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def roughly(seconds: float) -> str:
    return f"about {max(round(seconds / 5), 1) * 5} s" if seconds < 90 else f"about {duration(seconds)}"


def state(cell: Cell) -> str:
    """`fail`, `undecided`, `unsupported`, `skipped`, `warning` or `pass`."""
    if cell.verdict != "pass":
        return cell.verdict
    if cell.status in ("unsupported", "skipped"):
        return cell.status
    warned = cell.status == "failed" or any(finding.severity == "warning" for finding in cell.findings)
    return "warning" if warned else "pass"


def kinds(cell: Cell) -> list[str]:
    """The kinds of finding behind the cell's state."""
    severity = "fail" if cell.verdict == "fail" else "warning"
    found = (f.kind + " (waived)" * bool(f.accepted) for f in cell.findings if f.severity == severity)
    return [kind.replace("failed", "no result") for kind in dict.fromkeys(found)]


def name(cell: Cell) -> str:
    return str(cell.id).removesuffix(f"/{DEFAULT_SHAPE}") + on(cell.target)


def on(target: str | None) -> str:
    return f" on {target}" if target else ""


def times(latency: Latency | None) -> str:
    """The two figures that the change came from, or else the median."""
    if latency and latency.compared_ms:
        return from_to(latency.compared_ms) + basis(latency)
    return ms(latency.median_ms if latency else None)


def from_to(compared_ms: tuple[float, float]) -> str:
    return f"{figure(compared_ms[0])} → {ms(compared_ms[1])}"


def comparison(latency: Latency | None) -> str:
    """For example "+15.0% (slower)". Without a gate there is no verdict to give."""
    if latency is None or latency.ratio is None:
        return ""
    said: str = (latency.allowance is not None and latency.verdict) or "not judged"
    if said == "same" and latency.allowance and not 0.95 <= latency.ratio <= 1.05:
        said = f"within {percent(latency.allowance)}"
    return f"{change(latency.ratio)} ({said})"


def basis(latency: Latency) -> str:
    """Says so where the ratio compares something other than the median shown."""
    differs = latency.basis == "end-to-end" and latency.end_to_end_ms != latency.median_ms
    return ", end to end" * differs


def worst_output(cell: Cell) -> OutputAccuracy | None:
    outputs = cell.accuracy.outputs if cell.accuracy else []
    return max(outputs, key=lambda out: (not out.passed, out.non_finite, out.rel_l2 or 0), default=None)


def accuracy(cell: Cell) -> str:
    """The worst output's relative L2 error, or what stands in for it."""
    output = worst_output(cell)
    if output is None:
        return MISSING
    if output.non_finite:
        return "NaN/Inf"
    if output.rel_l2 is None and output.mismatches is not None:
        return f"{output.mismatches:,} differ"
    return error(output.rel_l2)


def metrics(cell: Cell) -> str:
    """For example "top-1 agreement 0.25". Empty where none was asked for."""
    return (
        ", ".join(f"{each.name} {each.value:.4g}" for each in cell.accuracy.metrics) if cell.accuracy else ""
    )


def varying(cell: Cell) -> list[str]:
    """What the outputs change with, the gravest first."""
    probes = cell.determinism
    found = (cause for name, cause in _CAUSES.items() if name in probes and probes[name].distinct > 1)
    return list(dict.fromkeys(found))


def determinism(cell: Cell) -> str:
    if causes := varying(cell):
        return "varies by " + ", ".join(causes)
    measured = any(probe.runs > 1 and not probe.not_measured for probe in cell.determinism.values())
    return "repeatable" if measured else MISSING
