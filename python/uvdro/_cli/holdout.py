"""What ``uvdro fit`` measures on one split. Whether robustness helps is for ``uvdro compare``."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from uvdro._annotations import EncodedAnnotations
from uvdro._held_out import Predictions, format_measure, measure_title
from uvdro._held_out.trials import trial_warnings
from uvdro._inputs import Groups, Rows
from uvdro._losses import find_loss
from uvdro._results import Section, TextTable
from uvdro._utils.messages import warn
from uvdro._utils.typing import IndexArray
from uvdro.model_selection import RobustRiskScorer

_TITLES = {"worst_case_loss": "worst-case loss", "worst_group_loss": "worst group's loss"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Holdout:
    """Each model's measures, by name."""

    n_train: int
    n_rows: int
    loss: str
    group: str | None
    tuned: bool
    erm: dict[str, float]
    uvdro: dict[str, float]

    def section(self) -> Section:
        rows = [[f"On {self.n_rows:,} held-out rows", "ERM", "UV-DRO"]] + [
            [
                _TITLES.get(name, measure_title(name)),
                *(format_measure(name, measures[name]) for measures in (self.erm, self.uvdro)),
            ]
            for name in self.erm
        ]
        groups = f", and the groups are those of {self.group!r}" if self.group else ""
        legend = (
            f"The loss is the {self.loss}{groups}. UV-DRO trains on the worst case, which can fall "
            "when no real group gains. To learn whether robustness helps, run uvdro compare."
        )
        return Section("ERM beside UV-DRO", [TextTable(rows), legend])


def erm_twin(estimator: Any) -> Any:
    """ERM with the same penalty as a UV-DRO estimator, or with the same search for one."""
    if hasattr(estimator, "lipschitz_grid"):
        return clone(estimator).set_params(lipschitz_grid=[0])
    exact = {"solver": "exact", "learning_rate": None, "eta": "exact", "max_iter": None}
    return clone(estimator).set_params(lipschitz=0, **exact)


def measure_holdout(estimator: Any, rows: Rows, held: IndexArray) -> Holdout:
    """Fit the estimator and its ERM twin on the other rows, and measure both on `held`."""
    annotations: EncodedAnnotations | None = rows.annotations

    def arguments(part: IndexArray) -> tuple[Any, Any, Any, Any]:
        notes = None if annotations is None else annotations[part]
        return rows.X[part], rows.outcomes[part], notes, rows.weights[part]

    train = np.setdiff1d(np.arange(len(rows)), held)
    erm, robust, found = erm_twin(estimator), clone(estimator), list[Warning]()
    for title, model in [("ERM", erm), ("UV-DRO", robust)]:
        with trial_warnings(title, found):
            model.fit(*arguments(train))
    for warning in found:
        warn(warning)

    X, y, notes, weights = arguments(held)
    variables = () if notes is None else notes.variables
    group = next((v for v in variables if v.kind == "categorical" and not v.missing.all()), None)
    loss = getattr(robust, "loss_", "log_loss")
    # One adversary for both models, whatever lipschitz they were trained with.
    scorer = RobustRiskScorer(alpha=robust.alpha, feature_weight=0 if variables else 1, loss=loss)

    def measure(model: Any) -> dict[str, float]:
        predictions = Predictions.of(model, X, y, weights=weights, loss=loss)
        measures = {
            "average_loss": predictions.average_loss,
            "worst_case_loss": -scorer(model, X, y, annotations=notes, sample_weight=weights),
        }
        if group is not None:
            measures["worst_group_loss"] = predictions.worst_group_loss(
                Groups.read(group.values).codes
            )
        return measures | predictions.metrics()

    return Holdout(
        n_train=len(train),
        n_rows=len(held),
        loss=find_loss(loss).title,
        group=None if group is None else group.name,
        tuned=hasattr(estimator, "lipschitz_grid"),
        erm=measure(erm),
        uvdro=measure(robust),
    )
