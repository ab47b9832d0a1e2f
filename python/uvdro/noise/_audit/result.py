"""The result of an audit."""

from collections.abc import Hashable
from dataclasses import dataclass, fields
from typing import Any

from uvdro._utils.validation import check_choice, check_flag
from uvdro.noise._audit import plots
from uvdro.noise._audit.rows import CurvePoint, FeatureEffect, Gap, SensitivityPoint
from uvdro.noise._audit.text import describe
from uvdro.noise._estimation.decisions import DecisionGaps
from uvdro.noise._inputs import Pair
from uvdro.noise._results import JsonResult, data_frame

_TABLES = ("gaps", "largest_gaps", "features", "sensitivity", "curve")


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Audit(JsonResult):
    """What `audit` found. Printing it gives a readable summary.

    Attributes
    ----------
    groups : tuple
        The sorted group labels.
    group_sizes : tuple of int
        Rows in each group.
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
        Resamples or half-samples drawn, and those that contradict the noise or leave the fit open.
    notes : tuple of str
        What the audit decided or doubts, in sentences.
    estimator : str or None
        The class of the estimator, or of a pipeline's last step; None for the closed form.
    curve : tuple of CurvePoint
        An estimator's gaps against added noise, and their extrapolation.
    decisions : DecisionGaps or None
        A classifier's rates on held-out rows, with a yes from a chance of 0.5 up.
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

    def __repr__(self) -> str:
        return describe(self)

    def gap(self, measure: str = "residual_gap", *, use_group: bool = False) -> Gap:
        """Return the row of `gaps` for `pair`.

        Parameters
        ----------
        measure : {"residual_gap", "squared_gap", "group_coefficient", "cld_squared"}
            The last needs noise information. An estimator has only the first two.
        use_group : bool, default=False
            Which of the two models.

        Returns
        -------
        Gap
        """
        check_flag(use_group, "use_group")
        if use_group and self.estimator:
            raise ValueError(
                "use_group is for least squares. An estimator is audited on X as it is: to give "
                "it the group, add that as a column of X."
            )
        rows = {g.measure: g for g in self.gaps if (g.use_group, g.pair) == (use_group, self.pair)}
        check_choice(measure, "measure", list(rows))
        return rows[measure]

    def to_frame(self, table: str = "gaps") -> Any:
        """Return one table, with the ends of intervals in ``*_low`` and ``*_high`` columns.

        Parameters
        ----------
        table : {"gaps", "largest_gaps", "features", "sensitivity", "curve"}, default="gaps"
            The attribute to convert.

        Returns
        -------
        pandas.DataFrame
        """
        check_choice(table, "table", _TABLES)
        return data_frame([_record(row) for row in getattr(self, table)])

    def _content(self) -> dict[str, Any]:
        tables = {table: list(map(_record, getattr(self, table))) for table in _TABLES}
        return _record(self) | tables | {"decisions": self.decisions and self.decisions.to_dict()}

    def plot(self, table: str = "gaps", *, ax: Any = None) -> Any:
        """Draw one table for `pair`.

        Parameters
        ----------
        table : {"gaps", "features", "sensitivity", "curve"}, default="gaps"
            The attribute to draw, which must not be empty.
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        painters = {
            "gaps": plots.plot_gaps,
            "features": plots.plot_features,
            "sensitivity": plots.plot_sensitivity,
            "curve": plots.plot_curve,
        }
        check_choice(table, "table", [name for name in painters if getattr(self, name)])
        return painters[table](self, ax)


def _record(row: Any) -> dict[str, Any]:
    return {field.name: getattr(row, field.name) for field in fields(row)}
