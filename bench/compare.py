"""Finding regressions between two result files."""

from dataclasses import dataclass

from bench.report import format_time, table
from bench.results import Results
from bench.rows import Row, all_rows


@dataclass(frozen=True, slots=True)
class Change:
    row: Row
    time: float | None  # new / old
    memory: float | None
    regressions: list[str]


def compare(old: Results, new: Results, *, threshold: float) -> tuple[str, bool]:
    """Return a Markdown table of the rows that both files have, and whether any regressed."""
    if old.quick != new.quick:
        raise ValueError("One file is from quick mode and the other is not, so the sizes differ.")
    rows = [row for row in all_rows(quick=new.quick) if old.ours(row).status != "skipped"]
    changes = [
        _change(old, new, row, threshold) for row in rows if new.ours(row).status != "skipped"
    ]
    if not changes:
        raise ValueError("The two files have no measured row in common.")
    lines = (
        [
            change.row.name,
            format_time(old.ours(change.row)),
            format_time(new.ours(change.row)),
            *(f"{factor:.2f}x" if factor else "" for factor in (change.time, change.memory)),
            ", ".join(change.regressions),
        ]
        for change in changes
    )
    text = table(("Row", "Old", "New", "Time", "Memory", "Regression"), lines)
    if old.hardware != new.hardware:
        text += "\n\nThe hardware differs, so Time is the change in the ratio to the first peer."
    if len(changes) < len(rows):
        text += f"\n\n{len(rows) - len(changes)} rows of the old file are not in the new one."
    return text, any(change.regressions for change in changes)


def _change(old: Results, new: Results, row: Row, threshold: float) -> Change:
    before, after = old.ours(row), new.ours(row)
    if not (before.ok and after.ok):
        return Change(row, None, None, [after.status] if before.ok else [])
    time = memory = None
    if old.hardware == new.hardware:
        time = after.seconds / before.seconds
    elif row.peers:
        was, now = (results.ratio(row, row.peers[0]).speedup for results in (old, new))
        time = was / now if was and now else None
    if before.peak_bytes and after.peak_bytes:
        memory = after.peak_bytes / before.peak_bytes
    worse = {
        "slower": time is not None and time > threshold,
        "more memory": memory is not None and memory > threshold,
        # Fits are within 1e-4 of one optimum, and every other answer is closer still.
        "answer changed": _differ(before.value, after.value, tolerance=1e-3),
    }
    return Change(row, time, memory, [name for name, found in worse.items() if found])


def _differ(old: float | None, new: float | None, *, tolerance: float) -> bool:
    return old is not None and new is not None and abs(new - old) > tolerance * abs(old)
