"""The parameters and the `fit` that the two ShiftRobust estimators share."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MetaEstimatorMixin, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data

from uvdro._estimators.annotated import AnnotatedEstimator
from uvdro._held_out import HeldOut
from uvdro._held_out.linear import TOL
from uvdro._inputs import Groups, read_rows
from uvdro._inputs.targets import frozen_classes, is_estimator
from uvdro._inputs.view import NumericView
from uvdro._shift.evidence import Evidence, check_labels, read_evidence, read_shifts
from uvdro._shift.fitted import FittedMixin
from uvdro._shift.study import Options, Study
from uvdro._utils.messages import InputError, RobustnessWarning, UnconvergedWarning, arg, warn
from uvdro._utils.parallel import progress_bar
from uvdro._utils.typing import Seed
from uvdro._utils.validation import check_alpha, check_flag, check_number, check_share, make_rng

_BY_ROW = ("memberships_", "sample_weight_", "training_losses_", "training_weights_")


class BaseShiftRobust(FittedMixin, MetaEstimatorMixin, AnnotatedEstimator):  # type: ignore[misc]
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
        self._store_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if is_estimator(self.estimator):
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
        **fit_params: Any,
    ) -> Self:
        """Fit the model, for the worst mix. If that fails, the estimator is left as it was.

        Parameters
        ----------
        X : array-like, DataFrame, sparse matrix, or whatever `estimator` takes
        y : array-like of shape (n_rows,)
        annotations : array-like or DataFrame, optional
            Labels, notes, numbers or embeddings, with None or NaN for a row that has none.
            Predicting does not need them. Without any, the fit is plain, and can still `adapt`.
        sample_weight : array-like of shape (n_rows,), optional
        groups : array-like of shape (n_rows,), optional
            Rows that must stay on one side of every split, such as one patient's visits. These
            are not the subpopulations, which go in `annotations`.
        **fit_params
            For every fit of `estimator`, such as ``eval_set``. An array with a value for each row
            is split with the rows.

        Returns
        -------
        self
        """
        with self._unchanged_on_failure():
            for name in [name for name in vars(self) if name[0] != "_" and name[-1] == "_"]:
                delattr(self, name)
            self._fit(X, y, annotations, sample_weight, groups, fit_params)
        return self

    def _fit(
        self, X: Any, y: Any, annotations: Any, sample_weight: Any, groups: Any, fit_params: Any
    ) -> None:
        l2, rng = self._read_options().l2, make_rng(self.random_state)
        if fit_params and self.estimator is None:
            raise InputError(
                f"fit got {sorted(fit_params)}, which the linear model does not take. Other "
                f"arguments are only passed on to an {arg.estimator}."
            )
        rows = read_rows(
            X,
            y,
            annotations=annotations,
            clusters=groups,
            clusters_name="groups",
            sample_weight=sample_weight,
            fit_params=fit_params,
            estimator=self,
            classes=frozen_classes(self.estimator),
            class_weight=getattr(self, "class_weight", None),
            numeric_for=self if self.estimator is None else None,
        )
        reading = {name: getattr(self, name) for name in ("shift", "embedder", "annotation_metric")}
        evidence = read_evidence(rows.annotations, len(rows), **reading)
        present = np.flatnonzero(rows.weights)
        evidence = evidence if len(present) == len(rows) else evidence[present]
        check_labels(evidence)

        with closing(progress_bar("Held-out fits", None, verbose=self.verbose)) as bar:
            options = {"cv": self.cv, "n_jobs": self.n_jobs, "bar": bar}
            fit_held_out(self, HeldOut(self.estimator, rows, rng, l2=l2, **options), evidence, rng)
        if len(present) < len(rows):
            for name in _BY_ROW:
                values = getattr(self, name)
                setattr(self, name, np.zeros((len(rows), *values.shape[1:])))
                getattr(self, name)[present] = values
            self._given_weights = rows.weights
        self._note_rows(rows, evidence.variables)
        if annotations is not None:
            self._warn_if_unused(evidence)

    def _read_options(self) -> Options:
        shares = np.ravel(np.asarray(self.shift_share, dtype=object))
        for share in shares if shares.size else [self.shift_share]:
            check_share(share, "shift_share", strict=True)
        n_shifts = len(read_shifts(self.shift))
        if n_shifts and len(shares) not in (1, n_shifts):
            raise InputError(
                f"{arg.shift_share} has {len(shares)} values, but {arg.shift} has {n_shifts}. Give "
                "one share, or one for each."
            )
        check_flag(self.by_class, "by_class")
        if self.by_class and not is_classifier(self):
            raise InputError(f"{arg.by_class} crosses the groups with classes, so it needs some.")
        shares = np.resize(shares.astype(np.float64), n_shifts)
        return Options(shares, bool(self.by_class), check_alpha(self.alpha), self._read_l2())

    def _read_l2(self) -> float | None:
        if isinstance(self.l2, str) and self.l2 == "auto":
            return None
        if self.estimator is not None:
            raise InputError(
                f"{arg.l2} is the linear model's penalty, and would be ignored. Leave it at "
                f"'auto', and set the penalty of {arg.estimator} instead."
            )
        return check_number(self.l2, "l2", hint='Pass "auto" to cross-validate it.')

    def _warn_if_unused(self, evidence: Evidence) -> None:
        table = self.subpopulations_
        if table.route == "plain":
            advice = f"Name the shift in words ({arg.shift}), or label about 200 rows."
            if evidence.groups.labels:
                advice = "Label a circumstance that may shift, on about 200 rows."
            elif evidence.shifts:
                advice = "Try other words, or label about 200 rows."
            found = f"Candidates: {'; '.join(table.names)}." if table.names else ""
            text = f"Trained plainly, with no robustness. {table.reason} {advice} {found}"
            warn(text, RobustnessWarning)
        elif evidence.shifts and evidence.groups.is_known.all():
            warn(
                f"{arg.shift} is not used, because every row has a label, and the labels are "
                "the subpopulations. To guard against the shift instead, pass the notes alone.",
                RobustnessWarning,
            )


def fit_held_out(
    model: BaseShiftRobust, held_out: HeldOut, evidence: Evidence, rng: np.random.Generator
) -> Groups | None:
    """Fit `model` on the rows of `held_out`, whose fits it shares. `evidence` is for those rows.

    Unless the route is "plain", give the groups that the annotations alone make.
    """
    rows, view = held_out.rows, held_out.view
    if held_out.estimator is None:
        model.n_features_in_ = held_out.matrix.shape[1]
        if hasattr(model, "feature_names_in_") and len(view.codings) == 1:
            view = NumericView([replace(view.codings[0], names=list(model.feature_names_in_))])
    else:
        validate_data(model, rows.X, skip_check_array=True)
    study = Study(held_out, evidence, view, model._read_options(), rng)

    if rows.classes is not None:
        model.classes_ = rows.classes
    model.route_, model.subpopulations_ = study.table.route, study.table
    model.held_out_risks_, model.memberships_ = study.risks, study.memberships
    model._given_weights, model.training_losses_ = rows.weights, held_out.losses
    model.training_weights_ = rows.weights / rows.weights.sum()
    model._set_state(study.state(weighs_classes=getattr(model, "class_weight", None) is not None))
    for fit in (study.mixture.linear, study.worst_linear):
        if fit is not None and fit.gap > TOL:
            text = f"The fit stopped at a duality gap of {fit.gap:.1e}."
            warn(f"{text} Raise {arg.l2}, which is {fit.l2:g}.", UnconvergedWarning)
    return study.groups
