"""A permutation test of whether the annotations carry signal."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils.parallel import Parallel, delayed

from uvdro._annotations import (
    ENCODING_DEFAULTS,
    EncodedAnnotations,
    encode_annotations,
    unannotated,
)
from uvdro._estimators.fitted import fitted_model
from uvdro._inputs.frames import first_index
from uvdro._utils.labels import read_groups
from uvdro._utils.messages import RobustnessWarning
from uvdro._utils.pandas import warn_if_reordered
from uvdro._utils.pipelines import last_step
from uvdro._utils.typing import FloatArray, IndexArray, Seed
from uvdro._utils.validation import as_floats, check_count, check_sample_weight, make_rng

_LEVEL = 0.05


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class ShuffleTest:
    """The result of `shuffle_test`. Printing it gives the verdict in a sentence.

    Attributes
    ----------
    statistic : {"robust objective", "test score"}
        What was compared. For both, informative annotations give the higher value.
    score : float
        The statistic with the annotations in place.
    shares : ndarray of shape (n_shares,)
        The shares of the annotated rows that were shuffled.
    shuffled_scores : ndarray of shape (n_shares, n_repeats)
        The statistic of each refit.
    """

    statistic: str
    score: float
    shares: FloatArray
    shuffled_scores: FloatArray = field(repr=False)

    @property
    def p_value(self) -> float:
        """The rank of `score` among the refits at the largest share; exact if that share is 1."""
        shuffled = self.shuffled_scores[self.shares.argmax()]
        matched = (shuffled >= self.score) | np.isclose(shuffled, self.score, rtol=1e-9, atol=0)
        return float(1 + matched.sum()) / (1 + len(shuffled))

    @property
    def carries_signal(self) -> bool | None:
        """Whether `p_value` is at most 0.05; None with under 19 repeats, which cannot show it."""
        if 1 / (1 + self.shuffled_scores.shape[1]) > _LEVEL:
            return None
        return self.p_value <= _LEVEL

    def __str__(self) -> str:
        verdict = {
            True: "The annotations carry signal",
            False: "No sign that the annotations carry signal",
            None: "Too few repeats for a verdict, which takes 19",
        }[self.carries_signal]
        shuffled = self.shuffled_scores[self.shares.argmax()]
        return (
            f"{verdict}: the {self.statistic} is {self.score:.4g}, against {shuffled.min():.4g} to "
            f"{shuffled.max():.4g} in {len(shuffled)} refits with {self.shares.max():.0%} of them "
            f"shuffled (p = {self.p_value:.2g})."
        )


def shuffle_test(
    estimator: Any,
    X: Any,
    y: Any,
    annotations: Any,
    *,
    shares: ArrayLike = 1.0,
    n_repeats: int = 19,
    X_test: Any = None,
    y_test: Any = None,
    scoring: Any = None,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> ShuffleTest:
    """Refit with the annotations permuted among rows, to see whether they carry signal.

    With test data, the fits are compared by their score on it. Without, they are compared by their
    robust objective: annotations that single out a hard subpopulation let the worst case find it,
    which raises the objective, and shuffled ones do not.

    A classifier's annotations are permuted within each class, so notes that only echo the class
    carry no signal.

    Parameters
    ----------
    estimator : UV-DRO estimator, or a pipeline that ends in one
        It is cloned, and need not be fitted.
    X, y, annotations
        As for `fit`. The notes are embedded once, and rows without any keep their place.
    shares : float or sequence of float, default=1.0
        Shares of the annotated rows to shuffle. Several give the paper's curve of quality.
    n_repeats : int, default=19
        Refits for each share. Nineteen is the fewest that can reach p = 0.05.
    X_test, y_test : array-like, optional
        Rows from the shifted population. Held-out rows of the training population will not do:
        robustness costs a little there, so real annotations tend to score lower.
    scoring : str or callable, optional
        A scikit-learn scorer for the test data. The default is the estimator's `score`.
    sample_weight : array-like of shape (n_samples,), optional
        Passed to `fit`. Rows without weight keep their annotations.
    n_jobs : int, optional
        Number of refits to run at once, through joblib.
    random_state : int, Generator or RandomState, optional
        Seed or source of the permutations. The result does not depend on `n_jobs`.

    Returns
    -------
    ShuffleTest
    """
    check_count(n_repeats, "n_repeats")
    share_list = np.array(as_floats(shares, "shares"), ndmin=1)
    in_range = (share_list >= 0) & (share_list <= 1)
    if share_list.ndim != 1 or not in_range.all() or not share_list.any():
        raise ValueError(f"shares must lie from 0 to 1, with one above 0; got {shares!r}.")
    if (X_test is None) != (y_test is None):
        raise ValueError("Pass both X_test and y_test, or neither to compare robust objectives.")
    if X_test is None and scoring is not None:
        raise ValueError("scoring needs rows to score. Pass X_test and y_test, or leave it out.")

    estimator = clone(estimator)
    warn_if_reordered(annotations, "annotations", first_index(X, y))
    weights = check_sample_weight(sample_weight, len(y))
    encoded = _move_encoding(estimator, annotations, weights)
    test = None if X_test is None else (check_scoring(estimator, scoring), X_test, y_test)
    annotated = np.flatnonzero(~unannotated(encoded.variables, len(encoded)) & (weights > 0))
    if len(annotated) < 2:
        raise ValueError("annotations is missing in every row, or all but one: nothing to shuffle.")
    rng = make_rng(random_state)
    classes = read_groups(y, name="y")[1] if is_classifier(estimator) else np.zeros(len(weights))
    orders = [
        _partly_shuffled(classes, annotated, share, rng)
        for share in share_list[share_list > 0]
        for _ in range(n_repeats)
    ]
    scores = [_refit(estimator, X, y, encoded, sample_weight, test)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RobustnessWarning)  # shuffled notes are meant to be poor
        scores += Parallel(n_jobs=n_jobs)(
            delayed(_refit)(estimator, X, y, encoded[order], sample_weight, test)
            for order in orders
        )
    if not np.isfinite(scores).all():
        raise ValueError("scoring gave NaN or an infinite value, so the fits cannot be ranked.")
    shuffled = np.full((len(share_list), n_repeats), scores[0])
    shuffled[share_list > 0] = np.reshape(scores[1:], (-1, n_repeats))
    return ShuffleTest(
        statistic="robust objective" if test is None else "test score",
        score=scores[0],
        shares=share_list,
        shuffled_scores=shuffled,
    )


def _move_encoding(estimator: Any, annotations: Any, weights: FloatArray) -> EncodedAnnotations:
    """Encode the annotations as the estimator would, and leave it to take them as they are."""
    _, model = last_step(estimator)
    parameters = model.get_params(deep=False)
    if not parameters.keys() >= ENCODING_DEFAULTS.keys():
        raise ValueError(
            f"estimator is a {type(model).__name__}, which takes no annotations as distances. Pass "
            "a UVDROClassifier or UVDRORegressor, or a pipeline that ends in one. A ShiftRobust "
            "fit tests its notes against shuffled ones itself, and uvdro.compare judges it."
        )
    if annotations is None:
        raise ValueError("annotations is None. Give one entry for each row.")
    model.set_params(**ENCODING_DEFAULTS)
    options = {name: parameters[name] for name in ENCODING_DEFAULTS}
    metric = options.pop("annotation_metric")
    return EncodedAnnotations._from_variables(
        encode_annotations(
            annotations, n_rows=len(weights), metric=metric, weights=weights, **options
        )
    )


def _partly_shuffled(
    classes: NDArray[Any], annotated: IndexArray, share: float, rng: np.random.Generator
) -> IndexArray:
    order = np.arange(len(classes))
    chosen = rng.choice(annotated, size=round(share * len(annotated)), replace=False)
    places = np.sort(chosen)
    places, chosen = (rows[np.argsort(classes[rows], kind="stable")] for rows in (places, chosen))
    order[places] = chosen
    return order


def _refit(
    estimator: Any, X: Any, y: Any, annotations: EncodedAnnotations, sample_weight: Any, test: Any
) -> float:
    prefix = "" if get_config()["enable_metadata_routing"] else last_step(estimator)[0]
    arguments = {f"{prefix}annotations": annotations}
    if sample_weight is not None:
        arguments[f"{prefix}sample_weight"] = sample_weight
    fitted = clone(estimator).fit(X, y, **arguments)
    if test is None:
        return float(fitted_model(fitted).objective_)
    scorer, X_test, y_test = test
    return float(scorer(fitted, X_test, y_test))
