"""A run's explanations as plain text."""

import textwrap
from pathlib import Path

from trtmatrix.core.results import Results


def summary_of(results: Results, folder: Path) -> str:
    lines = []
    for cell in (cell for cell in results.cells if cell.explanations or cell.verdict == "fail"):
        lines.append(str(cell.id))
        for explanation in cell.explanations:
            lines += [
                f"  {explanation.title}: {', '.join(explanation.nodes)}".removesuffix(": "),
                f"    {explanation.text}",
            ]
            if explanation.snippet:
                lines += [
                    "    Add to matrix.yaml:",
                    *textwrap.indent(explanation.snippet, "      ").splitlines(),
                ]
            if explanation.bundle:
                lines.append(f"    Reproduction: {folder / explanation.bundle}")
        if not cell.explanations:
            lines.append("  This failure cannot be traced to nodes.")
    printable = ("".join(c if c.isprintable() else " " for c in line) for line in lines)
    return "\n".join(printable) or "Nothing failed, so there is nothing to explain."
