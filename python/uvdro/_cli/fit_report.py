"""The page of ``uvdro fit --report``."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from uvdro import explain, plot
from uvdro._io.table_model import TableModel
from uvdro._io.tables import Table
from uvdro._results import Figure, Section, Summary, TextTable, format_number
from uvdro._results.summary import Block

SETTINGS = ("alpha", "lipschitz", "feature_weight", "l2")
_MAX_COLOURS = 10
_CAPTIONS = {
    "tradeoff": "Cross-validated losses at the chosen l2. The lowest worst case was chosen.",
    "weights": "Each training row's weight in the worst case. Bands that span many losses are "
    "subpopulations; weights that follow the loss alone are chasing noise.",
    "distances": "Distances between the rows' annotations. A dark block on the diagonal is a set "
    "of rows that were described alike.",
    "fit": "The fit's progress.",
}
_LIMITS = [
    "The certificate is about the optimiser. It says that training was solved, not that the "
    "model is accurate on new data.",
    "The model is robust only along what the annotations capture. Words that describe the "
    "hard rows are not evidence of a cause.",
]


def describe_certificate(estimator: Any) -> list[str]:
    n_rows, gap = len(estimator.training_losses_), estimator.duality_gap_
    chosen = ", ".join(f"{name} {getattr(estimator, name):g}" for name in SETTINGS)
    proof = f"Certified gap {gap:.1e}: no model has an objective lower by more than that share."
    proof = proof if math.isfinite(gap) else "No bound on its distance from the optimum was found."
    return [
        f"The saved model is fitted on all {n_rows:,} rows, with {chosen}.",
        f"Objective {estimator.objective_:.6g}. {proof}",
    ]


def summarize_fit(fitted: Any, model: TableModel, table: Table, sections: list[Section]) -> Summary:
    """`fitted` is the model's estimator, or the search that chose it on the rows of `table`."""
    estimator, sections = model.estimator, list(sections)
    if curve := getattr(fitted, "path_", None):
        losses = curve["average_loss"], curve["worst_case_loss"]
        draw = partial(plot.tradeoff, *losses, values=curve["lipschitz"])
        sections.append(Section("Tuning", [_figure("tradeoff", draw)]))
    if estimator.lipschitz > 0:  # ERM weights every row alike
        sections.append(Section("The worst case", list(_worst_case(model, table))))
    if len(estimator.history_["iteration"]) > 1:
        progress = _figure("fit", partial(plot.convergence, estimator), 2.6)
        sections.append(Section("The certificate", [progress]))
    sections.append(Section("What this does not mean", [_LIMITS]))
    return Summary(f"A robust model of {model.target}", describe_certificate(estimator), sections)


def _worst_case(model: TableModel, table: Table) -> Iterator[Block]:
    estimator, variables = model.estimator, model.estimator.annotation_variables_
    yield (
        f"The worst subpopulation is worth {explain.effective_size(estimator):,.0f} of the "
        f"{len(table):,} training rows. These count most in it; a weight of 1 is average."
    )
    worst = explain.worst_case_rows(estimator).drop(columns="share")
    cells = {name: table[name].text() for name in (*model.id_columns[:1], model.target)}
    header = ["File row", "Weight", "Loss", *cells, *worst.columns[2:]]
    lines = [
        list(map(_brief, [table.rows[i], weight, loss, *(c[i] for c in cells.values()), *notes]))
        for i, weight, loss, *notes in worst.itertuples()
    ]
    yield TextTable([header, *lines], words=range(3, len(header)))
    if any(variable.kind in ("text", "categorical") for variable in variables):
        yield "Words and categories that are more common in the worst case than in the data:"
        terms = [
            [_brief(t.term), t.variable, f"{t.share:.1%}", f"{t.worst_case_share:.1%}"]
            for t in explain.overrepresented(estimator).itertuples()
        ]
        header = ["Term", "In", "Of all rows", "Of the worst case"]
        yield TextTable([header, *terms], words=(0, 1)) if terms else "None."
    labels = (v.values for v in variables if v.kind == "categorical")
    groups = next((values for values in labels if len(set(values)) <= _MAX_COLOURS), None)
    yield _figure("weights", partial(plot.weights_against_loss, estimator, groups))
    if variables:  # without known groups, set the rows that the worst case stresses apart
        weights = estimator.worst_case_weights_
        stressed = np.where(weights > 1.5 * weights.mean(), "weight above 1.5", "other rows")
        draw = partial(plot.distance_matrix, estimator, stressed if groups is None else groups)
        yield _figure("distances", draw, 4.8)


def _figure(kind: str, draw: Any, height: float = 3.6) -> Figure:
    return Figure(kind, lambda ax: draw(ax=ax), _CAPTIONS[kind], height)


def _brief(value: object) -> str:
    text = format_number(value) if isinstance(value, float) else "" if value is None else str(value)
    return text if len(text) <= 300 else text[:297] + "..."
