"""Reading everything that a caller says about each row, at once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from uvdro._inputs.features import read_features
from uvdro._inputs.frames import align, count_rows, first_index, take_rows
from uvdro._inputs.groups import Groups, read_labels
from uvdro._inputs.targets import frozen_classes, holds_classes, known_outcomes, read_targets
from uvdro._utils.messages import InputError, arg
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro._utils.validation import check_length, check_sample_weight


@dataclass(frozen=True, kw_only=True, eq=False)
class Rows:
    """Aligned and validated. X may be the caller's own object: fit on `take_rows` of it."""

    X: Any
    y: NDArray[Any]  # numbers, or places in `classes`; 0 without an outcome
    classes: NDArray[Any] | None
    has_outcome: BoolArray
    weights: FloatArray  # on the caller's scale, to which many estimators respond
    groups: Groups | None  # to report on
    clusters: IndexArray | None  # rows with one code belong together, as one patient's visits do
    times: IndexArray | None  # ranks, which may tie
    positions: IndexArray  # in the caller's table, which the rest describe
    n_given: int
    annotations: Any
    fit_params: Mapping[str, Any]
    index: Any  # of pandas, or None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def n_classes(self) -> int:
        """0 for a quantity."""
        return 0 if self.classes is None else len(self.classes)

    @property
    def outcomes(self) -> NDArray[Any]:
        """y as the caller wrote it."""
        return self.y if self.classes is None else self.classes[self.y]

    def take(self, rows: IndexArray) -> Self:
        by_row = ("y", "has_outcome", "weights", "clusters", "times", "positions")
        return replace(
            self,
            X=None if self.X is None else take_rows(self.X, rows),
            groups=self.groups and self.groups.take(rows),
            **{name: part[rows] for name in by_row if (part := getattr(self, name)) is not None},
        )

    def match(self, value: Any, name: str) -> Any:
        """These rows' entries of another argument, which has one for each row that was given."""
        value = align(value, name, self.index, self.n_given)
        is_whole = np.array_equal(self.positions, np.arange(self.n_given))
        return value if is_whole else take_rows(value, self.positions)

    def cut(self, value: Any, name: str = "") -> Any:
        """The same for those of a fit's parameters that have so many, but for a validation set."""
        if isinstance(value, Mapping):
            return {key: self.cut(entry, name or key) for key, entry in value.items()}
        shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
        is_by_row = shape[:1] == (self.n_given,) and not name.endswith("_val")
        return self.match(value, name) if is_by_row else value

    def weighted(self) -> Self:
        """Those whose weight is not zero."""
        return self if self.weights.all() else self.take(np.flatnonzero(self.weights))


def read_rows(
    X: Any,
    y: Any,
    *,
    annotations: Any = None,
    groups: Any = None,
    clusters: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    task: str = "auto",
    estimator: Any = None,
    classes: NDArray[Any] | None = None,
    class_weight: Any = None,
    numeric_for: Any = None,
    allow_missing: bool = False,
    clusters_name: str = "clusters",
) -> Rows:
    """Match the arguments row by row, decide the task, and refuse what cannot be used.

    `task` and `estimator` are for `holds_classes`, and `classes` are those of a fitted model.
    `numeric_for` is an estimator that needs X as finite numbers, and learns its width and names.
    With `allow_missing`, outcomes may be None or NaN, and `y` or X may be None.
    """
    index = first_index(X, y, groups, annotations, clusters, time, sample_weight)
    y, sample_weight = align(y, "y", index), align(sample_weight, "sample_weight", index)
    if numeric_for is not None:
        X = read_features(X, numeric_for)
    if X is None and allow_missing:
        n_rows = count_rows(groups, "groups") if y is None else count_rows(y, "y")
    else:
        n_rows = count_rows(X)
    classes = frozen_classes(estimator) if classes is None else classes
    classifies = classes is not None or holds_classes(y, task, estimator)
    options = {"classifies": classifies, "classes": classes, "class_weight": class_weight}

    has_outcome = np.ones(n_rows, dtype=bool)
    if allow_missing:
        y, has_outcome = (np.empty(0), ~has_outcome) if y is None else known_outcomes(y)
        check_length(len(has_outcome), "y", n_rows, "Use None or NaN where there is no outcome.")
    values = np.zeros(n_rows, dtype=np.int64 if classifies else np.float64)
    if has_outcome.all():
        values, weights, classes = read_targets(y, sample_weight, n_rows, **options)
    else:
        weights = check_sample_weight(sample_weight, n_rows)
        if len(y):
            values[has_outcome], _, classes = read_targets(y, None, len(y), **options)
    given = np.zeros(n_rows) + np.asarray(1.0 if sample_weight is None else sample_weight, float)
    if class_weight is not None:  # it moves weight between the classes, and keeps the total
        given = weights * (np.sum(given / n_rows) / weights.mean())

    return Rows(
        X=X,
        y=values,
        classes=classes,
        has_outcome=has_outcome,
        weights=given,
        groups=None if groups is None else Groups.read(align(groups, "groups", index), n_rows),
        clusters=_read_clusters(align(clusters, clusters_name, index), clusters_name, n_rows),
        times=_read_times(align(time, "time", index), n_rows),
        positions=np.arange(n_rows),
        n_given=n_rows,
        annotations=align(annotations, "annotations", index),
        fit_params=fit_params or {},
        index=index,
    )


def _read_clusters(clusters: Any, name: str, n_rows: int) -> IndexArray | None:
    """A row with no label stands alone."""
    if clusters is None:
        return None
    labels, codes = read_labels(clusters, n_rows, name=name)
    return np.where(codes < 0, len(labels) - 1 + np.cumsum(codes < 0), codes)


def _read_times(time: Any, n_rows: int) -> IndexArray | None:
    if time is None:
        return None
    labels, ranks = read_labels(time, n_rows, name="time")
    if (ranks < 0).any() or any(isinstance(label, str) for label in labels):
        found = f"a blank in row {ranks.argmin()}" if (ranks < 0).any() else "text"
        raise InputError(
            f"{arg.time} must hold a date or a number in every row, but has {found}. Convert it "
            "with pandas.to_datetime, and leave out rows that have none."
        )
    return ranks
