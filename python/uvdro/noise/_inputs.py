"""Checks on what callers pass in. pandas objects are recognised without importing pandas."""

import difflib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, indexable  # public, in spite of its name

from uvdro._inputs.frames import is_pandas
from uvdro._utils.labels import is_null, read_groups
from uvdro._utils.messages import Argument, InputError
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro._utils.validation import check_count, check_sample_weight, check_share

Pair: TypeAlias = tuple[Hashable, Hashable]


@dataclass(frozen=True, slots=True, eq=False)
class Groups:
    """Group labels in sorted order, each row's position among them, and the rows of each."""

    labels: tuple[Hashable, ...]
    codes: IndexArray
    rows: list[IndexArray]
    weights: FloatArray  # of the rows; all 1 unless the caller gave some

    @property
    def sizes(self) -> IndexArray:
        return np.array([len(rows) for rows in self.rows])

    @property
    def totals(self) -> FloatArray:
        return self.sums(np.ones(1))

    @property
    def shares(self) -> FloatArray:
        return self.totals / float(self.totals.sum())

    @property
    def effective_sizes(self) -> FloatArray:
        """The number of equally weighted rows that would give each mean the same precision."""
        return self.totals**2 / np.maximum(self.sums(self.weights), np.finfo(np.float64).tiny)

    def sums(self, values: FloatArray) -> FloatArray:
        return np.bincount(self.codes, self.weights * values).astype(np.float64)

    def means(self, values: FloatArray) -> FloatArray:
        return self.sums(values) / self.totals

    def variances(self, row_variances: FloatArray) -> FloatArray:
        """Return the variances of `means`, from those of the rows."""
        return self.sums(self.weights * row_variances) / self.totals**2

    def among(self, kept: BoolArray) -> "Groups":
        """Return the same groups, with no weight on the rows that are not `kept`."""
        return replace(self, weights=self.weights * kept)

    def named(self, flagged: BoolArray) -> tuple[Hashable, ...]:
        return tuple(self.labels[k] for k in np.flatnonzero(flagged))

    def locate(self, pair: Pair | None) -> tuple[int, int]:
        """Return the positions of two labels; None stands for the only two there are."""
        if pair is None:
            if len(self.labels) > 2:
                raise ValueError(
                    f"groups has {len(self.labels)} labels, so say which two to compare, "
                    f"as in pair={self.labels[:2]}."
                )
            return 0, 1
        return locate_pair(pair, self.labels, name="pair")


def locate_pair(pair: Any, labels: Sequence[Hashable], *, name: str) -> tuple[int, int]:
    chosen = list(pair) if np.iterable(pair) and not isinstance(pair, str) else []
    if len(chosen) != 2 or chosen[0] == chosen[1] or any(label not in labels for label in chosen):
        raise InputError(
            "{name} must be two different groups of {labels}, got {pair!r}.",
            name=Argument(name),
            labels=listed(labels),
            pair=pair,
        )
    return labels.index(chosen[0]), labels.index(chosen[1])


def listed(items: Sequence[Any], limit: int = 8) -> str:
    rest = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(map(repr, items[:limit])) + rest


def check_resampling(n_resamples: int, confidence_level: float) -> None:
    check_share(confidence_level, "confidence_level", strict=True)
    check_count(n_resamples, "n_resamples", minimum=round(2 / (1 - confidence_level)))


def check_aligned(**arguments: Any) -> None:
    """Require equally many rows in every argument, and one index among the pandas ones."""
    lengths = {}
    for name, value in arguments.items():
        shape = getattr(value, "shape", None)
        if shape == () or isinstance(value, str) or not hasattr(value, "__len__"):
            raise ValueError(f"{name} must hold one entry for each row, got {value!r}.")
        lengths[name] = len(value) if shape is None else shape[0]
    first, *others = arguments
    for name in others:
        if lengths[name] != lengths[first]:
            raise ValueError(
                f"{name} has {lengths[name]} rows, but {first} has {lengths[first]}. "
                "Pass one entry for each row."
            )
    indexes = [(name, value.index) for name, value in arguments.items() if is_pandas(value)]
    for name, index in indexes[1:]:
        reference, expected = indexes[0]
        if not index.equals(expected):
            raise ValueError(
                f"The index of {name} differs from the index of {reference}, so their rows may not "
                f"be the same people. Align them with .reindex({reference}.index), or pass "
                ".to_numpy() to match rows by position."
            )


def take(table: Any, rows: IndexArray) -> Any:
    """Return some rows of an array, a list or a frame, in the same type."""
    return _safe_indexing(*indexable(table), rows)


def weighted_rows(sample_weight: Any, **tables: Any) -> tuple[Any, ...]:
    """Return weights of mean 1 and then the aligned `tables`, all without the rows of weight 0."""
    check_aligned(**tables, **({"sample_weight": sample_weight} if np.ndim(sample_weight) else {}))
    first = next(iter(tables.values()))
    weights = check_sample_weight(
        sample_weight, first.shape[0] if hasattr(first, "shape") else len(first)
    )
    rows = np.flatnonzero(weights)
    kept = (table if weights.all() else take(table, rows) for table in tables.values())
    return weights[rows] / weights[rows].mean(), *kept


def read_outcomes(y: Any, pos_label: Hashable | None) -> tuple[FloatArray, Hashable, list[Any]]:
    """Return 1 for a yes and 0 for any other outcome, the label of yes, and all the labels."""
    column = np.asarray(y, dtype=object)
    if column.size != len(column):
        raise ValueError(f"y must hold one outcome a row, but has shape {column.shape}.")
    if missing := [row for row, label in enumerate(column.ravel()) if is_missing(label)]:
        raise ValueError(f"y is missing at position {missing[0]}. Drop the rows with no outcome.")
    found, codes = read_groups(column.ravel())
    labels = [label.item() if isinstance(label, np.generic) else label for label in found]
    if len(labels) < 2 or (len(labels) > 2 and pos_label is None):
        raise InputError(
            "{arg.y} holds {labels}, but a yes/no outcome needs two labels, or more with "
            "{arg.pos_label} to say which is yes.",
            labels=listed(labels),
        )
    if pos_label is not None and pos_label not in labels:
        raise InputError(
            "{arg.pos_label} is {label!r}, but the outcomes are {labels}.",
            label=pos_label,
            labels=listed(labels),
        )
    yes = 1 if pos_label is None else labels.index(pos_label)
    return (codes == yes).astype(np.float64), labels[yes], labels


def as_floats(value: Any, name: str, *, allow_nan: bool = False) -> FloatArray:
    """Convert to a float64 array, which may share memory with `value`."""
    try:
        if np.iscomplexobj(value):
            raise TypeError("it is complex")
        if np.ma.isMaskedArray(value):
            value = np.ma.filled(value.astype(np.float64), np.nan)
        if is_pandas(value):
            value = value.to_numpy(dtype=np.float64, na_value=np.nan)
        array = np.asarray(value.toarray() if sparse.issparse(value) else value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be a regular array of real numbers ({error}). Encode any categories as "
            "numbers first, for example with pandas.get_dummies."
        ) from error
    bad = np.isinf(array) if allow_nan else ~np.isfinite(array)
    if bad.any():
        where = f", first at position {np.argwhere(bad)[0].tolist()}" if array.ndim else ""
        raise ValueError(
            f"{name} has {bad.sum()} missing (NaN) or infinite values{where}. Fill or remove them."
        )
    return array


def as_vector(value: Any, name: str) -> FloatArray:
    array = as_floats(value, name)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must hold one number a row, but has shape {array.shape}.")
    return array


def as_features(X: Any) -> tuple[FloatArray, tuple[str, ...]]:
    """Return the feature matrix and a name for each column."""
    if is_pandas(X) and X.ndim == 2 and X.shape[1]:
        names = column_names(X)
        columns = [as_floats(X.iloc[:, j], f"Column {name!r} of X") for j, name in enumerate(names)]
        return np.column_stack(columns), names
    array = as_floats(X, "X")
    if array.ndim != 2 or array.shape[1] == 0:
        raise ValueError(
            f"X must have shape (n_samples, n_features), got {array.shape}. "
            "For a single feature, pass it as one column."
        )
    return array, column_names(X if hasattr(X, "columns") else array)


def column_names(X: Any) -> tuple[str, ...]:
    return tuple(map(str, getattr(X, "columns", [f"x{j}" for j in range(X.shape[1])])))


def find_feature(key: Any, names: Sequence[str], argument: str) -> list[int]:
    """Return the columns that a name, or failing that a position, refers to."""
    matches = [j for j, name in enumerate(names) if name == str(key)]
    if matches:
        return matches
    if isinstance(key, Integral) and -len(names) <= int(key) < len(names):
        return [int(key) % len(names)]
    close = difflib.get_close_matches(str(key), names, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {listed(names)}."
    raise ValueError(f"{argument} names {key!r}, which is not a column of X. {hint}")


def as_groups(groups: Any, weights: FloatArray | None = None) -> Groups:
    """Encode labels of any hashable type; several columns give their intersections."""
    if is_pandas(groups):
        groups = groups.to_numpy(dtype=object)
    found, codes = read_groups(groups)
    labels = [label.item() if isinstance(label, np.generic) else label for label in found]
    if (missing := (codes < 0) | np.array(list(map(is_missing, labels)))[codes]).any():
        raise ValueError(
            f"groups has a missing label in {missing.sum()} of its rows, first at position "
            f"{missing.argmax()}. Drop those rows, or give them a label of their own, such as "
            '"unknown".'
        )
    if len(labels) < 2:
        raise InputError(
            "{arg.groups} has a single group, {label!r}, but a gap needs at least two groups.",
            label=labels[0],
        )
    if len({isinstance(label, str) for label in labels}) > 1:  # the order sets each gap's sign
        order = np.argsort(list(map(str, labels)), kind="stable")
        labels, codes = [labels[k] for k in order], np.argsort(order)[codes]
    sizes = np.bincount(codes)
    if sizes.min() < 2:
        raise InputError(
            "{arg.groups} has only one row of {lone}, and a group's variance needs at least two. "
            "Merge such groups or drop their rows; if the labels are measurements, bin them.",
            lone=listed([labels[code] for code in np.flatnonzero(sizes < 2)]),
        )
    rows = np.split(np.argsort(codes, kind="stable"), sizes.cumsum()[:-1])
    return Groups(tuple(labels), codes, rows, np.ones(len(codes)) if weights is None else weights)


def is_missing(label: Any) -> bool:
    if isinstance(label, tuple):
        return any(map(is_missing, label))
    return not label.strip() if isinstance(label, str) else is_null(label)


def as_covariances(value: Any, name: str, *, n_groups: int, n_features: int) -> FloatArray:
    """Return one positive semi-definite matrix a group, from one each or one for all."""
    array = as_floats(value, name)
    shape = (n_groups, n_features, n_features)
    if array.shape not in (shape, shape[1:]):
        raise ValueError(
            f"{name} has shape {array.shape}, but there are {n_features} features and {n_groups} "
            f"groups, so it must be {shape[1:]}, or {shape} for one matrix a group."
        )
    for group, matrix in enumerate(array.reshape(-1, n_features, n_features)):
        which = f"[{group}]" if array.ndim == 3 else ""
        deviations = np.sqrt(np.abs(np.diagonal(matrix)))
        deviations[deviations == 0] = deviations.max() or 1.0
        correlation = matrix / np.outer(deviations, deviations)
        if not np.allclose(correlation, correlation.T, rtol=0, atol=1e-6):
            raise ValueError(f"{name}{which} is not symmetric, so it is not a covariance matrix.")
        if np.linalg.eigvalsh(correlation)[0] < -1e-8:
            raise InputError(
                "{name}{which} is not positive semi-definite: its smallest eigenvalue is "
                "{least:.3g}. Look for a negative variance, or covariances too large for theirs.",
                name=Argument(name),
                which=which,
                least=np.linalg.eigvalsh(matrix)[0],
            )
    return np.broadcast_to((array + array.mT) / 2, shape)
