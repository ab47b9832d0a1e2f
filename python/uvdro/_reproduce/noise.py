"""Feature noise and loss discrepancy, on the four rows of Khani and Liang's table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.datasets import load_diabetes

from uvdro import noise
from uvdro._reproduce.report import Cell, Mean, Report, ResultTable
from uvdro._reproduce.run import Record, Run
from uvdro._utils.typing import FloatArray, IndexArray
from uvdro.datasets import load_communities, load_law_school, load_students

_MOMENTS = {
    "n_samples": ("Rows", ",d"),
    "n_features": ("Features", "d"),
    "share": ("P[g=1]", ".3f"),
    "outcome_mean_gap": ("Mean of y", ".3f"),
    "outcome_variance_gap": ("Variance of y", ".3f"),
    "feature_mean_gap": ("Means of x", ".2f"),
    "feature_covariance_gap": ("Covariance of x", ".2f"),
}
_PUBLISHED = {
    "Communities": ("1,994", "91", "0.50", "1.10", "0.96", "5.62", "12.75"),
    "Law by race": ("20,798", "25", "0.86", "0.87", "0.01", "2.24", "2.79"),
    "Law by sex": ("20,798", "25", "0.56", "0.005", "0.04", "0.42", "0.51"),
    "Students": ("649", "33", "0.59", "0.26", "0.12", "1.40", "2.26"),
}
_EXPERIMENTS: dict[str, tuple[str, Callable[..., noise.Experiment]]] = {
    "equal": ("Equal noise", noise.equal_noise_experiment),
    "omitted": ("Omitted features", noise.omitted_features_experiment),
    "shift": ("Persistence after a shift", noise.shift_experiment),
}
_QUICK_STEPS: dict[str, Record] = {
    "equal": {"noise_variances": [0, 1, 10]},
    "omitted": {"n_omitted": [0, 4, 8]},
    "shift": {"n_new_batches": [0, 1, 2]},
}
_PARAMETERS = {
    "noise_variance": "Noise variance",
    "n_omitted": "Omitted",
    "n_new_batches": "New batches",
}
_CURVES = {
    "SLD, no group": (False, "sld_residual"),
    "SLD, with group": (True, "sld_residual"),
    "CLD, with group": (True, "cld_residual"),
}


@dataclass(frozen=True, eq=False)
class Grouped:
    X: FloatArray
    y: FloatArray
    groups: IndexArray


def reproduce(run: Run) -> Report:
    data = _load(run)
    tasks = [
        {"kind": kind, "n_repeats": run.n_seeds, **(steps if run.size == "quick" else {})}
        for kind, steps in _QUICK_STEPS.items()
    ]
    found: dict[str, dict[str, noise.Experiment]] = {kind: {} for kind in _EXPERIMENTS}
    for name, rows in data.items():
        for kind, record in zip(found, run.sweep(name, measure, rows, tasks), strict=True):
            found[kind][name] = _restore(record)

    departures = [
        "The reference is the authors' talk. It gives numbers for the data sets only, so the "
        "curves are set beside the formulas' predictions.",
        "The talk does not list its features. Ours were chosen to match its table of data sets, "
        "so agreement with that table is not an independent check.",
        "The steps, the ten-fold cross-validation and the shift, which moves every group to the "
        "overall mean under noise of variance 1, are ours.",
    ]
    if run.uses_stand_ins:
        departures.append(
            "scikit-learn's bundled diabetes data, grouped by sex, stand in for the four data "
            "sets: no data folder is named."
        )
    if run.size == "quick":
        departures.append("Three steps in each experiment.")
    return Report(
        title="Feature noise and loss discrepancy (Khani and Liang, 2020)",
        protocol=[
            "Least squares on standardised data, without and with the group as a feature. SLD is "
            "the gap between the groups' mean residuals. CLD is the change in a person's residual "
            "when only their group changes, which is 0 for a model without the group.",
            f"Entries are means over {run.n_seeds} seeds, with 95% t intervals. A seed draws the "
            "noise, the folds and the order of omission; the people stay the same.",
        ],
        departures=departures,
        tables=[_data_table(data), *(_curve_table(kind, found[kind]) for kind in found)],
        figures={f"noise-{kind}": partial(_draw, found[kind]) for kind in found},
    )


def _load(run: Run) -> dict[str, Grouped]:
    if run.uses_stand_ins:
        X, y = load_diabetes(return_X_y=True)
        return {"Diabetes": Grouped(np.delete(X, 1, axis=1), y, (X[:, 1] > 0).astype(np.int64))}
    bunches = [
        load_communities(data_home=run.data_home),
        load_law_school(group="race", data_home=run.data_home),
        load_law_school(group="sex", data_home=run.data_home),
        load_students(data_home=run.data_home),
    ]
    return {
        name: Grouped(bunch.data.to_numpy(), bunch.target.to_numpy(), bunch.group.to_numpy())
        for name, bunch in zip(_PUBLISHED, bunches, strict=True)
    }


def measure(data: Grouped, *, kind: str, **options: Any) -> Record:
    """Run one experiment, and return its arrays as plain values."""
    result = _EXPERIMENTS[kind][1](data.X, data.y, data.groups, random_state=0, **options)
    return {
        "parameter": result.parameter,
        "values": result.values.tolist(),
        "measured": [[*key, runs.tolist()] for key, runs in result.measured.items()],
        "predicted": [[*key, runs.tolist()] for key, runs in result.predicted.items()],
    }


def _restore(record: Record) -> noise.Experiment:
    measured, predicted = (
        {(use_group, name): np.array(runs) for use_group, name, runs in record[part]}
        for part in ("measured", "predicted")
    )
    return noise.Experiment(
        parameter=record["parameter"],
        values=np.array(record["values"]),
        pair=(0, 1),
        measured=measured,
        predicted=predicted,
    )


def _data_table(data: Mapping[str, Grouped]) -> ResultTable:
    rows = []
    for name, grouped in data.items():
        moments = noise.group_moments(grouped.X, grouped.y, grouped.groups)
        if name in _PUBLISHED:
            rows.append([name, "talk", *_PUBLISHED[name]])
        ours = [format(getattr(moments, key), spec) for key, (_, spec) in _MOMENTS.items()]
        rows.append([name, "ours", *ours])
    return ResultTable(
        "Data sets",
        ["Data", "Source", *(title for title, _ in _MOMENTS.values())],
        rows,
        "The last four columns are differences between the groups: absolute values, a Euclidean "
        "norm and a Frobenius norm.",
    )


def _curve_table(kind: str, experiments: Mapping[str, noise.Experiment]) -> ResultTable:
    rows = []
    for name, experiment in experiments.items():
        for step, value in enumerate(experiment.values):
            row: list[Cell] = [name, f"{value:g}"]
            for key in _CURVES.values():
                row.append(Mean.of(experiment.measured[key][:, step], 3))
                row.append(f"{experiment.predicted[key][:, step].mean():.3f}")
            rows.append(row)
    columns = [column for title in _CURVES for column in (title, f"{title}: formula")]
    return ResultTable(
        _EXPERIMENTS[kind][0], ["Data", _PARAMETERS[experiment.parameter], *columns], rows
    )


def _draw(experiments: Mapping[str, noise.Experiment], figure: Any) -> None:
    """A column for each data set, with the residual loss above the squared."""
    figure.set_size_inches(max(7, 2.6 * len(experiments)), 5)
    grid = figure.subplots(2, len(experiments), sharex="col", squeeze=False)
    for column, (name, experiment) in zip(grid.T, experiments.items(), strict=True):
        for ax, loss in zip(column, ("residual", "squared"), strict=True):
            experiment.plot(loss, ax=ax).get_legend().remove()
            x_label = ax.get_xlabel()
            ax.set(xlabel="", ylabel=f"Discrepancy in {loss} loss" if ax in grid[:, 0] else "")
        column[0].set_title(name)
    figure.supxlabel(f"{x_label.capitalize()} (dots: measured; lines: formulas)", size="medium")
    handles = ax.get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=3, frameon=False)
