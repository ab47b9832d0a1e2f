"""A permutation test of whether the annotations carry signal."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.base import clone
from sklearn.metrics import check_scoring

from uvdro._annotations import (
    ENCODING_DEFAULTS,
    EncodedAnnotations,
    encode_annotations,
    unannotated,
)
from uvdro._estimators.screening import losses_lack_order
from uvdro._held_out.estimators import last_step
from uvdro._inputs import Rows, align, read_rows, take_rows
from uvdro._inputs.frames import first_index
from uvdro._migrations import Upgraded
from uvdro._results import Figure, Result, Section, Summary, format_number
from uvdro._utils.messages import InputError, RobustnessWarning
from uvdro._utils.parallel import run_jobs
from uvdro._utils.typing import FloatArray, IndexArray, Seed
from uvdro._utils.validation import as_floats, check_count, make_rng

_LEVEL = 0.05


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ShuffleTest(Upgraded, Result):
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
    shuffled_scores: FloatArray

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

    def _summarize(self) -> Summary:
        verdict = {
            True: "The annotations carry signal",
            False: "No sign that the annotations carry signal",
            None: "Too few repeats for a verdict, which takes 19",
        }[self.carries_signal]
        shuffled = self.shuffled_scores[self.shares.argmax()]
        score, low, high = map(format_number, (self.score, shuffled.min(), shuffled.max()))
        finding = (
            f"{verdict}: the {self.statistic} is {score}, against {low} to {high} in "
            f"{len(shuffled)} refits with {self.shares.max():.0%} of them shuffled "
            f"(p = {self.p_value:.2g})."
        )
        names = ("statistic", "score", "p_value", "carries_signal")
        curve = Figure("curve", self._draw, "Each refit is a dot, and the line joins their means.")
        refits = [
            {"share": self.shares[k], "score": value}
            for (k, _), value in np.ndenumerate(self.shuffled_scores)
        ]
        values = {name: getattr(self, name) for name in names}
        return Summary(
            "Shuffle test", [finding], [Section("", [curve])], values, {"refits": refits}
        )

    def _draw(self, ax: Any) -> None:
        order = np.argsort(self.shares)
        percents, scores = 100 * self.shares[order], self.shuffled_scores[order]
        (line,) = ax.plot([0, *percents], [self.score, *scores.mean(axis=1)], marker="o")
        dots = np.repeat(percents, scores.shape[1]), scores.ravel()
        ax.scatter(*dots, s=12, alpha=0.4, linewidths=0, color=line.get_color())
        ax.set(xlabel="Annotations shuffled (%)", ylabel=self.statistic.capitalize())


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
    estimator : UV-DRO or ShiftRobust estimator, or a pipeline that ends in one
        It is cloned, and need not be fitted. A ShiftRobust one needs test data.
    X, y, annotations
        As for `fit`. Rows without an annotation keep their place.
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
        raise InputError(f"shares must lie from 0 to 1, with one above 0; got {shares!r}.")
    if (X_test is None) != (y_test is None):
        raise InputError("Pass both X_test and y_test, or neither to compare robust objectives.")
    if X_test is None and scoring is not None:
        raise InputError("scoring needs rows to score. Pass X_test and y_test, or leave it out.")

    estimator = clone(estimator)
    rows = read_rows(
        X, y, annotations=annotations, sample_weight=sample_weight, estimator=estimator
    )
    encoded = _encode_once(estimator, rows, X_test is not None)
    annotated = np.flatnonzero(~unannotated(encoded.variables, len(rows)) & (rows.weights > 0))
    if len(annotated) < 2:
        raise InputError("annotations is missing in every row, or all but one: nothing to shuffle.")
    rng, classes = make_rng(random_state), rows.y * (rows.classes is not None)
    orders = [
        _partly_shuffled(classes, annotated, share, rng)
        for share in share_list[share_list > 0]
        for _ in range(n_repeats)
    ]
    y_test = align(y_test, "y_test", first_index(X_test))
    test = None if X_test is None else (check_scoring(estimator, scoring), X_test, y_test)
    given = {} if sample_weight is None else {"sample_weight": rows.weights}
    refit = partial(_refit, estimator, X, rows.outcomes, encoded, given, test)
    scores = [refit(rows.positions)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RobustnessWarning)  # shuffled notes are meant to be poor
        scores += run_jobs([partial(refit, order) for order in orders], n_jobs=n_jobs)
    if not np.isfinite(scores).all():
        raise InputError("scoring gave NaN or an infinite value, so the fits cannot be ranked.")
    shuffled = np.full((len(share_list), n_repeats), scores[0])
    shuffled[share_list > 0] = np.reshape(scores[1:], (-1, n_repeats))
    return ShuffleTest(
        statistic="robust objective" if test is None else "test score",
        score=scores[0],
        shares=share_list,
        shuffled_scores=shuffled,
    )


def _encode_once(estimator: Any, rows: Rows, has_test: bool) -> EncodedAnnotations:
    """Read the annotations as the estimator would, and set it to take them as they then are."""
    _, model = last_step(estimator)
    parameters = model.get_params(deep=False)
    takes_distances = parameters.keys() >= ENCODING_DEFAULTS.keys()
    if rows.annotations is None or not (takes_distances or (has_test and "shift" in parameters)):
        raise InputError(
            f"estimator is a {type(model).__name__}, and takes no annotations, or was given none. "
            "Pass them with a UV-DRO estimator, or with a ShiftRobust one and X_test and y_test."
        )
    names = ENCODING_DEFAULTS if takes_distances else ["annotation_metric"]
    options = {name.removeprefix("annotation_"): parameters[name] for name in names}
    model.set_params(**{name: ENCODING_DEFAULTS[name] for name in names})
    if takes_distances:
        options["lack_order"] = partial(losses_lack_order, rows)
    else:
        options |= {"infer_labels": True, "embed_notes": False}
    return EncodedAnnotations._from_variables(
        encode_annotations(rows.annotations, n_rows=len(rows), weights=rows.weights, **options)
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
    estimator: Any, X: Any, y: Any, annotations: Any, given: Any, test: Any, order: IndexArray
) -> float:
    given = given | {"annotations": annotations[order]}
    prefix = "" if get_config()["enable_metadata_routing"] else last_step(estimator)[0]
    fitted = clone(estimator).fit(take_rows(X), y, **{prefix + k: v for k, v in given.items()})
    return float(last_step(fitted)[1].objective_ if test is None else test[0](fitted, *test[1:]))
