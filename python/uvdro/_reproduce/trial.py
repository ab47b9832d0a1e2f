"""One fit on one draw of a shifted data set, scored on validation and test rows."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from uvdro._estimators import UVDROClassifier, UVDRORegressor
from uvdro._held_out import Predictions
from uvdro._inputs import Groups
from uvdro._reproduce.run import Record
from uvdro._utils.messages import CollapseWarning, RobustnessWarning
from uvdro._utils.typing import BoolArray, FloatArray

_ROWS_A_HELD_OUT_ROW = 5


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Draw:
    """Rows in random order. The annotations include "oracle", the true unmeasured variable."""

    X: FloatArray
    y: NDArray[Any]
    annotations: Mapping[str, NDArray[Any]]
    X_test: FloatArray
    y_test: NDArray[Any]


class DrawSource(Protocol):
    """A dataclass that draws training rows with a given share of the test population."""

    def draw(self, share: float, seed: int) -> Draw: ...


def fit_and_score(
    shift: DrawSource,
    *,
    share: float,
    seed: int,
    annotation: str | None,
    shuffled: float,
    parameters: Mapping[str, Any],
) -> Record:
    """Fit on four fifths of a draw, with a share of their annotations shuffled."""
    draw = shift.draw(share, seed)
    groups = draw.annotations["oracle"]
    held_out = held_out_rows(groups)
    annotations = None
    if annotation is not None:
        annotations = partly_shuffled(draw.annotations[annotation][~held_out], shuffled, seed)

    estimator = UVDRORegressor if draw.y.dtype.kind == "f" else UVDROClassifier
    metric = "categorical" if annotation == "oracle" and groups.dtype.kind == "U" else "auto"
    model = estimator(**parameters, annotation_metric=metric, n_threads=1)
    with warnings.catch_warnings(record=True) as caught:  # the report counts these instead
        warnings.simplefilter("always", RobustnessWarning)
        warnings.simplefilter("always", ConvergenceWarning)
        # float32 halves the time and memory of AdaGrad's dense arrays.
        model.fit(draw.X[~held_out].astype(np.float32), draw.y[~held_out], annotations=annotations)

    validation = Predictions.of(model, draw.X[held_out], draw.y[held_out])
    return {
        "validation_loss": validation.worst_group_loss(Groups.read(groups[held_out])),
        **_test_scores(model, draw),
        "duality_gap": float(model.duality_gap_),
        "converged": bool(model.converged_),
        "collapsed": any(warning.category is CollapseWarning for warning in caught),
    }


def held_out_rows(groups: NDArray[Any]) -> BoolArray:
    """Mark every fifth row of each group."""
    held_out = np.zeros(len(groups), dtype=bool)
    held_out[np.argsort(groups, kind="stable")[::_ROWS_A_HELD_OUT_ROW]] = True
    return held_out


def partly_shuffled(annotations: NDArray[Any], share: float, seed: int) -> NDArray[Any]:
    """Permute the annotations of a random share of the rows among those rows."""
    rng = np.random.default_rng([seed, 1])  # a stream apart from the draw's
    chosen = rng.permutation(len(annotations))[: round(share * len(annotations))]
    result = annotations.copy()
    result[np.sort(chosen)] = annotations[chosen]
    return result


def _test_scores(model: Any, draw: Draw) -> Record:
    test = Predictions.of(model, draw.X_test, draw.y_test)
    if isinstance(model, UVDRORegressor):
        x2_weight = abs(model.coef_[1]) / np.abs(model.coef_).sum()
        return {"mse": test.average_loss, "x2_weight": x2_weight}
    return {"log_loss": test.average_loss, "accuracy": test.metric("accuracy")}
