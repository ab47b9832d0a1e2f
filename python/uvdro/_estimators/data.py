"""Reading the arguments of `fit`, for any family of estimators."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from numpy.typing import NDArray

from uvdro._annotations import Variable, encode_annotations
from uvdro._inputs import read_rows
from uvdro._utils.typing import FloatArray, Matrix
from uvdro._utils.validation import (
    check_sample_weight,
)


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
    class_weight = getattr(estimator, "class_weight", None)
    rows = read_rows(
        X,
        y,
        annotations=annotations,
        sample_weight=sample_weight,
        estimator=estimator,
        class_weight=class_weight,
        numeric_for=estimator,
    )
    weights = check_sample_weight(rows.weights, len(rows))  # on a scale that cannot overflow
    variables = read_annotations(estimator, rows.annotations, weights)
    return TrainingData(rows.X, rows.y, weights, rows.classes, variables)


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
