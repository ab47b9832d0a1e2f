"""Scorers that judge any estimator by its worst case on held-out rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.validation import column_or_1d

from uvdro._annotations import EncodedAnnotations, encode_annotations
from uvdro._annotations.combined import training_distances
from uvdro._inputs import Groups, align, take_rows
from uvdro._inputs.frames import first_index
from uvdro._losses import METRICS, RowLoss, check_loss, model_outputs, row_losses
from uvdro._migrations import Upgraded
from uvdro._solver.backend import resolve_backend
from uvdro._solver.distances.duplicates import joint_codes
from uvdro._solver.distances.rows import coincident_groups
from uvdro._solver.risk import RiskSolver
from uvdro._utils.messages import InputError, InputWarning, arg, warn
from uvdro._utils.typing import FloatArray, IndexArray
from uvdro._utils.validation import (
    check_alpha,
    check_choice,
    check_lipschitz,
    check_number,
    row_shares,
)
from uvdro.model_selection._row_finder import RowFinder

Measure: TypeAlias = Callable[[FloatArray], float]  # of one loss a row

_RISK_TOL = 1e-7


class WorstCaseScorer(Upgraded, ABC):
    """What the scorers share: getting hold of the held-out rows' metadata."""

    _metadata: ClassVar[str]  # its keyword

    def __init__(self, X: Any, y: Any, metadata: Any, loss: RowLoss) -> None:
        self.loss = check_loss(loss)
        self._finder, self._stored = None, None
        if len({X is None, y is None, metadata is None}) > 1:
            raise InputError(
                f"Give {type(self).__name__} all of X, y and {self._metadata}, so that it can "
                "recognise held-out rows, or none of them, to use metadata routing."
            )
        if metadata is not None:
            index = first_index(X, y, metadata)
            self._stored, codes = self._encode(align(metadata, self._metadata, index))
            self._finder = RowFinder(X, align(y, "y", index), codes, self._metadata)

    @abstractmethod
    def _encode(self, metadata: Any) -> tuple[Any, IndexArray]:
        """Return a form that rows can be selected from, and a code for each distinct entry."""

    @abstractmethod
    def _worst_case(self, X: Any, metadata: Any, shares: FloatArray, **execution: Any) -> Measure:
        """Prepare to measure many models' losses on these rows."""

    def drop_annotations(self) -> Self:
        """Forget any data that the scorer was made with. It holds the notes' vectors, not them."""
        self._finder, self._stored = None, None
        return self

    def _held_out(self, X: Any, y: Any, given: Any, weights: Any) -> tuple[Any, Any, Any, Any]:
        """The X and y to score, their metadata (`given` or stored), and their shares."""
        index = first_index(X, y, given)
        y, given = align(y, "y", index), align(given, self._metadata, index)
        shares = row_shares(align(weights, "sample_weight", index), len(np.asarray(y)))
        if given is not None or self._finder is None or self._stored is None:
            return X, y, given, shares
        rows, stored, shares = self._finder.find(X, y, shares)
        return take_rows(X, rows), take_rows(y, rows), self._stored[stored], shares

    def _score(self, estimator: Any, X: Any, y: Any, metadata: Any, shares: FloatArray) -> float:
        losses = row_losses(self.loss, estimator, X, y, shares)
        return -self._worst_case(X, metadata, shares)(losses)

    def _missing_metadata(self) -> InputError:
        name, scorer = self._metadata, type(self).__name__
        return InputError(
            f"{scorer} got no {name} for the held-out rows. Make it as {scorer}(X, y, {name}), or "
            f"pass {name} to fit. scikit-learn's searches hand them on only after "
            "sklearn.set_config(enable_metadata_routing=True)."
        )

    def get_metadata_routing(self) -> Any:
        """Ask scikit-learn for sample weights, and for whatever the scorer was not made with."""
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=True)
        if self._finder is None:
            request.score.add_request(param=self._metadata, alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        return True  # scikit-learn asks this of every scorer in a dict

    def __repr__(self) -> str:
        shown = [f"{name}={value!r}" for name, value in vars(self).items() if name[0] != "_"]
        return f"{type(self).__name__}({', '.join(shown)})"


class WorstGroupScorer(WorstCaseScorer):
    """Score any estimator by its worst group: minus its mean loss, or its `metric`.

    Parameters
    ----------
    X, y : optional
        The very data that the search will be fitted on, in which the scorer finds each held-out
        row by its values and pandas index. Leave out X, y and `groups` to get the groups from
        `fit` instead, by metadata routing or in `UVDROClassifierCV` and `UVDRORegressorCV`.
        A held-out row that several rows match takes each one's group in equal parts.
    groups : array-like of shape (n_rows,), optional
        A label for each row, or several columns of them for their intersections. Rows with a
        missing label belong to no group.
    loss : str or callable, default="auto"
        "log_loss", "zero_one", "absolute_error", any `loss` of `UVDRORegressor`, or a function of
        ``(estimator, X, y)`` that gives each row a loss >= 0. "auto" is the log loss for a
        classifier and the squared error otherwise. "huber" takes its threshold from the scored y.
    metric : {"accuracy", "balanced_accuracy", "roc_auc"}, optional
        Score a classifier by the lowest value that this takes in any group, in place of a loss.
        The last two average over the classes that a group has, and the AUC takes each against the
        rest. A group with one class has no AUC, and is left out with a warning.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> X, y = [[0], [1], [2]], [0.0, 0.0, 3.0]
    >>> WorstGroupScorer()(DummyRegressor().fit(X, y), X, y, groups=["a", "a", "b"])
    -4.0
    """

    _metadata = "groups"

    def __init__(
        self,
        X: Any = None,
        y: Any = None,
        groups: Any = None,
        *,
        loss: RowLoss = "auto",
        metric: str | None = None,
    ) -> None:
        super().__init__(X, y, groups, loss)
        if metric is not None:
            check_choice(metric, "metric", list(METRICS))
            if loss != "auto":
                raise InputError(f"Give {arg.loss} or {arg.metric}, not both.")
        self.metric = metric

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        groups: Any = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """Score a fitted estimator on these rows. Higher is better."""
        X, y, groups, shares = self._held_out(X, y, groups, sample_weight)
        if self.metric is None:
            return self._score(estimator, X, y, groups, shares)
        metric, labels = METRICS[self.metric], column_or_1d(y)
        if not hasattr(estimator, "classes_"):
            raise InputError(
                f"{arg.metric} needs a fitted classifier, which this {type(estimator).__name__} is "
                f"not. For a regressor, use {arg.loss}."
            )
        outputs = model_outputs(metric.reads, estimator, X)
        values = [
            metric.measure(labels[members], outputs[members], estimator.classes_, shares[members])
            for members in self._read_groups(groups, shares).members
            if shares[members].any()
        ]
        if n_undefined := np.isnan(values).sum():
            cause = f"In {n_undefined} of the {len(values)} groups the rows have one class"
            cause += f", and so no {metric.title}."
            if n_undefined == len(values):
                raise InputError(f"{cause} Use {arg.metric:'accuracy'}, or wider groups.")
            warn(f"{cause} They are left out of the score.", InputWarning)
        return float(np.nanmin(values))

    def _encode(self, metadata: Any) -> tuple[Any, IndexArray]:
        codes = Groups.read(metadata).codes
        return np.where(codes < 0, np.nan, codes), codes

    def _read_groups(self, groups: Any, shares: FloatArray) -> Groups:
        if groups is None:
            raise self._missing_metadata()
        found = Groups.read(groups, len(shares))
        if not shares[found.is_known].any():
            raise InputError(f"No row has both a group and a positive {arg.sample_weight}.")
        return found

    def _worst_case(self, X: Any, metadata: Any, shares: FloatArray, **execution: Any) -> Measure:
        return partial(self._read_groups(metadata, shares).worst_mean, weights=shares)


class RobustRiskScorer(WorstCaseScorer):
    """Score any estimator by minus the robust risk of its losses, at a fixed reference setting.

    The setting belongs to the scorer, so that every candidate, ERM included, meets the same
    adversary. Distances are normalised over the held-out rows, as the estimators normalise them
    over the training rows.

    Parameters
    ----------
    X, y : optional
        As for `WorstGroupScorer`. The scorer keeps digests of the rows and the annotations'
        vectors, but no note and no label of the index.
    annotations : array-like, DataFrame, RowDistances or EncodedAnnotations, optional
        Use `EncodedAnnotations` to choose a metric or an embedder.
    alpha : float in (0, 1], default=0.2
    lipschitz : float, default=3.0
    feature_weight : float, default=0.0
        The weight of the distance between rows of X. Above 0, X must be numeric, and annotations
        are optional.
    loss : str or callable, default="auto"
        As for `WorstGroupScorer`.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.model_selection import GridSearchCV
    >>> from uvdro.datasets import make_medical
    >>> X, y, c = make_medical(random_state=0)
    >>> search = GridSearchCV(Ridge(), {"alpha": [1, 1000]}, scoring=RobustRiskScorer(X, y, c))
    >>> search.fit(X, y).best_params_
    {'alpha': 1000}
    """

    _metadata = "annotations"

    def __init__(
        self,
        X: Any = None,
        y: Any = None,
        annotations: Any = None,
        *,
        alpha: float = 0.2,
        lipschitz: float = 3.0,
        feature_weight: float = 0.0,
        loss: RowLoss = "auto",
    ) -> None:
        self.alpha, self.lipschitz = check_alpha(alpha), check_lipschitz(lipschitz)
        self.feature_weight = check_number(feature_weight, "feature_weight")
        super().__init__(X, y, annotations, loss)

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        annotations: Any = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """Score a fitted estimator on these rows. Higher is better."""
        return self._score(estimator, *self._held_out(X, y, annotations, sample_weight))

    def _encode(self, metadata: Any) -> tuple[Any, IndexArray]:
        # A search pickles its scorer, for its workers and along with itself, so no note is kept.
        variables = [replace(v, values=None) for v in encode_annotations(metadata)]
        codes = [coincident_groups(variable.distances) for variable in variables]
        return EncodedAnnotations._from_variables(variables), joint_codes(codes, len(codes[0]))

    def _worst_case(self, X: Any, metadata: Any, shares: FloatArray, **execution: Any) -> Measure:
        if metadata is None and self.feature_weight == 0 and 0 < self.lipschitz < np.inf:
            raise self._missing_metadata()
        distances = training_distances(
            encode_annotations(metadata, n_rows=len(shares), weights=shares),
            shares,
            X=check_array(X, accept_sparse="csr", input_name="X") if self.feature_weight else None,
            feature_weight=self.feature_weight,
            backend=resolve_backend(execution.get("backend", "auto"), execution.get("n_threads")),
        )
        solver = RiskSolver(
            distances.total,
            alpha=self.alpha,
            lipschitz=self.lipschitz,
            tol=_RISK_TOL,
            sample_weight=shares,
            **execution,
        )
        return lambda losses: solver.solve(losses).value
