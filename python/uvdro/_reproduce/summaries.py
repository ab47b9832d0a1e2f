"""The tables that the three UV-DRO experiments have in common."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from uvdro._reproduce.methods import ADAGRAD_STEPS
from uvdro._reproduce.report import Cell, Mean, ResultTable
from uvdro._reproduce.run import Record, Run
from uvdro._reproduce.sweep import Sweep


@dataclass(frozen=True, slots=True)
class Metric:
    key: str
    title: str
    decimals: int
    scale: float = 1.0

    def mean(self, sweep: Sweep, name: str, share: float, *, tuned: bool) -> Mean:
        scores = sweep.scores(name, share, self.key, tuned=tuned)
        return Mean.of(self.scale * scores, self.decimals)

    def gain(self, sweep: Sweep, name: str, share: float) -> Mean:
        """The tuned method's score less ERM's on the same draws."""
        scores, erm = (sweep.scores(k, share, self.key, tuned=True) for k in (name, "ERM"))
        return Mean.of(self.scale * (scores - erm), self.decimals)


ACCURACY = Metric("accuracy", "Test accuracy (%)", 1, scale=100)
LOG_LOSS = Metric("log_loss", "Test log-loss", 3)


def shared_protocol(run: Run) -> list[str]:
    return [
        f"Entries are means over {run.n_seeds} seeds, with 95% t intervals. Every method sees the "
        "same draws, and fits on four fifths of the rows.",
        'UV-DRO runs three ways, with alpha = 0.2: "AdaGrad" is the paper\'s solver on raw '
        'distances with L = 1, "exact" solves that same problem to a certified gap, and "defaults" '
        'is this package\'s estimator as it comes. "Oracle" means that it is given the true '
        "unmeasured variable.",
        '"As stated" uses those settings. "Tuned" gives every method but plain ERM three values of '
        "one setting, and keeps for each seed the fit with the least worst-group loss on the other "
        "fifth of the rows. Test rows choose nothing.",
    ]


def shared_departures(run: Run) -> list[str]:
    return [
        f"AdaGrad stops after {ADAGRAD_STEPS[run.size]:,} steps, converged or not; its certified "
        "gap is reported.",
        "The tuning grids and the worst-group criterion are ours. The criterion reads the true "
        "group of each validation row, for every method alike.",
    ]


def sweep_tables(sweep: Sweep, metrics: Iterable[Metric], varied: str) -> list[ResultTable]:
    """For each metric, a table of methods by share: tuned, and then as stated."""
    return [
        ResultTable(
            f"{metric.title} by {varied}, {'tuned' if tuned else 'as stated'}",
            ["Method", *(f"{share:g}" for share in sweep.shares)],
            [
                [name, *(metric.mean(sweep, name, s, tuned=tuned) for s in sweep.shares)]
                for name in sweep.names
            ],
        )
        for metric in metrics
        for tuned in (True, False)
    ]


def published_table(
    title: str, sweep: Sweep, share: float, published: Mapping[str, str], note: str
) -> ResultTable:
    """The paper's accuracies beside ours. `published` is keyed by a name's part before a comma."""
    rows: list[list[Cell]] = [
        [
            name,
            published.get(name.partition(",")[0], ""),
            ACCURACY.mean(sweep, name, share, tuned=False),
            ACCURACY.mean(sweep, name, share, tuned=True),
            "" if name == "ERM" else ACCURACY.gain(sweep, name, share),
            LOG_LOSS.mean(sweep, name, share, tuned=True),
        ]
        for name in sweep.names
    ]
    header = ["Method", "Paper", "As stated", "Tuned", "Tuned, less ERM", "Log-loss, tuned"]
    return ResultTable(title, header, rows, note)


def solver_table(sweeps: Iterable[Sweep]) -> ResultTable:
    """What each method tried and chose, and how well its fits were solved."""
    knobs, fits = {}, dict[str, list[Record]]()
    for sweep in sweeps:
        for method in sweep.methods:
            knobs[method.name] = method.knob
            seen = fits.setdefault(method.name, [])  # two sweeps can share a fit
            seen += [fit for fit in sweep.fits_of(method.name) if fit not in seen]
    rows = [
        [
            name,
            _choices(knobs[name], trials),
            f"{np.median([fit['duality_gap'] for fit in trials]):.0e}",
            f"{sum(fit['converged'] for fit in trials)} of {len(trials)}",
            str(sum(fit["collapsed"] for fit in trials)),
        ]
        for name, trials in fits.items()
    ]
    return ResultTable(
        "Tuning and convergence",
        ["Method", "Values tried (times chosen)", "Median gap", "Converged", "Constant"],
        rows,
        "The first value is the stated one. The gap is the certified relative distance from the "
        'training optimum. "Constant" counts converged fits that collapsed to the constant '
        "predictor, whose accuracy hangs on the signs of vanishing coefficients.",
    )


def _choices(knob: str | None, fits: list[Record]) -> str:
    if knob is None:
        return ""
    counts: dict[float, int] = {}
    for fit in fits:
        value = fit["parameters"][knob]
        counts[value] = counts.get(value, 0) + fit["chosen"]
    return f"{knob} " + ", ".join(f"{value:g} ({times})" for value, times in counts.items())


def fit_records(**sweeps: Sweep) -> list[Record]:
    """One flat record for every fit, for readers who want to analyse them again."""
    return [
        {"setting": setting, "method": name}
        | fit
        | {"parameters": " ".join(f"{k}={v}" for k, v in fit["parameters"].items())}
        for setting, sweep in sweeps.items()
        for name in sweep.names
        for fit in sweep.fits_of(name)
    ]
