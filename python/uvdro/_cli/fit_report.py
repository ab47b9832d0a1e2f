"""The page of ``uvdro fit --report``."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from uvdro import explain, plot
from uvdro._cli.holdout import Holdout
from uvdro._io import tables
from uvdro._io.table_model import TableModel
from uvdro._results import Figure, Section, Summary, TextTable, format_number
from uvdro._results.summary import Block
from uvdro._utils.typing import IndexArray

_MAX_COLOURS = 10


def main_settings(estimator: Any) -> dict[str, float]:
    names = ("alpha", "lipschitz", "feature_weight", "l2")
    return {name: getattr(estimator, name) for name in names}


def describe_certificate(estimator: Any) -> list[str]:
    n_rows, gap = len(estimator.training_losses_), estimator.duality_gap_
    chosen = ", ".join(f"{name} {value:g}" for name, value in main_settings(estimator).items())
    proof = "No bound on its distance from the optimum was found."
    if math.isfinite(gap):
        proof = f"Certified gap {gap:.1e}: no model has an objective lower by more than that share."
    return [
        f"The saved model is fitted on all {n_rows:,} rows, with {chosen}.",
        f"Objective {estimator.objective_:.6g}. {proof}",
    ]


def summarize_fit(
    fitted: Any, model: TableModel, table: tables.Table, rows: IndexArray, holdout: Holdout | None
) -> Summary:
    """`fitted` is the model's estimator, or the search that chose it on `rows` of the table."""
    estimator, sections = model.estimator, [holdout.section()] if holdout else []
    if curve := getattr(fitted, "path_", None):
        losses = curve["average_loss"], curve["worst_case_loss"]
        tradeoff = Figure(
            "tradeoff",
            lambda ax: plot.tradeoff(*losses, values=curve["lipschitz"], ax=ax),
            "Cross-validated losses at the chosen l2. The lowest worst case was chosen.",
        )
        sections.append(Section("Tuning", [tradeoff]))
    if estimator.lipschitz > 0:  # ERM weights every row alike
        sections.append(Section("The worst case", list(_worst_case(model, table, rows))))
    if len(estimator.history_["iteration"]) > 1:
        progress = Figure(
            "fit", lambda ax: plot.convergence(estimator, ax=ax), "The fit's progress.", 2.6
        )
        sections.append(Section("The certificate", [progress]))
    limits = [
        "The certificate is about the optimiser. It says that training was solved, not that the "
        "model is accurate on new data.",
        "The model is robust only along what the annotations capture. Words that describe the "
        "hard rows are not evidence of a cause.",
    ]
    sections.append(Section("What this does not mean", [limits]))
    return Summary(f"A robust model of {model.target}", describe_certificate(estimator), sections)


def _worst_case(model: TableModel, table: tables.Table, rows: IndexArray) -> Iterator[Block]:
    estimator = model.estimator
    yield (
        f"The worst subpopulation is worth {explain.effective_size(estimator):,.0f} of the "
        f"{len(rows):,} training rows. These count most in it; a weight of 1 is average."
    )
    worst = explain.worst_case_rows(estimator).drop(columns="share")
    ids = [table[name] for name in model.id_columns[:1]]
    labels = [*ids, table[model.target]]
    header = ["File row", "Weight", "Loss", *(column.name for column in labels), *worst.columns[2:]]
    cells = [column.text()[rows] for column in labels]
    numbers = table.rows[rows]
    lines = [
        [str(numbers[i]), f"{weight:.2f}", format_number(loss), *(_brief(c[i]) for c in cells)]
        + [_brief(value) for value in annotations]
        for i, weight, loss, *annotations in worst.itertuples()
    ]
    yield TextTable([header, *lines], words=range(3, len(header)))

    variables = estimator.annotation_variables_
    if any(variable.kind in ("text", "categorical") for variable in variables):
        yield from _terms(explain.overrepresented(estimator))

    groups = next((v.values for v in variables if v.kind == "categorical"), None)
    if groups is not None and len(set(groups)) > _MAX_COLOURS:
        groups = None
    yield Figure(
        "weights",
        lambda ax: plot.weights_against_loss(estimator, groups, ax=ax),
        "Each training row's weight in the worst case. Bands that span many losses are "
        "subpopulations; weights that follow the loss alone are chasing noise.",
    )
    if variables:
        yield Figure(
            "distances",
            lambda ax: plot.distance_matrix(
                estimator, _stressed(estimator) if groups is None else groups, ax=ax
            ),
            "Distances between the rows' annotations. A dark block on the diagonal is a set of "
            "rows that were described alike.",
            height=4.8,
        )


def _terms(terms: Any) -> Iterator[Block]:
    if terms.empty:
        yield "No word or category is more common in the worst case than in the data."
        return
    yield "Words and categories that are more common in the worst case than in the data:"
    rows = [
        [
            _brief(t.term),
            t.variable,
            f"{t.share:.1%}",
            f"{t.worst_case_share:.1%}",
            f"{t.ratio:.1f}",
        ]
        for t in terms.itertuples()
    ]
    yield TextTable(
        [["Term", "In", "Of all rows", "Of the worst case", "Ratio"], *rows], words=(0, 1)
    )


def _stressed(estimator: Any) -> Any:
    """Without known groups, set the rows that the worst case stresses apart from the others."""
    weights = estimator.worst_case_weights_
    return np.where(weights > 1.5 * weights.mean(), "weight above 1.5", "other rows")


def _brief(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    text = format_number(value, 4) if isinstance(value, float) else str(value)
    return text if len(text) <= 300 else text[:297] + "..."
