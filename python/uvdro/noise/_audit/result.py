"""The result of an audit."""

from collections.abc import Hashable
from dataclasses import dataclass, fields
from typing import Any

from uvdro._migrations import Upgraded
from uvdro._results import Result, Summary
from uvdro._utils.messages import InputError
from uvdro._utils.validation import check_choice, check_flag
from uvdro._utils.wording import count
from uvdro.noise._arguments import Pair
from uvdro.noise._audit.noise_sections import NoiseSplit
from uvdro.noise._audit.rows import CurvePoint, FeatureEffect, Gap, SensitivityPoint
from uvdro.noise._gaps.decisions import DecisionGaps
from uvdro.noise._gaps.findings import Measured, name_group
from uvdro.noise._gaps.layout import lay_out
from uvdro.noise._gaps.losses import ErrorGaps

_TABLES = ("gaps", "largest_gaps", "features", "sensitivity", "curve")


@dataclass(frozen=True, kw_only=True, repr=False)
class Audit(Upgraded, Result):
    """What `audit` found. It prints its findings first, and a declined figure has an infinite
    interval.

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
    gaps : tuple of Gap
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
    gaps: tuple[Gap, ...]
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
        rows = {g.measure: g for g in self.gaps if (g.use_group, g.pair) == (use_group, self.pair)}
        check_choice(measure, "measure", list(rows))
        return rows[measure]

    def to_frame(self, table: str | None = "gaps") -> Any:
        """Give "gaps", "largest_gaps", "features", "sensitivity" or "curve" as a DataFrame."""
        return super().to_frame(table)

    def plot(self, table: str = "gaps", *, ax: Any = None) -> Any:  # type: ignore[override]
        """Draw "gaps", "features", "sensitivity" or "curve" for `pair`, and return the axes."""
        return super().plot(table, ax=ax)

    def _summarize(self) -> Summary:
        shown, sizes = (
            self.decisions or self.errors,
            zip(self.groups, self.group_sizes, strict=True),
        )
        measures = shown._measures() if shown else [Measured("outcome", "", dict(sizes), {})]
        split = NoiseSplit(self, [name_group(label, measures[0].column) for label in self.pair])
        model = f"{self.estimator}, judged on held-out rows," if self.estimator else "least squares"
        introduction = f"The model is {model} with {count(len(self.feature_names), 'feature')}."
        introduction += f" {self.decisions._rule()}" if self.decisions else ""
        settings = shown.pair if shown else None, self.confidence_level, self.notes, introduction
        parts = {"decisions": self.decisions, "errors": self.errors}
        values = _record(self) | {name: part and part.to_dict() for name, part in parts.items()}
        frames = {table: list(map(_record, getattr(self, table))) for table in _TABLES}
        noise = list(split.findings()), split.sections()
        return lay_out(measures, *settings, noise, values=values, frames=frames)


def _record(row: Any) -> dict[str, Any]:
    return {field.name: getattr(row, field.name) for field in fields(row)}
