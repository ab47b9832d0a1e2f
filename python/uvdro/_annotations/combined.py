"""From features, annotations and weights to the distances that the risk is taken over."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uvdro._annotations.variable import Variable
from uvdro._solver.backend import Backend, resolve_backend
from uvdro._solver.distances.rows import (
    RowDistances,
    mean_distance,
    tabulate_costly,
    zero_distances,
)
from uvdro._utils.typing import FloatArray, Matrix

# One row alone in its category makes the mean about 2/n; dividing by that would cut the row loose.
_MIN_CATEGORICAL_SCALE = 0.1


class ScaledDistances(NamedTuple):
    """A sum of distances, and the divisors that went into it."""

    total: RowDistances
    feature_scale: float
    annotation_scales: FloatArray


def training_distances(
    variables: Sequence[Variable],
    shares: FloatArray,
    *,
    X: Matrix | None = None,
    feature_weight: float = 0.0,
    normalize: bool = True,
    backend: Backend | None = None,
) -> ScaledDistances:
    """Add the variables' distances to `feature_weight` times those between the rows of X.

    Normalising first divides each by its mean under the rows' `shares`, unless that is 0.
    """
    execution = backend or resolve_backend("auto", None)

    def scale(distances: RowDistances, least: float = 0.0) -> float:
        mean = mean_distance(distances, shares, execution) if normalize else 0.0
        return max(mean, least) if mean > 0 else 1.0

    scales = [
        scale(v.distances, _MIN_CATEGORICAL_SCALE * (v.kind == "categorical")) for v in variables
    ]
    # Annotations come first: they rule out most pairs before the features are looked at.
    terms = [v.distances / divisor for v, divisor in zip(variables, scales, strict=True)]
    feature_scale = 1.0
    if feature_weight > 0:
        features = tabulate_costly(RowDistances(X), execution)
        feature_scale = scale(features)
        terms.append(features * (feature_weight / feature_scale))
    return ScaledDistances(sum(terms, zero_distances(len(shares))), feature_scale, np.array(scales))
