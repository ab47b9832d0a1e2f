"""The page of ``uvdro audit --report``."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from uvdro._reports.page import Page
from uvdro.noise import Audit, DecisionGaps, Estimate, Gap, GroupGaps

_MAX_FEATURES = 12
_MAX_PLOTTED_GROUPS = 30
_RATES = (
    "The selection rate is the share who get a yes. The false positive rate is that share among "
    "those whose outcome was no, and the false negative rate is the share who get a no among those "
    "whose outcome was yes. Precision is the share of yes decisions that were right. Calibration "
    "is the number of yes outcomes over the number that the predicted chances add up to."
)


def write_audit_report(path: Path, audit: Audit, title: str, remarks: Sequence[str]) -> None:
    page = Page(title)
    page.paragraph(_headline(audit))
    first, second = audit.pair

    page.heading(f"Gaps, {second} minus {first}")
    models = (
        f"{audit.estimator} was fitted, and measured on held-out rows."
        if audit.estimator
        else "Two least-squares models were fitted: one is not told the group, and one is."
    )
    cld = (
        "" if audit.estimator else " CLD compares the errors for one person under two group labels."
    )
    page.paragraph(
        f"{models} A residual is the outcome minus the "
        f"{'predicted chance' if audit.decisions else 'prediction'}, so a positive one is an "
        f"underestimate. SLD compares the groups' average errors.{cld} Brackets are "
        f"{100 * audit.confidence_level:g}% intervals from {audit.n_resamples:,} "
        f"{'half-samples' if audit.estimator else 'resamples'}."
    )
    _gap_table(page, audit, [gap for gap in audit.gaps if gap.pair == audit.pair])
    page.plot(
        lambda ax: audit.plot("gaps", ax=ax),
        "Each gap with its interval. One that crosses zero may be chance.",
        height=2.4 if audit.estimator else 4.4,
    )
    if audit.curve:
        page.plot(
            lambda ax: audit.plot("curve", ax=ax),
            "The model was refitted with more noise in its features. The trend, followed back to "
            "no noise, gives the gap at zero noise.",
        )
    if len(audit.groups) > 2:
        page.heading("The largest gap over all pairs of groups")
        _gap_table(page, audit, audit.largest_gaps)

    noisy = [e for e in audit.features if not e.use_group and any(e.by_noise_source)]
    if features := sorted(noisy, key=lambda e: -abs(e.by_noise_source.value))[:_MAX_FEATURES]:
        page.heading("Which feature to measure better")
        page.paragraph(f"For the gap in mean residual of {_subject(audit)}.")
        page.table(
            [["Feature", "Due to its noise", "Change if it were exact"]]
            + [
                [e.feature, f"{e.by_noise_source:.3g}", f"{e.change_if_exact:.3g}"]
                for e in features
            ]
        )
        page.plot(
            lambda ax: audit.plot("features", ax=ax),
            "The part of the gap that comes from each feature's noise.",
            height=1.8 + 0.4 * len(features),
        )
    if audit.sensitivity:
        page.heading("If the features are noisy")
        page.plot(
            lambda ax: audit.plot("sensitivity", ax=ax),
            "The gap that would remain with exact features, for each reliability that they might "
            "have. Reliability is the share of a feature's variance that is signal.",
        )
    if audit.decisions:
        _decisions(page, audit.decisions)

    page.heading("What this does not mean")
    page.bullets(
        [
            "The data cannot reveal their own noise. Any split into noise and the rest is only as "
            "good as the noise that was assumed, and the intervals take that as true.",
            "A gap due to noise still falls on real people, and the rest of a gap is not proof of "
            "discrimination: it also holds whatever the features leave out.",
            "Giving the model the group closes the gap in mean residual by treating otherwise "
            "equal people differently. It trades one kind of gap for the other.",
            "This is one kind of model, fitted to this file. Another may have other gaps.",
        ]
    )
    page.heading("What was read and decided")
    sizes = ", ".join(f"{g} ({n:,})" for g, n in zip(audit.groups, audit.group_sizes, strict=True))
    page.bullets([*remarks, f"Groups: {sizes}.", *audit.notes])
    page.write(path)


def write_predictions_report(
    path: Path, results: Mapping[str, DecisionGaps | GroupGaps], title: str, remarks: Sequence[str]
) -> None:
    page = Page(title)
    for name, result in results.items():
        if isinstance(result, DecisionGaps):
            _decisions(page, result)
            continue
        page.heading(f"Mean {name.replace('_', ' ')}")
        (low, high), gap = result.largest_pair, Estimate(result.largest_gap, *result.interval)
        page.paragraph(
            f"The largest gap, {high} minus {low}, is {gap:.3g}. Brackets are "
            f"{100 * result.confidence_level:g}% intervals."
        )
        rows = [
            [
                str(g),
                f"{result.sizes[g]:,}",
                f"{mean:.3g}",
                "too small to judge" * (g in result.small_groups),
            ]
            for g, mean in result.means.items()
        ]
        page.table([["Group", "Rows", "Mean", ""], *rows], words=(0, 3))
    page.heading("What this does not mean")
    page.bullets(
        [
            "A gap is not its cause. To see how much of one is due to noisy features, audit the "
            "model and not only its predictions.",
            "Predictions for rows that the model was trained on make its errors look too small.",
        ]
    )
    page.heading("What was read and decided")
    page.bullets(remarks)
    page.write(path)


def _decisions(page: Page, result: DecisionGaps) -> None:
    page.heading("The decisions")
    rule = "" if result.threshold is None else f", and is predicted from {result.threshold:g} up"
    page.paragraph(
        f"Yes is {result.pos_label!r}{rule}. {_RATES} Brackets are "
        f"{100 * result.confidence_level:g}% intervals, and * marks a group too small to judge."
    )
    rows = [
        [
            "Group",
            *(name.replace("_", " ").capitalize() for name in result.by_group),
        ]
    ]
    for group in result.sizes:
        marks = ("*" * (group in small) for small in result.small_groups.values())
        cells = (_cell(rates[group]) for rates in result.by_group.values())
        rows.append([str(group), *map(str.__add__, marks, cells)])
    rows.append(["Largest difference", *map(_cell, result.largest_difference.values())])
    rows.append(["Smallest ratio", *map(_cell, result.smallest_ratio.values())])
    page.table(rows)
    if len(result.sizes) <= _MAX_PLOTTED_GROUPS:
        page.plot(
            lambda ax: result.plot(ax=ax),
            "The share of each group who get a yes.",
            height=1 + 0.3 * len(result.sizes),
        )


def _cell(estimate: Estimate) -> str:
    return f"{estimate:.3g}".replace(" [", "\n[")


def _subject(audit: Audit) -> str:
    return audit.estimator or "a model that is not told the group"


def _headline(audit: Audit) -> str:
    first, second = audit.pair
    gap = audit.gap()
    favoured, other = (first, second) if gap.observed.value > 0 else (second, first)
    text = (
        f"{audit.estimator or _subject(audit).capitalize()} underestimates {other} relative to "
        f"{favoured}, by {abs(gap.observed.value):.3g} on average."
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


def _gap_table(page: Page, audit: Audit, gaps: Sequence[Gap]) -> None:
    header = ["Model", "Gap in", "Observed", "At zero noise", "Due to noise"]
    rows = []
    for gap in gaps:
        estimates = filter(None, (gap.observed, gap.at_zero_noise, gap.due_to_noise))
        model = audit.estimator or ("with group" if gap.use_group else "without group")
        rows.append([model, gap.title, *map(_cell, estimates)])
    page.table([header[: len(rows[0])], *rows], words=(0, 1))
