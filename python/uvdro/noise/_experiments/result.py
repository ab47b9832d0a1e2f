"""The result of an experiment."""

from dataclasses import dataclass
from typing import Any

from uvdro._migrations import Upgraded
from uvdro._results import Figure, Result, Section, Summary, TextTable, format_number
from uvdro._results.axes import get_axes
from uvdro._results.intervals import Limits
from uvdro._results.pairs import Pair
from uvdro._utils.typing import FloatArray
from uvdro._utils.validation import check_choice

_AXIS_LABELS = {
    "noise_variance": "variance of the noise added to each standardised feature",
    "n_omitted": "features omitted",
    "n_new_batches": "batches of new data, beside one of old",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Experiment(Upgraded, Result):
    """Measured discrepancies beside the formulas' predictions, in units of standardised y.

    Attributes
    ----------
    parameter : {"noise_variance", "n_omitted", "n_new_batches"}
        What was varied.
    values : ndarray of shape (n_steps,)
        Its values.
    pair : tuple of two labels
        The groups compared.
    measured, predicted : dict of ndarray of shape (n_repeats, n_steps)
        Keyed by ``(use_group, measure)``, where the measure is "sld_residual", "sld_squared",
        "cld_residual" or "cld_squared". The prediction of the last assumes Gaussian features.
    """

    parameter: str
    values: FloatArray
    pair: Pair
    measured: dict[tuple[bool, str], FloatArray]
    predicted: dict[tuple[bool, str], FloatArray]

    def _summarize(self) -> Summary:
        records = self._records()
        rows = [[self.parameter, "With group", "Measure", "Measured", "Predicted"]]
        for value, *words, measured, predicted in map(dict.values, records):
            rows.append([f"{value:g}", *map(str, words), f"{measured}", format_number(predicted)])
        figure = Figure("residual", lambda ax: self.plot(ax=ax), "Discrepancies in residual loss.")
        finding = (
            f"Means of the repeats, with 95% intervals, by the {_AXIS_LABELS[self.parameter]}."
        )
        sections = [Section("", [figure, TextTable(rows, (1, 2))])]
        summary = Summary("Loss discrepancy, measured and predicted", [finding], sections)
        return summary.holding({"parameter": self.parameter, "pair": self.pair}, rows=records)

    def plot(self, loss: str = "residual", *, ax: Any = None) -> Any:  # type: ignore[override]
        """Draw SLD and CLD in "residual" or "squared" loss, and return the axes."""
        check_choice(loss, "loss", ["residual", "squared"])
        ax = get_axes(ax, size=(7.2, 4.2))
        curves = [(False, "sld", "o"), (True, "sld", "s"), (True, "cld", "x")]
        for index, (use_group, kind, marker) in enumerate(curves):
            key, color = (use_group, f"{kind}_{loss}"), f"C{index}"
            mean, low, high = Limits.of_repeats(self.measured[key]).sizes()
            label = f"{kind.upper()}, {'with' if use_group else 'without'} group"
            ax.plot(self.values, self.predicted[key].mean(axis=0), color=color, linewidth=1)
            bars = (mean - low, high - mean)
            ax.errorbar(self.values, mean, bars, fmt=marker, color=color, ms=4, label=label)
        ax.set(xlabel=_AXIS_LABELS[self.parameter], ylabel=f"discrepancy in {loss} loss")
        ax.locator_params(axis="x", integer=self.parameter != "noise_variance")
        ax.legend(title="dots: measured; lines: predicted", fontsize=9, title_fontsize=9)
        return ax

    def _records(self) -> list[dict[str, Any]]:
        records = []
        for (use_group, measure), runs in self.measured.items():
            predictions = self.predicted[use_group, measure].mean(axis=0)
            means = Limits.of_repeats(runs).sizes().estimates()
            for value, mean, predicted in zip(self.values, means, predictions, strict=True):
                row = {self.parameter: value, "use_group": use_group, "measure": measure}
                records.append(row | {"measured": mean, "predicted": predicted})
        return records
