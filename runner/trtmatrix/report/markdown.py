"""summary.md: the verdict and the decisions, short enough for a pull-request comment at any size."""

import re
from collections.abc import Iterator
from itertools import accumulate

from trtmatrix.core import words
from trtmatrix.core.results import Results
from trtmatrix.report.decision import Decision, decisions, headline, passed_without_tensorrt, target_verdicts
from trtmatrix.report.overview import COLUMNS, most_pressing, row

MAX_BYTES = 60_000  # GitHub refuses a comment of more than 65,536 characters.
_MAX_POINTS = 5
_MAX_ROWS = 40

_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])|^[-+#=](?!\d)|(?<=\d)[.)](?= )")
# Mentions, issue references and bare addresses become links even when escaped.
_LINKS = re.compile(r"@(?=\w)|#(?=\d)|:(?=//)|www(?=\.)", re.IGNORECASE)


def summary(results: Results) -> str:
    lines = list(_lines(results))
    sizes = accumulate(len(line.encode()) + 1 for line in lines)
    kept = [line for line, size in zip(lines, sizes, strict=True) if size <= MAX_BYTES]
    if len(kept) < len(lines):
        kept += ["", "Cut short here. The rest is in report.html."]
    return "\n".join(kept) + "\n"


def summary_without_results(reason: str) -> str:
    lines = ["## trtmatrix: NO VERDICT", *(_text(line, 1000) for line in reason.splitlines()[:_MAX_ROWS])]
    return "\n\n".join(lines) + "\n"


def _lines(results: Results) -> Iterator[str]:
    caveat = ", without TensorRT" * passed_without_tensorrt(results)
    yield from [f"## trtmatrix: {results.verdict.upper()}{caveat}", "", _text(headline(results)), ""]
    for notice in results.notices:
        yield from [f"> **Note:** {_text(notice, 1000)}", ""]
    if targets := target_verdicts(results):
        yield from (f"- {_text(target)}: **{verdict}**" for target, verdict in targets.items())
        yield ""
    for decision in decisions(results):
        yield from _decision(decision)
    if shown := most_pressing(results.cells, _MAX_ROWS):
        yield f"<details><summary>{len(shown)} of {words.count(len(results.cells), 'cell')}</summary>"
        yield from ["", f"| {' | '.join(COLUMNS)} |", "|---" * len(COLUMNS) + "|"]
        yield from (f"| {' | '.join(map(_text, row(cell)))} |" for cell in shown)
        yield from ["", "</details>"]


def _decision(decision: Decision) -> Iterator[str]:
    if decision.environment.not_run and not decision.points:
        yield from [f"**{_text(decision.title)}.** {_text(decision.scope)}", ""]
        return
    yield from [f"### {_text(decision.title)}", "", _text(decision.scope), ""]
    for heading, points in decision.points.items():
        for point in points[:_MAX_POINTS]:
            yield f"- **{heading}** ({_text(point.where)}): {_text(point.sentence, 600)}"
        if len(points) > _MAX_POINTS:
            yield f"- **{heading}**: {len(points) - _MAX_POINTS:,} more in report.html."
    if decision.points:
        yield ""


def _text(text: str, limit: int = 300) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", words.line(text, limit))
    return _LINKS.sub("\\g<0>\N{WORD JOINER}", escaped)
