"""The page of ``uvdro compare --report``."""

from collections.abc import Sequence
from pathlib import Path

from uvdro._compare.plots import groups_height
from uvdro._compare.result import Comparison, group_table, method_table
from uvdro._reports.page import Page


def write_compare_report(
    path: Path,
    comparison: Comparison,
    target: str,
    remarks: Sequence[str],
    warnings: Sequence[str],
) -> None:
    page = Page(f"Does robust training help to predict {target}?")
    page.heading(f"Verdict: {comparison.verdict}")
    page.bullets([*comparison.summary, f"The {comparison.recommended} model is recommended."])
    if warnings:
        page.heading("Warnings")
        page.bullets(warnings)

    page.heading("By method")
    page.paragraph(
        f"The {comparison.loss} on rows that no model was trained on. Each change is against "
        "plain training on the same rows, with its 95% interval; below zero is better."
    )
    methods = method_table(comparison)
    page.table(methods)
    if len(comparison.group_sizes) > 1:
        page.plot(
            lambda ax: comparison.plot("mix", ax=ax),
            "What each method's average loss would be if plain training's worst group were more "
            "or less common. The lowest line is the best model at that mix.",
        )

    page.heading("By group")
    page.plot(
        lambda ax: comparison.plot("groups", ax=ax),
        "Each group's loss. The methods share their rows, so two of them can differ reliably "
        "although these intervals overlap.",
        height=groups_height(len(comparison.group_sizes), len(methods) - 1),
    )
    page.table(group_table(comparison), words=(0, 2))

    page.heading("What this does not mean")
    page.bullets(
        [
            "The verdict is about these groups. It says nothing of a kind of row that is absent "
            "here, or of a change within a group.",
            "A lower worst group usually costs some average loss. That pays only if the mix of "
            "groups moves, or if the worst group matters in itself.",
            "The intervals allow for which rows were held out, and not for which were trained on.",
        ]
    )
    page.heading("What was read and decided")
    page.bullets(remarks)
    page.write(path)
