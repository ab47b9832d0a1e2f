"""What the two ShiftRobust estimators share: everything but predicting."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from uvdro._estimators import UVDROClassifier, UVDRORegressor
from uvdro._estimators.data import unchanged_on_failure
from uvdro._inputs.features import read_features
from uvdro._inputs.frames import first_index
from uvdro._shift.arguments import count_rows, make_learner, read_weighted_targets
from uvdro._shift.evidence import read_evidence, read_shifts
from uvdro._shift.linear import CertifiedFit, LinearLearner
from uvdro._shift.review import review
from uvdro._shift.routes import check_labels
from uvdro._shift.study import study
from uvdro._shift.wrapped import check_estimator
from uvdro._utils.messages import (
    InputError,
    UnconvergedWarning,
    warn,
)
from uvdro._utils.pandas import warn_if_reordered
from uvdro._utils.parallel import progress_bar
from uvdro._utils.typing import Seed
from uvdro._utils.validation import check_alpha, check_flag, check_number, check_share, make_rng


class BaseShiftRobust(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    # With metadata routing on, annotations reach `fit` without a call to set_fit_request.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"annotations": True}

    def __init__(
        self,
        estimator: Any = None,
        *,
        shift: str | Sequence[str] | None = None,
        shift_share: float | Sequence[float] = 0.1,
        by_class: bool = False,
        embedder: Any = None,
        annotation_metric: str | Mapping[Any, str] = "auto",
        alpha: float = 0.2,
        l2: float | str = "auto",
        cv: Any = 3,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool | None = None,
    ) -> None:
        self.estimator = estimator
        self.shift = shift
        self.shift_share = shift_share
        self.by_class = by_class
        self.embedder = embedder
        self.annotation_metric = annotation_metric
        self.alpha = alpha
        self.l2 = l2
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__") and not isinstance(self.estimator, type):
            tags.input_tags = replace(get_tags(self.estimator).input_tags)
        else:
            tags.input_tags.sparse = True
        return tags

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        annotations: Any = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model. If that fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X : array-like, DataFrame, sparse matrix, or whatever `estimator` takes
        y : array-like of shape (n_rows,)
        annotations : array-like or DataFrame, optional
            Labels, notes, numbers or embeddings, in the order of the rows, with None or NaN for a
            row that has none. Predicting does not need them.
        sample_weight : array-like of shape (n_rows,), optional
        groups : array-like of shape (n_rows,), optional
            Rows that must stay on one side of every split, such as one patient's visits. These
            are not the subpopulations, which go in `annotations`.

        Returns
        -------
        self
        """
        with unchanged_on_failure(self):
            for name in [name for name in vars(self) if name[0] != "_" and name[-1] == "_"]:
                delattr(self, name)
            self._fit(X, y, annotations, sample_weight, groups)
        return self

    def _fit(self, X: Any, y: Any, annotations: Any, sample_weight: Any, groups: Any) -> None:
        options, l2, rng = self._study_options(), self._read_l2(), make_rng(self.random_state)
        warn_if_reordered(annotations, "annotations", first_index(X, y))
        warn_if_reordered(groups, "groups", first_index(X, y))
        if self.estimator is None:
            X = read_features(X, self)
        else:
            check_estimator(self.estimator, classifies=is_classifier(self))
            validate_data(self, X, skip_check_array=True)
        targets = read_weighted_targets(self, y, sample_weight, count_rows(X))
        is_present = targets.weights > 0
        evidence = read_evidence(
            annotations,
            len(is_present),
            shift=self.shift,
            embedder=self.embedder,
            annotation_metric=self.annotation_metric,
        )
        evidence = evidence if is_present.all() else evidence[np.flatnonzero(is_present)]
        check_labels(evidence)
        if targets.classes is not None:
            self.classes_ = targets.classes

        with closing(progress_bar("Held-out fits", None, verbose=self.verbose)) as bar:
            splitting = {"cv": self.cv, "groups": groups, "n_jobs": self.n_jobs, "bar": bar}
            learner = make_learner(self.estimator, X, targets, rng, l2=l2, **splitting)
            found = study(learner, evidence, rng, **options)
            if isinstance(learner, LinearLearner):
                self._store_linear(learner.fit(found.factors))
            else:
                self.estimator_ = learner.fit(found.factors)

        self.route_, self.subpopulations_ = found.table.route, found.table
        self.held_out_risks_ = found.risks
        self.memberships_ = np.zeros((len(is_present), found.memberships.shape[1]))
        self.memberships_[is_present] = found.memberships
        self.sample_weight_ = targets.weights.copy()
        self.sample_weight_[is_present] *= found.factors
        review(found, evidence, learner)

    def _study_options(self) -> dict[str, Any]:
        shares = np.ravel(np.asarray(self.shift_share, dtype=object))
        for share in shares if shares.size else [self.shift_share]:
            check_share(share, "shift_share", strict=True)
        n_shifts = len(read_shifts(self.shift))
        if n_shifts and len(shares) not in (1, n_shifts):
            raise InputError(
                "{arg.shift_share} has {n} values, but {arg.shift} has {m}. Give one share, or "
                "one for each.",
                n=len(shares),
                m=n_shifts,
            )
        check_flag(self.by_class, "by_class")
        if self.by_class and not is_classifier(self):
            raise InputError("{arg.by_class} crosses the groups with classes, so it needs some.")
        return {
            "shares": np.resize(shares.astype(np.float64), n_shifts),
            "by_class": bool(self.by_class),
            "alpha": check_alpha(self.alpha),
        }

    def _read_l2(self) -> float | None:
        if isinstance(self.l2, str) and self.l2 == "auto":
            return None
        if self.estimator is not None:
            raise InputError(
                "{arg.l2} is the linear model's penalty, and would be ignored. Leave it at 'auto', "
                "and set the penalty of {arg.estimator} instead."
            )
        return check_number(self.l2, "l2", hint='Pass "auto" to cross-validate it.')

    def _store_linear(self, fit: CertifiedFit) -> None:
        (coef, intercept), solution, settings = fit
        self.coef_ = coef if is_classifier(self) else coef[0]
        self.intercept_ = intercept if is_classifier(self) else float(intercept[0])
        self.l2_, self.objective_, self.duality_gap_ = settings.l2, solution.objective, solution.gap
        self.converged_ = solution.gap <= settings.tol
        if not self.converged_:
            warn(
                UnconvergedWarning(
                    "The fit stopped at a relative duality gap of {gap:.1e}, above {tol:g}. Raise "
                    "{arg.l2}, which is {l2:g}.",
                    gap=solution.gap,
                    tol=settings.tol,
                    l2=settings.l2,
                )
            )

    def _call(self, method: str, X: Any) -> Any:
        """Predict with the fitted estimator, or with our coefficients."""
        check_is_fitted(self)
        if hasattr(self, "estimator_"):
            # LightGBM takes reordered columns in silence. A pipeline may pick its own by name.
            if hasattr(X, "columns") and not isinstance(self.estimator_, Pipeline):
                validate_data(self, X, reset=False, skip_check_array=True)
            return getattr(self.estimator_, method)(X)
        X = validate_data(self, X, accept_sparse=["csr", "csc"], dtype=np.float64, reset=False)
        linear = UVDROClassifier() if is_classifier(self) else UVDRORegressor()
        shared = ("coef_", "intercept_", "classes_", "n_features_in_")
        linear.__dict__ = vars(linear) | {k: v for k, v in vars(self).items() if k in shared}
        return getattr(linear, method)(X)
