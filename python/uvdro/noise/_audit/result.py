"""The result of an audit, and its last part: how much is due to noise, and what to do."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uvdro._migrations import Upgraded
from uvdro._results import Estimate, Figure, Result, Section, Summary, TextTable, format_number
from uvdro._results.axes import plot_intervals, tick_label
from uvdro._results.formatting import as_record
from uvdro._results.pairs import Pair
from uvdro._utils.messages import InputError, count
from uvdro._utils.validation import check_choice, check_flag
from uvdro.noise._audit.rows import CurvePoint, FeatureEffect, Gap, SensitivityPoint
from uvdro.noise._gaps.decisions import DecisionGaps
from uvdro.noise._gaps.findings import Measured, name_group
from uvdro.noise._gaps.layout import lay_out
from uvdro.noise._gaps.losses import ErrorGaps

_TABLES = ("gaps", "largest_gaps", "features", "sensitivity", "curve")
_MOST_FEATURES = 8


@dataclass(frozen=True, kw_only=True, repr=False)
class Audit(Upgraded, Result):
    """What `audit` found, printed findings first. A declined figure has an infinite interval.

    Attributes
    ----------
    groups, group_sizes : tuple
        The sorted group labels, and the rows of each that have an outcome.
    feature_names : tuple of str
        The columns of X.
    pair : tuple of two labels
        The groups that `features`, `sensitivity` and the plots describe, second minus first.
    noise_source : {"noise_covariance", "reliability", "repeats", None}
        Where the noise came from.
    gaps : sequence of Gap
        A row for each model, measure and pair of groups.
    largest_gaps : tuple of Gap
        The largest size over all pairs. With two groups these are the SLD and CLD.
    features : tuple of FeatureEffect
        A row for each model and feature; empty if the noise is unknown.
    sensitivity : tuple of SensitivityPoint
        The curve over assumed reliability; empty if the noise is known.
    confidence_level : float
        Level of the intervals.
    n_resamples, n_failed_resamples : int
        Resamples or half-samples drawn, and those that contradict the noise.
    notes : tuple of str
        What the audit decided or doubts, in sentences.
    estimator : str or None
        The class of the estimator, or of a pipeline's last step; None for the closed form.
    curve : tuple of CurvePoint
        An estimator's gaps against added noise, and their extrapolation.
    decisions : DecisionGaps or None
        The rates of the model's yes/no decisions, if it makes any.
    errors : ErrorGaps or None
        Otherwise, its errors by group.
    """

    groups: tuple[Hashable, ...]
    group_sizes: tuple[int, ...]
    feature_names: tuple[str, ...]
    pair: Pair
    noise_source: str | None
    gaps: Sequence[Gap]
    largest_gaps: tuple[Gap, ...]
    features: tuple[FeatureEffect, ...]
    sensitivity: tuple[SensitivityPoint, ...]
    confidence_level: float
    n_resamples: int
    n_failed_resamples: int
    notes: tuple[str, ...]
    estimator: str | None = None
    curve: tuple[CurvePoint, ...] = ()
    decisions: DecisionGaps | None = None
    errors: ErrorGaps | None = None

    def gap(self, measure: str = "residual_gap", *, use_group: bool = False) -> Gap:
        """Give the row of `gaps` for `pair`, one of the measures of `Gap`, and one model."""
        check_flag(use_group, "use_group")
        if use_group and self.estimator:
            raise InputError(
                "use_group is for least squares. An estimator is audited on X as it is: to give "
                "it the group, add that as a column of X."
            )
        rows = {g.measure: g for g in self._pair_gaps() if g.use_group == use_group}
        check_choice(measure, "measure", list(rows))
        return rows[measure]

    def to_frame(self, table: str | None = "gaps") -> Any:
        """Give "gaps", "largest_gaps", "features", "sensitivity" or "curve" as a DataFrame."""
        return super().to_frame(table)

    def plot(self, table: str = "gaps", *, ax: Any = None) -> Any:  # type: ignore[override]
        """Draw "gaps", "features", "sensitivity" or "curve" for `pair`, and return the axes."""
        return super().plot(table, ax=ax)

    def _pair_gaps(self) -> Sequence[Gap]:
        first = next(k for k, gap in enumerate(self.gaps) if gap.pair == self.pair)
        return self.gaps[first :: len(self.gaps) // len(self.largest_gaps)]

    def _summarize(self) -> Summary:
        shown = self.decisions or self.errors  # a release's pickle may have neither
        sizes = dict(zip(self.groups, self.group_sizes, strict=True))
        measures = shown._measures() if shown else [Measured("outcome", "", sizes, {})]
        split = _NoiseSplit(self, [name_group(label, measures[0].column) for label in self.pair])
        model = f"{self.estimator}, judged on held-out rows," if self.estimator else "least squares"
        introduction = f"The model is {model} with {count(len(self.feature_names), 'feature')}."
        introduction += f" {self.decisions._rule()}" if self.decisions else ""
        settings = shown.pair if shown else None, self.confidence_level, self.notes, introduction
        summary = lay_out(measures, *settings, (list(split.findings()), split.sections()))
        return summary.holding(as_record(self), **{name: getattr(self, name) for name in _TABLES})


class _NoiseSplit:
    """An audit's rows for its pair of groups, which have these `names`."""

    def __init__(self, audit: Audit, names: list[str]) -> None:
        self.names, self.gap = names, audit.gap()
        self.gaps = [gap for gap in audit._pair_gaps() if any(gap.observed)]
        noisy = [e for e in audit.features if not e.use_group and any(e.by_noise_source)]
        self.features = sorted(noisy, key=lambda effect: -abs(effect.by_noise_source.value))
        self.sensitivity = [point for point in audit.sensitivity if point.measure == "residual_gap"]
        self.curve = [point for point in audit.curve if point.measure == "residual_gap"]
        self.label = "gap, {1} minus {0}".format(*map(tick_label, names))
        self.is_chance = bool(audit.decisions and "calibration" in audit.decisions.by_group)

    def findings(self) -> Iterator[str]:
        observed, due = self.gap.observed, self.gap.due_to_noise
        if due is None or _covers_zero(observed):
            return
        sign, size = int(np.sign(observed.value)), abs(observed.value)
        lower, higher = self.names[::sign]
        subject, unit = ("Predicted chances", " points") if self.is_chance else ("Predictions", "")
        write = (lambda value: f"{100 * value:z.1f}") if self.is_chance else format_number
        lead = f"{subject} run {write(size)}{unit} too high for {lower}, relative to {higher}."
        if np.isinf(due.high):
            yield f"{lead} How much of that is due to noise cannot be told: see the notes."
            return
        part = Estimate(sign * due.value, *sorted((sign * due.low, sign * due.high)))
        yield f"{lead} Noisy features account for {part.written(write)} of that."
        known = [effect for effect in self.features if effect.change_if_two]
        clear = [effect for effect in known if not _covers_zero(effect.change_if_two)]
        helpful = [effect for effect in clear if abs(self._after(effect)[0]) < size]
        if best := min(helpful, key=lambda effect: abs(self._after(effect)[0]), default=None):
            two, four, exact = (write(abs(gap)) for gap in self._after(best))
            yield (
                f"Measure {best.feature!r} again: the mean of two measurements leaves a gap of "
                f"{two}{unit}, that of four {four}, and an exact value {exact}."
            )
        elif known:
            yield "Measuring any one feature again would not clearly narrow that gap."

    def _after(self, effect: FeatureEffect) -> list[float]:
        changes = effect.change_if_two, effect.change_if_four, effect.change_if_exact
        seen = self.gap.observed.value
        return [seen + c.value if c and np.isfinite(c.high) else np.nan for c in changes]

    def sections(self) -> list[Section]:
        both = any(gap.use_group for gap in self.gaps)
        titles = [g.title + f", with{'' if g.use_group else 'out'} group" * both for g in self.gaps]
        parts = ["observed", "at_zero_noise", "due_to_noise"][: 3 if self.gap.due_to_noise else 1]
        series = {part.replace("_", " "): [getattr(g, part) for g in self.gaps] for part in parts}
        rows = [["Gap in", *map(str.capitalize, series)]]
        rows += [[t, *map(_cell, row)] for t, *row in zip(titles, *series.values(), strict=True)]
        text = f"Each gap is {self.names[1]} minus {self.names[0]}. A residual is the outcome less "
        text += "the predicted number or chance. SLD compares the groups' mean errors."
        text += " CLD compares one person's errors as a member of each group." * both
        blocks: list[Any] = [text, TextTable(rows)]
        plots = [self._dots("gaps", titles, series, "Each gap. One that crosses 0 may be chance.")]
        if shown := self.features[:_MOST_FEATURES]:
            names, terms = [e.feature for e in shown], [e.by_noise_source for e in shown]
            rows = [["Feature", "Due to its noise", "Gap if measured twice", "4 times", "Exactly"]]
            for effect, term in zip(shown, terms, strict=True):
                rows.append([effect.feature, _cell(term), *map(format_number, self._after(effect))])
            text = "The gap in mean residual by feature, if the stated noise is right:"
            blocks += [text, TextTable(rows)]
            plots.append(self._dots("features", names, {"": terms}, "Each feature's part."))
        if self.sensitivity:
            rows = [["Reliability", "At zero noise", "Due to noise"]]
            for point in self.sensitivity[::2]:
                values = point.at_zero_noise, round(point.due_to_noise, 12)
                rows.append([f"{point.reliability:.3f}", *map(format_number, values)])
            text = "No noise was stated, and the data cannot reveal it. If this share of each "
            text += "feature's variance were signal, the gap in mean residual would split so:"
            blocks += [text, TextTable(rows)]
            plots.append(Figure("sensitivity", self._plot_sensitivity, "The gap at zero noise."))
        if self.curve:
            caption = "The model was refitted with more noise, and the trend followed back to none."
            plots.append(Figure("curve", self._plot_curve, caption))
        return [Section("How much is due to noisy features", blocks), Section("", plots, True)]

    def _dots(self, kind: str, labels: list[str], series: Any, caption: str) -> Figure:
        def draw(ax: Any) -> None:
            plot_intervals(ax, labels, series)
            ax.set_xlabel(self.label)

        return Figure(kind, draw, caption, 1.3 + 0.5 * len(labels))

    def _plot_sensitivity(self, ax: Any) -> None:
        ax.plot(*np.transpose([(p.reliability, p.at_zero_noise) for p in self.sensitivity]), "o-")
        ax.xaxis.set_inverted(True)
        self._finish(ax, "assumed reliability of the features (1 gives the observed gap)")

    def _plot_curve(self, ax: Any) -> None:
        points = [(point.added_noise, point.fitted, point.measured) for point in self.curve]
        added, fitted, measured = np.array(points, float).T
        ax.plot(added, measured, "o", color="C0", label="refitted")
        ax.plot(added[added >= 0], fitted[added >= 0], color="C0", linewidth=1)
        ax.plot(added[added <= 0], fitted[added <= 0], "--", color="C1", label="extrapolated")
        if (end := self.gap.at_zero_noise) and np.isfinite(end).all():
            ax.plot([-1, -1], end[1:], "_-", color="C1", label="interval at zero noise")
        ax.legend()
        self._finish(ax, "added noise, in multiples of the stated noise (0 is the data as given)")

    def _finish(self, ax: Any, x_label: str) -> None:
        ax.axhline(0, color="0.6", linewidth=0.8, zorder=0)
        ax.set(xlabel=x_label, ylabel="mean residual", title=self.label)


def _covers_zero(estimate: Any) -> bool:
    return not (estimate.low > 0 or estimate.high < 0)


def _cell(estimate: Estimate) -> str:
    return "declined" if np.isinf(estimate.high) else format(estimate)
