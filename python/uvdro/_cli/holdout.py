"""ERM beside UV-DRO, on rows that neither was trained on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from uvdro._cli.problem import TableProblem
from uvdro._cli.training import Trainer
from uvdro._io.tables.features import encode_features
from uvdro._losses import row_losses
from uvdro._utils.typing import IndexArray
from uvdro.model_selection import RobustRiskScorer, WorstGroupScorer

_MIN_ROWS = 10
_TITLES = {
    "average_loss": "average loss",
    "worst_case_loss": "worst-case loss",
    "worst_group_loss": "worst group's loss",
    "accuracy": "accuracy",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    """Each model's measures, under the keys of `_TITLES`."""

    n_train: int
    n_rows: int
    loss: str
    group: str | None
    tuned: bool
    erm: dict[str, float]
    uvdro: dict[str, float]

    def table(self) -> list[list[str]]:
        rows = [[f"On {self.n_rows:,} held-out rows", *(_TITLES[key] for key in self.erm)]]
        for title, measures in [("ERM", self.erm), ("UV-DRO", self.uvdro)]:
            cells = [f"{v:.1%}" if k == "accuracy" else f"{v:.4g}" for k, v in measures.items()]
            rows.append([title, *cells])
        return rows

    def legend(self) -> str:
        group = f" The groups are those of {self.group!r}." if self.group else ""
        return (
            f"Both were trained on the other {self.n_train:,} rows. The loss is the {self.loss}; "
            "its worst case estimates its mean over the hardest subpopulation of similar rows."
            + group
        )

    def verdict(self) -> str:
        worst, average = (self._change(key) for key in ("worst_case_loss", "average_loss"))
        found = f"Against ERM, UV-DRO's worst-case loss is {worst} and its average loss {average}."
        if worst.endswith("lower"):
            return found
        advice = "" if self.tuned else " With --tune, ERM is among the candidates."
        return f"{found} It has not helped on these rows.{advice}"

    def _change(self, key: str) -> str:
        before, after = self.erm[key], self.uvdro[key]
        if abs(after - before) <= 0.005 * before + 1e-20:
            return "about the same"
        size = f"{abs(after / before - 1):.0%} " if before else ""
        return size + ("lower" if after < before else "higher")


def split_rows(
    problem: TableProblem, share: float, seed: int
) -> tuple[tuple[IndexArray, IndexArray] | None, list[str]]:
    """Training and held-out positions, such that training keeps every class; or else, why not."""
    n_rows = len(problem.rows)
    order = np.random.default_rng(seed).permutation(n_rows)
    if problem.weights is not None:
        order = order[problem.weights[order] > 0]
    if problem.task == "classification":
        strata = [order[problem.y[order] == label] for label in np.unique(problem.y)]
    else:
        strata = [order]
    held = np.sort(np.concatenate([rows[: int(share * len(rows))] for rows in strata]))
    if len(held) < _MIN_ROWS:
        reason = f"Skipped the comparison with ERM: under {_MIN_ROWS} rows would be held out."
        return None, [reason] if share else []
    return (np.setdiff1d(np.arange(n_rows), held), held), []


def compare(
    problem: TableProblem, trainer: Trainer, train: IndexArray, held: IndexArray
) -> Comparison:
    """Learn the encoding and both models from `train` alone, and measure them on `held`."""
    features = problem.choice.learn(problem.rows[train])
    inputs = encode_features(features, problem.table, problem.rows).X
    X, y = inputs[held], problem.y[held]
    weights = None if problem.weights is None else problem.weights[held]
    annotations = None if problem.annotations is None else problem.annotations[held]
    variables = () if annotations is None else annotations.variables
    group = next((v for v in variables if v.kind == "categorical" and not v.missing.all()), None)
    # One adversary for both models, whatever lipschitz they were trained with.
    scorer = RobustRiskScorer(alpha=trainer.settings.alpha, feature_weight=0 if variables else 1)

    def measure(model: Any) -> dict[str, float]:
        measures = {
            "average_loss": float(np.average(row_losses("auto", model, X, y), weights=weights)),
            "worst_case_loss": -scorer(model, X, y, annotations=annotations, sample_weight=weights),
        }
        if group is not None:
            score = WorstGroupScorer()(model, X, y, groups=group.values, sample_weight=weights)
            measures["worst_group_loss"] = -score
        if problem.task == "classification":
            measures["accuracy"] = model.score(X, y, sample_weight=weights)
        return measures

    return Comparison(
        n_train=len(train),
        n_rows=len(held),
        loss="log loss" if problem.task == "classification" else "squared error",
        group=None if group is None else group.name,
        tuned=trainer.tunes,
        erm=measure(trainer.fit(inputs[train], train, erm=True)),
        uvdro=measure(trainer.fit(inputs[train], train)),
    )
