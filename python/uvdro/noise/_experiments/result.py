"""The result of an experiment."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats

from uvdro._results.axes import get_axes
from uvdro._utils.typing import FloatArray
from uvdro._utils.validation import check_choice
from uvdro.noise._audit.rows import MODEL_TITLES
from uvdro.noise._bootstrap import Estimate
from uvdro.noise._inputs import Pair
from uvdro.noise._results import JsonResult, data_frame

MEASURES = ("sld_residual", "sld_squared", "cld_residual", "cld_squared")
_AXIS_LABELS = {
    "noise_variance": "variance of the noise added to each standardised feature",
    "n_omitted": "features omitted",
    "n_new_batches": "batches of new data, beside one of old",
}


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Experiment(JsonResult):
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
    measured: dict[tuple[bool, str], FloatArray] = field(repr=False)
    predicted: dict[tuple[bool, str], FloatArray] = field(repr=False)

    def to_frame(self) -> Any:
        """Return means over the repeats, with 95% t intervals of the measured ones."""
        return data_frame(self._records())

    def _content(self) -> dict[str, Any]:
        return {"parameter": self.parameter, "pair": self.pair, "rows": self._records()}

    def plot(self, loss: str = "residual", *, ax: Any = None) -> Any:
        """Draw both models' SLD and CLD: measurements as dots with intervals, formulas as lines.

        Parameters
        ----------
        loss : {"residual", "squared"}, default="residual"
            Which measures to draw, by the end of their names.
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        check_choice(loss, "loss", ["residual", "squared"])
        ax = get_axes(ax, size=(7.2, 4.2))
        curves = [(False, "sld", "o"), (True, "sld", "s"), (True, "cld", "x")]
        for index, (use_group, kind, marker) in enumerate(curves):
            key, color = (use_group, f"{kind}_{loss}"), f"C{index}"
            mean, margin = _mean_and_margin(self.measured[key])
            label = f"{kind.upper()}, {MODEL_TITLES[use_group]}"
            ax.plot(self.values, self.predicted[key].mean(axis=0), color=color, linewidth=1)
            bars = (np.minimum(margin, mean), margin)
            ax.errorbar(self.values, mean, bars, fmt=marker, color=color, ms=4, label=label)
        ax.set(xlabel=_AXIS_LABELS[self.parameter], ylabel=f"discrepancy in {loss} loss")
        if self.parameter != "noise_variance":
            ax.locator_params(axis="x", integer=True)
        ax.legend(title="dots: measured; lines: predicted", fontsize=9, title_fontsize=9)
        return ax

    def _records(self) -> list[dict[str, Any]]:
        records = []
        for (use_group, measure), runs in self.measured.items():
            predictions = self.predicted[use_group, measure].mean(axis=0)
            table = np.column_stack([self.values, *_mean_and_margin(runs), predictions])
            records += [
                {
                    self.parameter: value,
                    "use_group": use_group,
                    "measure": measure,
                    "measured": Estimate(mean, max(mean - margin, 0.0), mean + margin),
                    "predicted": prediction,
                }
                for value, mean, margin, prediction in table.tolist()
            ]
        return records


def _mean_and_margin(runs: FloatArray) -> tuple[FloatArray, FloatArray]:
    error = runs.std(axis=0, ddof=1) / np.sqrt(len(runs))
    return runs.mean(axis=0), stats.t.ppf(0.975, len(runs) - 1) * error
