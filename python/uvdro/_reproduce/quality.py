"""The paper's test of annotation quality: shuffle more and more of the annotations."""

from dataclasses import dataclass
from typing import Any

from scipy.stats import linregress

from uvdro._reproduce.figures import draw_means
from uvdro._reproduce.methods import Method, defaults
from uvdro._reproduce.report import Mean, ResultTable
from uvdro._reproduce.run import Run
from uvdro._reproduce.summaries import ACCURACY, LOG_LOSS, Metric
from uvdro._reproduce.sweep import Sweep, run_sweep
from uvdro._reproduce.trial import DrawSource

_SHUFFLED = (0.0, 0.02, 0.05, 0.1, 0.2, 0.5, 0.75)
_QUICK_SHUFFLED = (0.0, 0.2, 0.75)


@dataclass(frozen=True, slots=True, eq=False)
class QualityCurve:
    sweep: Sweep

    @property
    def percents(self) -> list[float]:
        return [100 * method.shuffled for method in self.sweep.methods]

    def means(self, metric: Metric) -> list[Mean]:
        (share,) = self.sweep.shares
        names = self.sweep.names
        return [metric.mean(self.sweep, name, share, tuned=False) for name in names]

    def table(self, title: str) -> ResultTable:
        accuracies = self.means(ACCURACY)
        line = linregress(self.percents, [mean.estimate.value for mean in accuracies])
        return ResultTable(
            title,
            ["Shuffled", *(f"{percent:g}%" for percent in self.percents)],
            [[ACCURACY.title, *accuracies], [LOG_LOSS.title, *self.means(LOG_LOSS)]],
            "UV-DRO with its defaults, untuned. A line through the mean accuracies changes by "
            f"{100 * line.slope:+.1f} points from none to all shuffled, with R² = "
            f"{line.rvalue**2:.2f}. The paper finds a fall, with R² about 0.9.",
        )

    def draw(self, ax: Any, metric: Metric) -> None:
        draw_means(ax, self.percents, self.means(metric))
        ax.set(xlabel="Annotations shuffled (%)", ylabel=metric.title)


def quality_curve(run: Run, shift: DrawSource, share: float, annotation: str) -> QualityCurve:
    methods = [
        Method(f"{part:.0%} shuffled", defaults().parameters, annotation=annotation, shuffled=part)
        for part in (_QUICK_SHUFFLED if run.size == "quick" else _SHUFFLED)
    ]
    return QualityCurve(run_sweep(run, "shuffling", shift, [share], methods))
