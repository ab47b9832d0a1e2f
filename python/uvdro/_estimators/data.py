"""Reading the arguments of `fit`, for any family of estimators."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from uvdro._annotations import Variable, encode_annotations
from uvdro._utils.messages import Argument, InputError
from uvdro._utils.pandas import first_index, warn_if_reordered
from uvdro._utils.typing import FloatArray, IndexArray, Matrix
from uvdro._utils.validation import (
    as_canonical_csr,
    as_floats,
    check_entries,
    check_number,
    check_sample_weight,
)

_MAX_MAGNITUDE = 1e60


class Targets(NamedTuple):
    values: NDArray[Any]  # numbers, or places in `classes`, which mean nothing where weightless
    weights: FloatArray  # of arbitrary scale
    classes: NDArray[Any] | None  # the labels that have any weight


class TrainingData(NamedTuple):
    """The arguments of `fit`, validated and encoded, with an entry for each of the user's rows."""

    X: Matrix
    targets: NDArray[Any]
    weights: FloatArray
    classes: NDArray[Any] | None
    variables: list[Variable]


@contextmanager
def unchanged_on_failure(estimator: Any) -> Iterator[dict[str, Any]]:
    """Give the estimator's attributes as they are now, and put them back on any exception."""
    before = estimator.__dict__.copy()
    try:
        yield before
    except BaseException:
        estimator.__dict__.clear()
        estimator.__dict__.update(before)
        raise


def read_data(estimator: Any, X: Any, y: Any, annotations: Any, sample_weight: Any) -> TrainingData:
    """Read everything, for an estimator that needs numeric features."""
    warn_if_reordered(annotations, "annotations", first_index(X, y))
    X = read_features(estimator, X)
    targets = read_targets(estimator, y, sample_weight, n_rows=X.shape[0])
    return TrainingData(X, *targets, read_annotations(estimator, annotations, targets.weights))


def read_features(estimator: Any, X: Any) -> Matrix:
    """Give a finite dense or CSR matrix, and note its width and names on the estimator."""
    try:
        X = validate_data(
            estimator, X, y="no_validation", accept_sparse="csr", dtype=[np.float64, np.float32]
        )
    except ValueError as error:  # several of scikit-learn's messages name no argument
        raise InputError(
            "{cause}\n{arg.X} must be a table of finite numbers with at least one row.",
            cause=str(error),
        ) from None
    X = as_canonical_csr(X, "X") if sparse.issparse(X) else X
    _check_magnitude(X.data if sparse.issparse(X) else X, "X")
    return X


def read_targets(estimator: Any, y: Any, sample_weight: Any, *, n_rows: int) -> Targets:
    """Validate `y` and the weights. X plays no part.

    A classifier's labels are encoded, and its `class_weight` is multiplied into the weights.
    """
    try:
        if y is None:  # in the words that scikit-learn's checks look for
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        if len(y) != n_rows:
            raise ValueError(f"Found inconsistent numbers of samples: {n_rows} and {len(y)}.")
    except ValueError as error:
        raise InputError(
            "{cause}\n{arg.y} must have one value for each row of {arg.X}.", cause=str(error)
        ) from None
    weights = check_sample_weight(sample_weight, n_rows)
    if not is_classifier(estimator):
        return Targets(_as_numbers(y), weights, None)
    labels = _as_labels(y)
    classes, codes = _encode_classes(labels, weights)
    if (class_weight := getattr(estimator, "class_weight", None)) is not None:
        weights = weights * _class_weights(class_weight, labels, weights)
        classes, codes = _encode_classes(labels, weights)
    return Targets(codes, weights, classes)


def read_annotations(estimator: Any, annotations: Any, weights: FloatArray) -> list[Variable]:
    """Encode the annotations as the estimator's parameters say, under validated weights."""
    return encode_annotations(
        annotations,
        n_rows=len(weights),
        metric=estimator.annotation_metric,
        embedder=estimator.embedder,
        text_columns=estimator.text_columns,
        replicate_distance=estimator.replicate_distance,
        weights=weights,
    )


def _check_magnitude(values: NDArray[Any], name: str) -> None:
    largest = float(max(values.max(initial=0), -values.min(initial=0)))
    if largest and not 1 / _MAX_MAGNITUDE <= largest <= _MAX_MAGNITUDE:
        raise InputError(
            "The largest value in {name} has size {largest:.1e}, at which the solver's squares "
            "overflow or vanish. Rescale {name}.",
            name=Argument(name),
            largest=largest,
        )


def _as_numbers(y: NDArray[Any]) -> FloatArray:
    targets = as_floats(y, "y")
    check_entries(targets, "y")
    _check_magnitude(targets, "y")
    return targets


def _as_labels(y: NDArray[Any]) -> NDArray[Any]:
    if y.dtype == object and not all(isinstance(label, str) for label in y):
        for row, label in enumerate(y):
            if not isinstance(label, str | Real | np.bool_):
                raise InputError(
                    "{arg.y} has {label!r} in row {row}. Label every row, or leave it out.",
                    label=label,
                    row=row,
                )
        if any(isinstance(label, str) for label in y):
            raise InputError(
                "{arg.y} mixes strings and numbers. Convert all its labels to one or the other."
            )
        y = np.array(y.tolist())  # scikit-learn refuses numbers in an array of objects
    check_classification_targets(y)
    return y


def _class_weights(class_weight: Any, labels: NDArray[Any], weights: FloatArray) -> FloatArray:
    """A factor for each row, of arbitrary scale."""
    classes, codes = np.unique(labels, return_inverse=True)
    totals = np.bincount(codes, weights)
    if isinstance(class_weight, str) and class_weight == "balanced":
        return np.asarray(1 / np.where(totals > 0, totals, 1)[codes])
    if not isinstance(class_weight, Mapping):
        raise InputError(
            "{arg.class_weight} must be None, 'balanced' or a dict from class to weight; got "
            "{value!r}.",
            value=class_weight,
        )
    known = classes.tolist()
    unknown = [label for label in class_weight if label not in known]
    if unknown and any(label not in class_weight for label in known):  # else a fold lacks a class
        raise InputError(
            "{arg.class_weight} names {unknown}, but the classes are {known}. Correct its keys.",
            unknown=unknown,
            known=known,
        )
    factors = np.array([check_number(class_weight.get(c, 1), "class_weight") for c in known])
    if np.count_nonzero(factors * totals) < 2:
        raise InputError("{arg.class_weight} must leave two classes with a positive weight.")
    return np.asarray(factors[codes] / factors.max())


def _encode_classes(labels: NDArray[Any], weights: FloatArray) -> tuple[NDArray[Any], IndexArray]:
    classes = np.unique(labels[weights > 0])
    if len(classes) < 2:
        where = "" if weights.all() else " among the rows with positive {arg.sample_weight}"
        raise InputError(
            "{arg.y} has only one class" + where + ": {label!r}. Give rows of at least two "
            "classes.",
            label=classes.tolist()[0],
        )
    return classes, np.minimum(np.searchsorted(classes, labels), len(classes) - 1)
