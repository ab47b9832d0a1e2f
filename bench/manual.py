"""Writing a run's figures into the manual.

A table stands between ``<!-- bench: ROW ROW -->`` and ``<!-- end -->``, and lists the rows that
those patterns select. The pattern "scaling" stands for the plot, and no pattern for the machine.
"""

import re
import shutil
from pathlib import Path

from bench import report
from bench.jobs import ROOT
from bench.results import Results
from bench.rows import all_rows, select

PAGE = ROOT / "docs" / "performance.md"
_PLOT = "figures/scaling.png"
_BLOCK = re.compile(r"(<!-- bench:([^>]*)-->\n).*?(<!-- end -->)", re.DOTALL)


def patterns() -> list[str]:
    blocks = _BLOCK.finditer(PAGE.read_text(encoding="utf-8"))
    return [pattern for block in blocks for pattern in block[2].split()]


def rewrite(results: Results, plot: Path) -> list[str]:
    """Fill each block whose rows were all measured and right, and list the others' patterns."""
    skipped = []

    def fill(block: re.Match[str]) -> str:
        names = block[2].split()
        rows = select(all_rows(quick=False), names) if names else []
        if any(not results.ours(row).ok or results.faults(row) for row in rows):
            skipped.append(" ".join(names))
            return block[0]
        if not names:
            text = report.setting(results)
        elif names == ["scaling"]:
            shutil.copyfile(plot, PAGE.parent / _PLOT)
            text = f"![Time and peak memory against the number of rows]({_PLOT})"
        else:
            text = report.figures(results, rows)
        return f"{block[1]}{text}\n{block[3]}"

    PAGE.write_text(_BLOCK.sub(fill, PAGE.read_text(encoding="utf-8")), encoding="utf-8")
    return skipped
