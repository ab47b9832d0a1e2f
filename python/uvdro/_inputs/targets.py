"""Reading y: whether it holds classes or a quantity, and which."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from uvdro._inputs.features import check_magnitude
from uvdro._inputs.frames import is_categorical, keep_nulls
from uvdro._utils.labels import is_null, positions
from uvdro._utils.messages import InputError, arg, listing
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro._utils.validation import as_finite, check_choice, check_number, check_sample_weight

MAX_INTEGER_CLASSES = 10


def is_estimator(value: Any) -> bool:
    return hasattr(value, "__sklearn_tags__") and not isinstance(value, type)


def holds_classes(y: Any, task: str = "auto", estimator: Any = None) -> bool:
    """Go by `task`, or else by the estimator, or else by the values.

    Words, booleans, categories, any two values and a few distinct integers are classes.
    """
    check_choice(task, "task", ["auto", "classification", "regression"])
    if task != "auto":
        return task == "classification"
    if is_estimator(estimator) and (is_classifier(estimator) or is_regressor(estimator)):
        return bool(is_classifier(estimator))
    if is_categorical(y):
        return True
    values, is_known = known_outcomes(y)
    if values.dtype.kind not in "iuf":
        return True
    # One NaN turns a column of integers into floats.
    is_whole = values.dtype.kind != "f" or not (is_known.all() or (values != values.round()).any())
    return len(np.unique(values)) <= (MAX_INTEGER_CLASSES if is_whole else 2)


def known_outcomes(y: Any) -> tuple[NDArray[Any], BoolArray]:
    """The outcomes that are not None or NaN, in their own type, and the rows that have one."""
    is_plain = isinstance(getattr(y, "dtype", None), np.dtype)
    values = np.ravel(y if is_plain else np.asarray(keep_nulls(y), dtype=object))
    if values.dtype != object:
        return values[values == values], values == values
    is_known = np.array([not is_null(value) for value in values], dtype=bool)
    values = values[is_known]
    has_words = any(isinstance(value, str) for value in values)
    return values if has_words else np.array(values.tolist()), is_known


def read_targets(
    y: Any,
    sample_weight: Any,
    n_rows: int,
    *,
    classifies: bool,
    classes: NDArray[Any] | None = None,
    class_weight: Any = None,
) -> tuple[NDArray[Any], FloatArray, NDArray[Any] | None]:
    """Numbers or places among the classes, weights of any scale, and the classes that have weight.

    Labels are encoded against `classes` if given, and `class_weight` joins the weights.
    """
    try:
        if y is None:  # in the words that scikit-learn's checks look for
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        if len(y) != n_rows:
            raise ValueError(f"Found inconsistent numbers of samples: {n_rows} and {len(y)}.")
    except ValueError as error:
        raise InputError(f"{error}\n{arg.y} must have one value for each row of {arg.X}.") from None
    weights = check_sample_weight(sample_weight, n_rows)
    if not classifies:
        return _as_numbers(y), weights, None
    labels = _as_labels(y)
    if classes is not None:
        return _places(labels, classes), weights, classes
    classes, codes = _encode_classes(labels, weights)
    if class_weight is not None:
        weights = weights * _class_weights(class_weight, labels, weights)
        classes, codes = _encode_classes(labels, weights)
    return codes, weights, classes


def _places(labels: NDArray[Any], classes: NDArray[Any]) -> IndexArray:
    if unseen := set(labels.tolist()) - set(classes.tolist()):
        fix = "Leave those rows out, or fit again with them."
        if set(map(str, unseen)) <= set(map(str, classes)):
            fix = "One side has them as text, and the other does not: convert them."
        raise InputError(
            f"{arg.y} has classes that no training row had: {listing(sorted(unseen, key=str))}. "
            f"The classes are {listing(classes)}. {fix}"
        )
    return positions(labels.tolist(), classes.tolist())


def _as_numbers(y: NDArray[Any]) -> FloatArray:
    check_magnitude(targets := as_finite(y, "y"), "y")
    return targets


def _as_labels(y: NDArray[Any]) -> NDArray[Any]:
    if y.dtype == object and not all(isinstance(label, str) for label in y):
        for row, label in enumerate(y):
            if not isinstance(label, str | Real | np.bool_):
                raise InputError(
                    f"{arg.y} has {label!r} in row {row}. Label every row, or leave it out."
                )
        if any(isinstance(label, str) for label in y):
            raise InputError(
                f"{arg.y} mixes strings and numbers. Convert all its labels to one or the other."
            )
        y = np.array(y.tolist())  # scikit-learn refuses numbers in an array of objects
    try:
        check_classification_targets(y)
    except ValueError as error:
        raise InputError(f"{arg.y} does not hold classes. {error}") from None
    return y


def _class_weights(class_weight: Any, labels: NDArray[Any], weights: FloatArray) -> FloatArray:
    """A factor for each row, of arbitrary scale."""
    classes, codes = np.unique(labels, return_inverse=True)
    totals = np.bincount(codes, weights)
    if isinstance(class_weight, str) and class_weight == "balanced":
        return np.asarray(1 / np.where(totals > 0, totals, 1)[codes])
    if not isinstance(class_weight, Mapping):
        raise InputError(
            f"{arg.class_weight} must be None, 'balanced' or a dict from class to weight; got "
            f"{class_weight!r}."
        )
    known = classes.tolist()
    unknown = [label for label in class_weight if label not in known]
    if unknown and any(label not in class_weight for label in known):  # else a fold lacks a class
        raise InputError(
            f"{arg.class_weight} names {unknown}, but the classes are {known}. Correct its keys."
        )
    factors = np.array([check_number(class_weight.get(c, 1), "class_weight") for c in known])
    if np.count_nonzero(factors * totals) < 2:
        raise InputError(f"{arg.class_weight} must leave two classes with a positive weight.")
    return np.asarray(factors[codes] / factors.max())


def _encode_classes(labels: NDArray[Any], weights: FloatArray) -> tuple[NDArray[Any], IndexArray]:
    classes = np.unique(labels[weights > 0])
    if len(classes) < 2:
        where = "" if weights.all() else f" among the rows with positive {arg.sample_weight}"
        raise InputError(
            f"{arg.y} has only one class{where}: {classes.tolist()[0]!r}. Give rows of at least "
            "two classes."
        )
    return classes, np.minimum(np.searchsorted(classes, labels), len(classes) - 1)


def frozen_classes(estimator: Any) -> NDArray[Any] | None:
    """A trained classifier may know classes that the rows at hand lack."""
    if not isinstance(estimator, FrozenEstimator) or not hasattr(estimator, "classes_"):
        return None
    return np.sort(estimator.classes_)
