"""The page of ``uvdro audit --report``."""

from collections.abc import Sequence
from pathlib import Path

from uvdro._reports.page import Page
from uvdro.noise import Audit, Gap

_MAX_FEATURES = 12


def write_audit_report(path: Path, audit: Audit, title: str, remarks: Sequence[str]) -> None:
    page = Page(title)
    page.paragraph(_headline(audit))
    first, second = audit.pair

    page.heading(f"Gaps, {second} minus {first}")
    page.paragraph(
        "Two least-squares models were fitted: one is not told the group, and one is. A residual "
        "is the outcome minus the prediction, so a positive one is an underestimate. SLD compares "
        "the groups' average errors. CLD compares the errors for one person under two group "
        f"labels. Brackets are {100 * audit.confidence_level:g}% intervals from "
        f"{audit.n_resamples:,} resamples."
    )
    _gap_table(page, [gap for gap in audit.gaps if gap.pair == audit.pair])
    page.plot(
        lambda ax: audit.plot("gaps", ax=ax),
        "Each gap with its interval. One that crosses zero may be chance.",
        height=4.4,
    )
    if len(audit.groups) > 2:
        page.heading("The largest gap over all pairs of groups")
        _gap_table(page, audit.largest_gaps)

    noisy = [e for e in audit.features if not e.use_group and any(e.by_noise_source)]
    if features := sorted(noisy, key=lambda e: -abs(e.by_noise_source.value))[:_MAX_FEATURES]:
        page.heading("Which feature to measure better")
        page.paragraph("For the gap in mean residual of the model that is not told the group.")
        page.table(
            [["Feature", "Due to its noise", "Change if it were exact"]]
            + [
                [e.feature, f"{e.by_noise_source:.3g}", f"{e.change_if_exact:.3g}"]
                for e in features
            ]
        )
        page.plot(
            lambda ax: audit.plot("features", ax=ax),
            "The part of each model's gap that comes from each feature's noise.",
            height=1.8 + 0.4 * len(features),
        )
    if audit.sensitivity:
        page.heading("If the features are noisy")
        page.plot(
            lambda ax: audit.plot("sensitivity", ax=ax),
            "The gap that would remain with exact features, for each reliability that they might "
            "have. Reliability is the share of a feature's variance that is signal.",
        )

    page.heading("What this does not mean")
    page.bullets(
        [
            "The data cannot reveal their own noise. Any split into noise and the rest is only as "
            "good as the noise that was assumed, and the intervals take that as true.",
            "A gap due to noise still falls on real people, and the rest of a gap is not proof of "
            "discrimination: it also holds whatever the features leave out.",
            "Giving the model the group closes the gap in mean residual by treating otherwise "
            "equal people differently. It trades one kind of gap for the other.",
            "These are linear models fitted to this file. Another model may have other gaps.",
        ]
    )
    page.heading("What was read and decided")
    sizes = ", ".join(f"{g} ({n:,})" for g, n in zip(audit.groups, audit.group_sizes, strict=True))
    page.bullets([*remarks, f"Groups: {sizes}.", *audit.notes])
    page.write(path)


def _headline(audit: Audit) -> str:
    first, second = audit.pair
    gap = audit.gap()
    favoured, other = (first, second) if gap.observed.value > 0 else (second, first)
    text = (
        f"A model that is not told the group underestimates {other} relative to {favoured}, by "
        f"{abs(gap.observed.value):.3g} on average."
    )
    if gap.observed.low <= 0 <= gap.observed.high:
        text += " That is within what chance could give."
    if gap.due_to_noise is None or gap.at_zero_noise is None:
        return f"{text} No noise was stated, so the audit shows what a range of it would imply."
    return (
        f"{text} Of the gap of {gap.observed.value:.3g} ({second} minus {first}), the stated noise "
        f"accounts for {gap.due_to_noise:.3g}, and "
        f"{gap.at_zero_noise:.3g} would remain with exact features."
    )


def _gap_table(page: Page, gaps: Sequence[Gap]) -> None:
    header = ["Model", "Gap in", "Observed", "At zero noise", "Due to noise"]
    rows = []
    for gap in gaps:
        estimates = filter(None, (gap.observed, gap.at_zero_noise, gap.due_to_noise))
        parts = [f"{estimate:.3g}".replace(" [", "\n[") for estimate in estimates]
        rows.append(["with group" if gap.use_group else "without group", gap.title, *parts])
    page.table([header[: len(rows[0])], *rows], words=(0, 1))
