"""What ``uvdro fit`` measures on one split. Whether robustness helps is for ``uvdro compare``."""

from typing import Any

from sklearn.base import clone

from uvdro._held_out import Predictions, format_measure, measure_title
from uvdro._held_out.folds import Split
from uvdro._inputs import Groups, Rows
from uvdro._losses import find_loss
from uvdro._results import Section, TextTable
from uvdro._utils.messages import trial_warnings, warn
from uvdro.model_selection import RobustRiskScorer

_TITLES = {"worst_case_loss": "worst-case loss", "worst_group_loss": "worst group's loss"}
_ERM = {"lipschitz": 0, "solver": "exact", "learning_rate": None, "eta": "exact", "max_iter": None}


def fit_rows(estimator: Any, rows: Rows) -> None:
    notes = None if rows.annotations is None else rows.annotations[rows.positions]
    clusters = {"groups": rows.clusters} if hasattr(estimator, "cv") else {}
    estimator.fit(rows.X, rows.outcomes, notes, rows.weights, **clusters)


def measure_holdout(estimator: Any, rows: Rows, split: Split) -> tuple[dict[str, Any], Section]:
    """Fit the estimator, and ERM with the same penalty or search, on one side. Measure both."""
    is_tuned, found = hasattr(estimator, "cv"), list[Warning]()
    erm = clone(estimator).set_params(**{"lipschitz_grid": [0]} if is_tuned else _ERM)
    (train, test), held = map(rows.take, split), split[1]
    for title, model in [("ERM", erm), ("UV-DRO", robust := clone(estimator))]:
        with trial_warnings(title, found):
            fit_rows(model, train)
    for warning in found:
        warn(warning)

    notes = None if rows.annotations is None else rows.annotations[held]
    variables, loss = () if notes is None else notes.variables, getattr(robust, "loss_", "log_loss")
    group = next((v for v in variables if v.kind == "categorical" and not v.missing.all()), None)
    # One adversary for both models, whatever lipschitz they were trained with.
    scorer = RobustRiskScorer(alpha=robust.alpha, feature_weight=0 if variables else 1, loss=loss)

    def measure(model: Any) -> dict[str, float]:
        scored = Predictions.of(model, test.X, test.outcomes, weights=test.weights, loss=loss)
        worst = -scorer(model, test.X, test.outcomes, annotations=notes, sample_weight=test.weights)
        losses = {"average_loss": scored.average_loss, "worst_case_loss": worst}
        if group is not None:
            losses["worst_group_loss"] = scored.worst_group_loss(Groups.read(group.values))
        return losses | scored.metrics()

    measures = {"erm": measure(erm), "uvdro": measure(robust)}
    lines = [[f"On {len(held):,} held-out rows", "ERM", "UV-DRO"]] + [
        [_TITLES.get(k, measure_title(k)), *(format_measure(k, m[k]) for m in measures.values())]
        for k in measures["erm"]
    ]
    facts = {"loss": find_loss(loss).title, "group": group and group.name, "tuned": is_tuned}
    legend = (
        f"The loss is the {facts['loss']}. UV-DRO trains on the worst case, which can fall when no "
        "real group gains. To learn whether robustness helps, run uvdro compare."
    )
    section = Section("ERM beside UV-DRO", [TextTable(lines), legend])
    return {"n_train": len(train), "n_rows": len(held), **facts, **measures}, section
