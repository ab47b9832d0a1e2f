"""What the two cross-validated estimators share: everything but the loss."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import get_routing_for_object

from uvdro._annotations import ENCODING_DEFAULTS, EncodedAnnotations
from uvdro._estimators import diagnostics
from uvdro._estimators.base import BaseUVDRO
from uvdro._estimators.settings import read_settings
from uvdro._inputs.frames import first_index
from uvdro._utils.messages import Argument, GridEdgeWarning, InputError, UnconvergedWarning, warn
from uvdro._utils.pandas import warn_if_reordered
from uvdro._utils.typing import IndexArray
from uvdro._utils.validation import check_lipschitz, check_number, check_sample_weight
from uvdro.model_selection._path import GridPoint, Outcome, SearchRows, score_path, snake
from uvdro.model_selection._scorers import RobustRiskScorer, WorstCaseScorer, WorstGroupScorer

_NOT_FORWARDED = {*ENCODING_DEFAULTS, "verbose"}  # the search itself encodes and reports
_LEAST_GAIN = 1e-3  # of the score; on a plateau, the solver's tolerance alone can pick an edge


def _read_grid(grid: Any, name: str, check: Callable[[Any], float]) -> list[float]:
    try:
        values = {check(value) for value in np.ravel(np.asarray(grid, dtype=object))}
    except InputError as error:
        raise InputError(
            "{name} has a bad value: {cause}", name=Argument(name), cause=error
        ) from None
    if not values:
        raise InputError("{name} is empty. Give at least one value to try.", name=Argument(name))
    return sorted(values)


def _tabulate(folds: list[dict[GridPoint, Outcome]]) -> dict[str, NDArray[Any]]:
    points = sorted(folds[0])
    outcomes = np.array([[fold[point] for point in points] for fold in folds])
    scores, average, worst, gaps, n_iter = np.moveaxis(outcomes, -1, 0)
    if not np.isfinite(scores).all():
        fold, place = np.argwhere(~np.isfinite(scores))[0]
        raise InputError(
            "{arg.scoring} gave {score} on split {fold} at {arg.l2:{l2:g}}, "
            "{arg.lipschitz:{lipschitz:g}}. Use larger folds, or another scorer.",
            score=scores[fold, place],
            fold=fold,
            **points[place]._asdict(),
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


def _warn_if_at_edge(results: dict[str, NDArray[Any]], best: int) -> None:
    """Warn of each grid that can be extended, and whose scores still rise at its end."""
    scores = results["mean_test_score"]
    for name, step in [("l2", 10), ("lipschitz", 3)]:
        values = results[f"param_{name}"]
        chosen, others = values[best], values != values[best]
        if chosen in (0, np.inf) or not others.any() or values.min() < chosen < values.max():
            continue
        if scores[best] - scores[others].max() <= _LEAST_GAIN * abs(scores[best]):
            continue
        side, factor = ("smallest", 1 / step) if chosen == values.min() else ("largest", step)
        warn(
            GridEdgeWarning(
                "The best value in {grid} is its {side}, {chosen:g}, so a better one may lie "
                "beyond it. Add values such as {near:.3g} and {far:.3g} to {grid}.",
                grid=Argument(f"{name}_grid"),
                side=side,
                chosen=chosen,
                near=chosen * factor,
                far=chosen * factor**2,
            )
        )


class BaseSearch(BaseUVDRO):
    """Cross-validates a grid, refits at its best point, and takes on that model's attributes."""

    _model_class: ClassVar[Callable[..., BaseUVDRO]]

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"annotations": True}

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
        X : array-like, DataFrame or sparse matrix of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)
        annotations : array-like, DataFrame, RowDistances or EncodedAnnotations, optional
            They are read and embedded once, for all of the fits and scores.
        sample_weight : array-like of shape (n_rows,), optional
            Used in fitting and in scoring.
        groups : array-like of shape (n_rows,), optional
            For a splitter such as ``GroupKFold``, or for a `WorstGroupScorer` made without data.

        Returns
        -------
        self
        """
        model = self._model_class()
        names = model.get_params().keys() - _NOT_FORWARDED
        model.set_params(**{name: getattr(self, name) for name in names if hasattr(self, name)})
        settings = read_settings(model)
        verbose = check_number(self.verbose, "verbose")
        path = snake(
            _read_grid(self.l2_grid, "l2_grid", lambda value: check_number(value, "l2")),
            _read_grid(self.lipschitz_grid, "lipschitz_grid", check_lipschitz),
        )
        probe = clone(model).set_params(**self._encoding())
        sample = self._read_sample(X, y, annotations, sample_weight, groups, probe)
        # What depends on the data is settled once, so that every fold has the same objective.
        loss = getattr(probe, "loss_", "auto")
        settled = {"class_weight": None} if is_classifier(model) else {"loss": loss}
        template = clone(model).set_params(**settled)
        reference, scorer = self._scorers(model, loss, is_annotated=annotations is not None)
        results = _tabulate(
            Parallel(n_jobs=self.n_jobs, verbose=int(verbose))(
                delayed(score_path)(template, sample, split, path, reference, scorer)
                for split in self._splits(sample, reference)
            )
        )
        self._warn_unconverged(results)

        l2, lipschitz = results["param_l2"], results["param_lipschitz"]
        best = int(np.lexsort([-l2, lipschitz, -results["mean_test_score"]])[0])
        _warn_if_at_edge(results, best)
        model.set_params(l2=float(l2[best]), lipschitz=float(lipschitz[best]))
        if annotations is None and model.lipschitz == 0:  # the refit alone would not mention it
            diagnostics.review_annotations([], replace(settings, lipschitz=lipschitz.max()))
        model.fit(X, y, sample.annotations, sample_weight)
        model.set_params(**self._encoding())

        if (index := first_index(X, y, annotations)) is not None:
            model.training_index_ = index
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
        """Forget the annotations, also in `best_estimator_` and `scoring`, before pickling.

        A scorer that was made with data is replaced by a copy without it.
        """
        super().drop_annotations()
        if hasattr(self, "best_estimator_"):  # a model from `load` has none
            self.best_estimator_.drop_annotations()
        if isinstance(self.scoring, WorstCaseScorer):
            self.set_params(scoring=copy(self.scoring).drop_annotations())
        return self

    def _scorers(
        self, model: BaseUVDRO, loss: str, *, is_annotated: bool
    ) -> tuple[WorstCaseScorer, Any]:
        """The measure of the worst case, and the scorer that chooses if that is another."""
        if isinstance(self.scoring, WorstCaseScorer):
            return self.scoring, self.scoring if getattr(self.scoring, "metric", None) else None
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise ValueError(
                f"scoring must be None, one scorer or its name; got {self.scoring!r}. For several "
                "metrics, use GridSearchCV."
            )
        feature_weight = 0 if is_annotated else self.feature_weight
        if is_annotated or feature_weight:
            reference = RobustRiskScorer(alpha=self.alpha, feature_weight=feature_weight, loss=loss)
        else:  # nothing tells rows apart, so the worst case is the mean
            reference = RobustRiskScorer(lipschitz=0, loss=loss)
        return reference, None if self.scoring is None else check_scoring(model, self.scoring)

    def _read_sample(
        self, X: Any, y: Any, annotations: Any, sample_weight: Any, groups: Any, probe: BaseUVDRO
    ) -> SearchRows:
        """Refuse bad data now, so that no error speaks of a fold's row numbers."""
        _, targets, weights, _, variables = probe._read_data(X, y, annotations, sample_weight)
        if groups is not None and np.shape(groups)[:1] != (len(targets),):
            raise ValueError(
                f"groups has shape {np.shape(groups)}, but X has {len(targets)} rows. Pass one "
                "label a row."
            )
        warn_if_reordered(groups, "groups", first_index(X, y))
        X, y, groups = indexable(X, y if np.asarray(y).ndim == 1 else np.ravel(y), groups)
        encoded = EncodedAnnotations._from_variables(variables) if variables else None
        if self.scoring is None:
            return SearchRows(X, y, encoded, weights, weights, groups)
        unclassed = None if sample_weight is None else check_sample_weight(sample_weight, len(y))
        return SearchRows(X, y, encoded, weights, unclassed, groups)

    def _encoding(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ENCODING_DEFAULTS}

    def _splits(
        self, sample: SearchRows, reference: WorstCaseScorer
    ) -> list[tuple[IndexArray, IndexArray]]:
        splitter = check_cv(self.cv, sample.y, classifier=is_classifier(self))
        is_for_scorer_only = isinstance(reference, WorstGroupScorer) and not (
            get_routing_for_object(splitter).consumes("split", ["groups"])
        )
        positions = np.arange(len(sample.y))
        weights = np.ones(len(positions)) if sample.score_weight is None else sample.score_weight
        splits = splitter.split(sample.X, sample.y, None if is_for_scorer_only else sample.groups)
        usable = [
            (positions[train], positions[test]) for train, test in splits if weights[test].any()
        ]
        if not usable:
            raise ValueError(
                "cv gave no split with a held-out row of positive weight. Pass a number of folds, "
                "a splitter, or a list of (train, test) pairs: a generator serves only one fit."
            )
        return usable

    def _warn_unconverged(self, results: dict[str, NDArray[Any]]) -> None:
        gaps = results["max_duality_gap"]
        if (gaps > self.tol).any():
            worst = gaps.argmax()
            warn(
                UnconvergedWarning(
                    "At {n_bad} of {n_points} grid points a fold's fit stopped above "
                    "{arg.tol:{tol:g}}, at worst at a gap of {gap:.1e} ({arg.l2:{l2:g}}, "
                    "{arg.lipschitz:{lipschitz:g}}). Raise {arg.max_iter}, {arg.tol} or the "
                    "smallest value in {arg.l2_grid}.",
                    n_bad=np.sum(gaps > self.tol),
                    n_points=len(gaps),
                    tol=self.tol,
                    gap=gaps[worst],
                    l2=results["param_l2"][worst],
                    lipschitz=results["param_lipschitz"][worst],
                )
            )
