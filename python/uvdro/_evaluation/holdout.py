"""UV-DRO beside ERM, on one set of rows that neither was trained on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from uvdro._annotations import EncodedAnnotations
from uvdro._evaluation.predictions import Predictions, format_measure, measure_title
from uvdro._evaluation.trials import trial_warnings
from uvdro._losses import find_loss
from uvdro._utils.labels import read_groups
from uvdro._utils.messages import warn
from uvdro._utils.typing import FloatArray, IndexArray
from uvdro.model_selection import RobustRiskScorer

_MIN_ROWS = 10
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

    def table(self) -> list[list[str]]:
        return [[f"On {self.n_rows:,} held-out rows", "ERM", "UV-DRO"]] + [
            [
                _TITLES.get(name, measure_title(name)),
                *(format_measure(name, measures[name]) for measures in (self.erm, self.uvdro)),
            ]
            for name in self.erm
        ]

    def legend(self) -> str:
        group = f" The groups are those of {self.group!r}." if self.group else ""
        return (
            f"Both were trained on the other {self.n_train:,} rows. The loss is the {self.loss}; "
            "its worst case estimates its mean over the hardest subpopulation of similar rows."
            + group
        )

    def verdict(self) -> str:
        changes = [f"its average loss {self._change('average_loss')}"]
        if self.group:
            changes.append(f"its worst group's loss {self._change('worst_group_loss')}")
        if "roc_auc" in self.erm:
            changes.append(f"its AUC {self.uvdro['roc_auc']:.3f} against {self.erm['roc_auc']:.3f}")
        worst = self._change("worst_case_loss")
        return (
            f"On this one split, against ERM, UV-DRO's worst-case loss is {worst}, "
            f"{', and '.join(changes)}. The worst case is what UV-DRO trains on, so it can fall "
            "when no real group gains. To learn whether robustness helps, run uvdro compare."
        )

    def _change(self, key: str) -> str:
        before, after = self.erm[key], self.uvdro[key]
        if abs(after - before) <= 0.005 * before + 1e-20:
            return "about the same"
        size = f"{abs(after / before - 1):.0%} " if before else ""
        return size + ("lower" if after < before else "higher")


def draw_holdout(
    y: NDArray[Any], weights: FloatArray | None, share: float, seed: int, *, classifies: bool
) -> tuple[IndexArray | None, list[str]]:
    """The rows to hold out, such that training keeps every class; or else, why there are none."""
    order = np.random.default_rng(seed).permutation(len(y))
    if weights is not None:
        order = order[weights[order] > 0]
    strata = [order[y[order] == label] for label in np.unique(y)] if classifies else [order]
    held = np.sort(np.concatenate([rows[: int(share * len(rows))] for rows in strata]))
    if len(held) < _MIN_ROWS:
        reason = f"Skipped the comparison with ERM: under {_MIN_ROWS} rows would be held out."
        return None, [reason] if share else []
    return held, []


def erm_twin(estimator: Any) -> Any:
    """ERM with the same penalty as a UV-DRO estimator, or with the same search for one."""
    if hasattr(estimator, "lipschitz_grid"):
        return clone(estimator).set_params(lipschitz_grid=[0])
    exact = {"solver": "exact", "learning_rate": None, "eta": "exact", "max_iter": None}
    return clone(estimator).set_params(lipschitz=0, **exact)


def measure_holdout(
    estimator: Any,
    X: FloatArray,
    y: NDArray[Any],
    annotations: EncodedAnnotations | None,
    weights: FloatArray | None,
    held: IndexArray,
) -> Holdout:
    """Fit the estimator and its ERM twin on the other rows, and measure both on `held`."""

    def metadata(rows: IndexArray) -> dict[str, Any]:
        parts = {"annotations": annotations, "sample_weight": weights}
        return {name: None if part is None else part[rows] for name, part in parts.items()}

    train, held_out = np.setdiff1d(np.arange(len(y)), held), metadata(held)
    variables = () if annotations is None else held_out["annotations"].variables
    group = next((v for v in variables if v.kind == "categorical" and not v.missing.all()), None)
    erm, robust, found = erm_twin(estimator), clone(estimator), list[Warning]()
    for title, model in [("ERM", erm), ("UV-DRO", robust)]:
        with trial_warnings(title, found):
            model.fit(X[train], y[train], **metadata(train))
    for warning in found:
        warn(warning)
    loss = getattr(robust, "loss_", "log_loss")
    # One adversary for both models, whatever lipschitz they were trained with.
    scorer = RobustRiskScorer(alpha=robust.alpha, feature_weight=0 if variables else 1, loss=loss)

    def measure(model: Any) -> dict[str, float]:
        predictions = Predictions.of(
            model, X[held], y[held], weights=held_out["sample_weight"], loss=loss
        )
        measures = {
            "average_loss": predictions.average_loss,
            "worst_case_loss": -scorer(model, X[held], y[held], **held_out),
        }
        if group is not None:
            _, codes = read_groups(group.values)
            measures["worst_group_loss"] = predictions.worst_group_loss(codes)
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
