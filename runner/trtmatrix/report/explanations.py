"""A run's explanations and cures as plain text."""

import shlex
import textwrap
from collections.abc import Iterator
from pathlib import Path

from trtmatrix.core.results import Cure, Explanation, Results
from trtmatrix.core.words import CURES


def summary_of(results: Results, folder: Path) -> str:
    lines = []
    for cell in (cell for cell in results.cells if cell.explanations or cell.cure or cell.verdict == "fail"):
        lines.append(str(cell.id))
        for each in cell.explanations:
            lines += [f"  {each.title}: {', '.join(each.nodes)}".removesuffix(": "), *_body(each, folder)]
        if not cell.explanations and cell.verdict == "fail":
            nodes = dict.fromkeys(node for finding in cell.findings for node in finding.nodes)
            lines.append(f"  Nodes: {', '.join(nodes)}" if nodes else "  This cannot be traced to nodes.")
        if cure := cell.cure:
            lines += [f"  {CURES[cure.state]}", *_body(cure, folder)]
            lines += [
                f"    Tried {each.change}. {each.outcome}" for each in cure.tried if cure.state != "cured"
            ]
    for file in {cell.cure.file for cell in results.cells if cell.cure and cell.cure.file}:
        lines.append(f"With the cures: trtmatrix run {shlex.quote(str(folder / file))}")
    printable = ("".join(c if c.isprintable() else " " for c in line) for line in lines)
    return "\n".join(printable) or "Nothing failed, so there is nothing to explain."


def _body(told: Explanation | Cure, folder: Path) -> Iterator[str]:
    yield f"    {told.text}"
    if told.snippet:
        yield "    Add to matrix.yaml:"
        yield from textwrap.indent(told.snippet, "      ").splitlines()
    if told.bundle:
        yield f"    Reproduction: {folder / told.bundle}"
