"""What a fitted ShiftRobust model does: predict, change its mix, and adapt."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, validate_data

from uvdro._held_out.estimators import estimator_outputs
from uvdro._held_out.linear import TOL
from uvdro._held_out.predictions import to_outputs
from uvdro._inputs import read_rows
from uvdro._inputs.features import read_features
from uvdro._shift.adapt import adapt
from uvdro._shift.mixture import Mixture
from uvdro._shift.state import State
from uvdro._utils.messages import InputError
from uvdro._utils.typing import FloatArray

_LINEAR = ("coef_", "intercept_", "l2_", "objective_", "duality_gap_", "converged_")


class FittedMixin:
    _state: State | None = None  # an earlier release's model has none
    _given_weights: FloatArray
    _sole_estimator: Any = None  # the fitted estimator, while it alone makes the predictions
    memberships_: FloatArray

    def for_mix(self, mix: str | Mapping[Any, float]) -> Self:
        """Give a fitted copy that predicts for another mix of the subpopulations, with no refit.

        Parameters
        ----------
        mix : "training", "worst" or mapping from name to share
            "training" predicts exactly as plain training does, and "worst" as `fit` left the
            model. Any correction by `adapt` is dropped. The names are those of `mix_`, and one
            that is left out gets no share.

        Returns
        -------
        estimator
            This one is unchanged.
        """
        state = self._fitted_state()
        state = replace(state, mix=state.read_mix(mix), correction=None, change=None)
        return copy(self)._set_state(state)

    def adapt(self, X: Any, y: Any = None, *, sample_weight: ArrayLike | None = None) -> Self:
        """Give a fitted copy that predicts for rows like these, with no refit.

        The features give an estimate of the new mix. Outcomes also correct the level, the slope
        and the features' effects, as far as the evidence supports. Adapting again keeps that
        correction and adds to it, so give each outcome once.

        Parameters
        ----------
        X : as in `fit`
            A batch of new rows.
        y : array-like of shape (n_rows,), optional
            With None or NaN where there is no outcome yet. The rows that have one should be a
            fair sample of the batch. A hundred are often enough.
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        estimator
            Its `mix_` is the estimate, and its `change_` prints and plots what was found. With
            fewer than 10 rows it predicts as before. This one is unchanged.
        """
        state = self._fitted_state()
        mixture = state.mixture
        batch = read_rows(
            X,
            y,
            sample_weight=sample_weight,
            estimator=self,
            classes=mixture.classes,
            allow_missing=True,
        )
        batch = replace(batch, X=self._read_features(X)).weighted()
        if state.floor and (batch.y[batch.y != 0] < state.floor).any():  # the outcomes pass it
            state = replace(state, floor=None)
        parts = mixture.parts(batch.X)
        mix, correction, change = adapt(
            mixture,
            state.reference,
            batch,
            parts,
            state.outputs(parts),
            mix=state.mix,
            correction=state.correction,
            rng=np.random.default_rng(0),  # it only deals the folds of the reported loss
        )
        return copy(self)._set_state(replace(state, mix=mix, correction=correction, change=change))

    def _fitted_state(self) -> State:
        check_is_fitted(self)
        if self._state is None:
            raise InputError(
                "An earlier release of uvdro fitted this model, so it predicts for one mix only, "
                "and cannot adapt. Refit it on its training rows."
            )
        return self._state

    @property
    def _mixture(self) -> Mixture:
        return self._fitted_state().mixture

    @property
    def _wrapped(self) -> Any:
        """The fitted estimator inside, or None if the model is linear."""
        return self._sole_estimator if self._state is None else self._state.mixture.estimator

    def _set_state(self, state: State) -> Self:
        """Set every attribute that depends on the mix."""
        mixture, self._state = state.mixture, state
        self.mix_ = dict(zip(mixture.names, state.mix.tolist(), strict=True))
        self._sole_estimator = mixture.estimator if state.is_plain else None
        if mixture.estimator is not None:
            self.plain_estimator_ = mixture.estimator
        if hasattr(self, "memberships_"):  # a model file has none
            factors = 1.0 if state.is_plain else self.memberships_ @ (state.mix / mixture.shares)
            self.sample_weight_ = self._given_weights * factors
        for name in (*_LINEAR, "change_"):
            self.__dict__.pop(name, None)
        if state.change is not None:
            self.change_ = state.change
        if (fit := state.linear) is not None:
            coef, intercept = fit.model
            self.coef_ = coef if is_classifier(self) else coef[0]
            self.intercept_ = intercept if is_classifier(self) else float(intercept[0])
            self.l2_, self.objective_, self.duality_gap_ = fit.l2, fit.objective, fit.gap
            self.converged_ = bool(fit.gap <= TOL)
        return self

    def _read_features(self, X: Any) -> Any:
        """Check the columns of new rows."""
        check_is_fitted(self)
        if (fitted := self._wrapped) is None:
            return read_features(X, self, reset=False)
        # LightGBM takes reordered columns in silence. A step that picks some checks its own.
        picks = self._mixture.features.view.picked if self._state else isinstance(fitted, Pipeline)
        if hasattr(X, "columns") and not picks:
            validate_data(self, X, reset=False, skip_check_array=True)
        return X

    def _outputs(self, X: Any) -> FloatArray:
        """A number for each row, or a chance for each class."""
        X, classes = self._read_features(X), getattr(self, "classes_", None)
        if hasattr(self, "coef_"):
            return to_outputs(self._linear_scores(X), classes is not None)
        if self._sole_estimator is not None:
            return estimator_outputs(self._sole_estimator, X, classes)
        return self._fitted_state().outputs(self._mixture.parts(X))

    def _linear_scores(self, X: Any) -> FloatArray:
        return np.asarray(X @ self.coef_.T + self.intercept_).reshape(X.shape[0], -1)
