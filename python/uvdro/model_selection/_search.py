"""What the two cross-validated estimators share: everything but the loss."""

from collections.abc import Callable
from contextlib import closing
from copy import copy
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring

from uvdro._annotations import ENCODING_DEFAULTS, EncodedAnnotations
from uvdro._estimators import diagnostics
from uvdro._estimators.base import BaseUVDRO
from uvdro._estimators.data import TrainingData
from uvdro._estimators.screening import is_screened, screen_annotations
from uvdro._estimators.settings import read_settings
from uvdro._held_out.copies import find_clusters
from uvdro._held_out.folds import Split, make_splits, splits_by_groups
from uvdro._inputs import align
from uvdro._inputs.matrices import column_scales
from uvdro._solver.distances.duplicates import row_codes
from uvdro._solver.distances.rows import coincident_groups
from uvdro._utils.messages import (
    Argument,
    GridEdgeWarning,
    InputError,
    UnconvergedWarning,
    arg,
    warn,
)
from uvdro._utils.parallel import progress_bar, run_jobs
from uvdro._utils.validation import check_lipschitz, check_number, check_sample_weight
from uvdro.model_selection._grid import GridPoint, beyond_edges, in_units, read_grid, snake
from uvdro.model_selection._path import SearchRows, score_path
from uvdro.model_selection._scorers import RobustRiskScorer, WorstCaseScorer, WorstGroupScorer

LIPSCHITZ_GRID = (0.0, 0.3, 1.0, 3.0, 10.0)
_MAX_EXTENSIONS = 4


def _tabulate(folds: list[dict[GridPoint, tuple[float, ...]]]) -> dict[str, NDArray[Any]]:
    points = sorted(folds[0])
    outcomes = np.array([[fold[point] for point in points] for fold in folds])
    scores, average, worst, gaps, n_iter = np.moveaxis(outcomes, -1, 0)
    if not np.isfinite(scores).all():
        fold, place = np.argwhere(~np.isfinite(scores))[0]
        l2, lipschitz = points[place]
        raise InputError(
            f"{arg.scoring} gave {scores[fold, place]} on split {fold} at {arg.l2:{l2:g}}, "
            f"{arg.lipschitz:{lipschitz:g}}. Use larger folds, or another scorer."
        )
    return {
        "param_l2": np.array([point.l2 for point in points]),
        "param_lipschitz": np.array([point.lipschitz for point in points]),
        "mean_test_score": scores.mean(axis=0),
        "std_test_score": scores.std(axis=0),
        **{f"split{k}_test_score": row for k, row in enumerate(scores)},
        "average_loss": average.mean(axis=0),
        "worst_case_loss": worst.mean(axis=0),
        "max_duality_gap": gaps.max(axis=0),
        "mean_n_iter": n_iter.mean(axis=0),
    }


class BaseSearch(BaseUVDRO):
    """Cross-validates a grid, refits at its best point, and takes on that model's attributes."""

    _model_class: ClassVar[Callable[..., BaseUVDRO]]
    _default_l2_grid: ClassVar[tuple[float, ...]]

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        annotations: Any = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Search and refit. If that fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X, y, annotations, sample_weight
            As for `UVDRORegressor.fit`. The annotations are read and embedded once, and the
            weights count in scoring too.
        groups : array-like of shape (n_rows,), optional
            Rows with one label, such as a patient's visits, stay on one side of every split. But
            under a `WorstGroupScorer` made without data they are the groups to score, and stay
            together only if `cv` is a splitter that asks for groups.

        Returns
        -------
        self
        """
        names = self._model_class().get_params().keys() - {"verbose"}
        model = self._model_class(
            **{name: getattr(self, name) for name in names & vars(self).keys()}
        )
        grids = {
            "l2": read_grid(self.l2_grid, "l2_grid", partial(check_number, name="l2")),
            "lipschitz": read_grid(self.lipschitz_grid, "lipschitz_grid", check_lipschitz),
        }
        freest = max(grids["lipschitz"] - {np.inf}, default=0.0)
        pilot = replace(read_settings(model), lipschitz=min(freest, model.lipschitz), tol=0.01)
        scores_groups = isinstance(self.scoring, WorstGroupScorer) and not self.scoring._finder
        clusters = None if scores_groups and not splits_by_groups(self.cv) else groups
        labels = {"groups": groups, "clusters": clusters, "clusters_name": "groups"}
        data = model._read_data(X, y, annotations, sample_weight, **labels)
        if is_screened(data, pilot):  # or one outlier would decide every score
            data = copy(model)._solve_without_outliers(screen_annotations(data), pilot, {})[0]

        results, best = self._search(model, data, self._sample(X, y, sample_weight, data), grids)
        l2 = results["param_l2"]
        model.set_params(l2=float(l2[best]), lipschitz=float(results["param_lipschitz"][best]))
        if annotations is None:
            diagnostics.warn_if_nearly_erm(replace(pilot, lipschitz=model.lipschitz or freest))
        model._fit(data, {})

        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update({key: value for key, value in vars(model).items() if key[-1] == "_"})
        self.best_estimator_, self.l2_, self.lipschitz_ = model, model.l2, model.lipschitz
        self.cv_results_, self.best_score_ = results, float(results["mean_test_score"][best])
        self.path_ = {
            name.removeprefix("param_"): results[name][l2 == model.l2]
            for name in ("param_lipschitz", "average_loss", "worst_case_loss")
        }
        return self

    def drop_annotations(self) -> Self:
        """Forget the annotations now, and any data that `scoring` was made with."""
        super().drop_annotations()
        if hasattr(self, "best_estimator_"):  # a model from `load` has none
            self.best_estimator_.drop_annotations()
        if isinstance(self.scoring, WorstCaseScorer):
            self.set_params(scoring=copy(self.scoring).drop_annotations())
        return self

    def _search(
        self, model: BaseUVDRO, data: TrainingData, sample: SearchRows, grids: dict[str, set[float]]
    ) -> tuple[dict[str, NDArray[Any]], int]:
        """Score the grid, which grows as the data require if it is the default, and choose."""
        # What depends on the data is settled once, so that every fold has the same objective.
        loss = getattr(model, "loss_", "auto")
        settled = {"class_weight": None} if is_classifier(model) else {"loss": loss}
        template = self._model_class(**model.get_params(deep=False) | ENCODING_DEFAULTS | settled)
        scorers = self._scorers(model, loss, is_annotated=bool(data.variables))
        defaults = {"l2": self._default_l2_grid, "lipschitz": LIPSCHITZ_GRID}
        growing = {name for name in grids if grids[name] == set(defaults[name])}
        if "l2" in growing:
            grids["l2"] = in_units(grids["l2"], column_scales(data.rows.X, data.weights))

        splits, verbose = self._splits(data), bool(check_number(self.verbose, "verbose"))
        folds: list[dict[GridPoint, tuple[float, ...]]] = [{} for _ in splits]
        for _ in range(1 + _MAX_EXTENSIONS):
            path = [point for point in snake(**grids) if point not in folds[0]]
            jobs = [partial(score_path, template, sample, *scorers, path, s) for s in splits]
            with closing(progress_bar("Folds", len(jobs), verbose=verbose)) as bar:
                found = run_jobs(jobs, n_jobs=self.n_jobs, bar=bar)
            results = _tabulate(folds := [old | new for old, new in zip(folds, found, strict=True)])
            ties = [-results["param_l2"], results["param_lipschitz"]]
            best = int(np.lexsort([*ties, -results["mean_test_score"]])[0])
            edges = beyond_edges(results, best)
            if not growing & edges.keys():
                break
            grids |= {name: grids[name] | {edges[name]} for name in growing & edges.keys()}

        self._warn_unconverged(results)
        for name, value in edges.items():
            chosen, grid = results[f"param_{name}"][best], Argument(f"{name}_grid")
            side = "largest" if value > chosen else "smallest"
            warn(
                f"The best value in {grid} is its {side}, {chosen:g}, so a better one may lie "
                f"beyond it. Add values such as {value:g}.",
                GridEdgeWarning,
            )
        return results, best

    def _scorers(
        self, model: BaseUVDRO, loss: str, *, is_annotated: bool
    ) -> tuple[WorstCaseScorer, Any]:
        """The measure of the worst case, and the scorer that chooses if that is another."""
        if isinstance(self.scoring, WorstCaseScorer):
            return self.scoring, self.scoring if getattr(self.scoring, "metric", None) else None
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise InputError(
                f"{arg.scoring} must be None, one scorer or its name; got {self.scoring!r}. For "
                "several metrics, use GridSearchCV."
            )
        feature_weight = 0 if is_annotated else self.feature_weight
        if is_annotated or feature_weight:
            reference = RobustRiskScorer(alpha=self.alpha, feature_weight=feature_weight, loss=loss)
        else:  # nothing tells rows apart, so the worst case is the mean
            reference = RobustRiskScorer(lipschitz=0, loss=loss)
        return reference, None if self.scoring is None else check_scoring(model, self.scoring)

    def _sample(self, X: Any, y: Any, sample_weight: Any, data: TrainingData) -> SearchRows:
        rows, score_weight = data.rows, data.weights if self.scoring is None else None
        if self.scoring is not None and sample_weight is not None:  # without the class weights
            sample_weight = align(sample_weight, "sample_weight", rows.index)
            score_weight = check_sample_weight(sample_weight, len(rows))
        y = rows.match(y, "y")
        return SearchRows(
            X,
            y if np.asarray(y).ndim == 1 else np.ravel(y),
            data.weights,
            score_weight,
            rows.groups and np.where(rows.groups.is_known, rows.groups.codes, np.nan),
            EncodedAnnotations._from_variables(data.variables) if data.variables else None,
        )

    def _splits(self, data: TrainingData) -> list[Split]:
        cv, rows = 5 if self.cv is None else self.cv, data.rows
        if isinstance(cv, Integral):  # sorted by content, so that the table's order cannot matter
            keys = [rows.weights, *(coincident_groups(v.distances) for v in data.variables)]
            rows = rows.take(np.lexsort([*keys, rows.y, row_codes(rows.X)])).weighted()
        splits = make_splits(cv, rows, find_clusters(rows.weighted()), np.random.default_rng(0))
        positions = rows.positions[rows.weights > 0]
        return [(positions[train], positions[test]) for train, test in splits]

    def _warn_unconverged(self, results: dict[str, NDArray[Any]]) -> None:
        gaps = results["max_duality_gap"]
        if (gaps > self.tol).any():
            worst = gaps.argmax()
            warn(
                f"At {np.sum(gaps > self.tol)} of {len(gaps)} grid points a fold's fit stopped "
                f"above {arg.tol:{self.tol:g}}, at worst at a gap of {gaps[worst]:.1e} "
                f"({arg.l2:{results['param_l2'][worst]:g}}, "
                f"{arg.lipschitz:{results['param_lipschitz'][worst]:g}}). Raise "
                f"{arg.max_iter}, {arg.tol} or the smallest value in {arg.l2_grid}.",
                UnconvergedWarning,
            )
