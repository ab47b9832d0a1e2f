"""Statistical and counterfactual loss discrepancy of any fitted predictor."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from uvdro._inputs import Groups, is_pandas
from uvdro._inputs.features import as_features, as_table, column_names
from uvdro._losses import RowLoss, check_loss, predict, residuals, resolve_loss, row_losses
from uvdro._migrations import Upgraded
from uvdro._results import Result, Summary, format_number
from uvdro._results.pairs import Pair, check_resampling
from uvdro._utils.labels import is_null
from uvdro._utils.messages import InputError
from uvdro._utils.typing import FloatArray, Seed
from uvdro._utils.validation import as_vector, check_count, make_rng
from uvdro.noise._arguments import find_feature
from uvdro.noise._estimation.sample_moments import sample_moments, varying_columns
from uvdro.noise._estimation.stated_noise import as_tables, read_noise_covariance
from uvdro.noise._gaps.losses import GroupGaps, compare_losses
from uvdro.noise._people import People
from uvdro.noise._theory import least_squares as ls

_CELL_ROWS = 200  # smaller cells would let sampling error lift the lower bound
_MAX_CELLS = 10
_LINEAR_TOLERANCE = 1e-6  # of the predictions' size; models may compute in float32
_EXPLANATIONS = {
    "blind": "as the model is not given the group, if all groups have the same noise",
    "additive": "as the group adds a constant to every prediction, given equal noise",
    "gaussian": "for a linear model with this noise, if its residuals are Gaussian within groups",
    "simulated": "by drawing noise around the true features",
    "bounded": "if all groups have the same noise. Noisy features alone do not identify it",
}


@dataclass(frozen=True, kw_only=True, repr=False)
class CounterfactualDiscrepancy(Upgraded, Result):
    """The mean size of the change in a person's expected loss when their group is switched.

    Attributes
    ----------
    value : float or None
        None when the data only bound it.
    bounds : tuple of two float
        Estimates of a lower and an upper bound. They are not a confidence interval.
    method : {"blind", "additive", "gaussian", "simulated", "bounded"}
        How it was found. Printing the result gives the assumption.
    pair : tuple of two labels
        The groups switched between.
    """

    value: float | None
    bounds: tuple[float, float]
    method: str
    pair: Pair

    def _summarize(self) -> Summary:
        (low, high), (first, second) = self.bounds, self.pair
        bounds = f"between {format_number(low)} and {format_number(high)}"
        finding = f"only bounded: {bounds}"
        if self.value is not None:
            finding = format_number(self.value) + (f" ({bounds})" if low < high else "")
        finding = f"CLD of {first} and {second} is {finding}, {_EXPLANATIONS[self.method]}."
        return Summary(
            "Counterfactual loss discrepancy", [finding], [], vars(self), {"table": [vars(self)]}
        )


def empirical_sld(
    model: Any,
    X: Any,
    y: Any,
    groups: Any,
    *,
    loss: RowLoss = "auto",
    sample_weight: Any = None,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    random_state: Seed = None,
) -> GroupGaps:
    """Measure a fitted model's statistical loss discrepancy: its gaps in mean loss.

    Parameters
    ----------
    model : estimator or callable
        Anything with ``predict(X)``, or a function of X.
    X : array-like or DataFrame of shape (n_samples, n_features)
        Held-out rows, as the model takes them.
    y, groups : array-like of shape (n_samples,)
        Outcomes and group labels.
    loss : str or callable, default="auto"
        "squared_error", "absolute_error", "log_loss", "zero_one", the signed "residual", or a
        function of ``(model, X, y)`` that gives a value for each row. "auto" is the log loss for
        a classifier and the squared error otherwise.
    sample_weight, n_resamples, confidence_level, random_state
        As in `group_gaps`.

    Returns
    -------
    GroupGaps
        Its `largest_gap` is the SLD.
    """
    check_resampling(n_resamples, confidence_level)
    people = People.read(X, y, groups, sample_weight)
    losses = _signed_losses(model, people.rows.X, people.rows.match(y, "y"), loss)
    return compare_losses(losses, people, confidence_level, (n_resamples, make_rng(random_state)))


def empirical_cld(
    model: Any,
    X: Any,
    y: Any,
    groups: Any,
    *,
    group_columns: Any,
    loss: RowLoss = "auto",
    pair: Pair | None = None,
    add_noise: Callable[[Any, Hashable, np.random.Generator], Any] | None = None,
    noise_covariance: Any = None,
    repeats: Any = None,
    n_draws: int = 200,
    sample_weight: Any = None,
    random_state: Seed = None,
) -> CounterfactualDiscrepancy:
    """Measure or bound a fitted model's counterfactual loss discrepancy.

    CLD averages a person's change in loss over the noise before taking its size. One noisy
    measurement cannot do that, so flipping the group label gives only an upper bound, except
    in the cases that the result's `method` names.

    Parameters
    ----------
    model, X, y, groups, loss, sample_weight
        As in `empirical_sld`.
    group_columns : column name or position, list of them, or None
        Where X holds the group, in any encoding. None says that the model is not given it.
    pair : tuple of two labels, optional
        The groups to switch between; needed if there are more than two.
    add_noise : callable, optional
        Says that X holds true features. ``add_noise(X, label, rng)`` returns a noisy copy of X as
        it would be measured in that group, drawing only from `rng`.
    noise_covariance : float, array-like, DataFrame or dict, optional
        The noise in X, as in `audit`. It identifies the CLD of a linear model in squared loss.
    repeats : list of tables like X, or array of shape (n_samples, n_repeats, n_features), optional
        Further measurements of every row, which tighten the upper bound.
    n_draws : int, default=200
        Draws from `add_noise`. Too few bias the value upwards, which the bounds then show.
    random_state : int, Generator or RandomState, optional
        Seeds `add_noise`.

    Returns
    -------
    CounterfactualDiscrepancy
    """
    people = People.read(X, y, groups, sample_weight, pair)
    X, y, weights = as_table(people.rows.X), people.rows.match(y, "y"), people.weights
    if sum(source is not None for source in (add_noise, noise_covariance, repeats)) > 1:
        raise InputError("Pass at most one of add_noise, noise_covariance and repeats.")
    loss, places = resolve_loss(loss, model), people.places()
    labels = people.groups.labels[places[0]], people.groups.labels[places[1]]
    switch = _GroupSwitch(X, group_columns, people.groups)

    def change(*tables: Any) -> FloatArray:
        first, second = map(switch.apply, tables, places)
        return _signed_losses(model, second, y, loss) - _signed_losses(model, first, y, loss)

    def result(method: str, value: Any, low: Any, high: Any) -> CounterfactualDiscrepancy:
        value, bounds = value if value is None else float(value), (float(low), float(high))
        return CounterfactualDiscrepancy(value=value, bounds=bounds, method=method, pair=labels)

    if add_noise is not None:
        check_count(n_draws, "n_draws", minimum=2)
        halves = np.zeros((2, len(X)))
        for draw, seed in enumerate(make_rng(random_state).integers(2**63, size=n_draws)):
            # One seed for both labels, so that shared noise cancels in the difference.
            noisy = [add_noise(X.copy(), label, np.random.default_rng(seed)) for label in labels]
            halves[draw % 2] += change(*noisy) / n_draws
        value = np.average(np.abs(halves.sum(axis=0)), weights=weights)
        # Taking each half's sign from the other half turns the upward bias into a downward one.
        crossed = np.average((halves * np.sign(halves[::-1])).sum(axis=0), weights=weights)
        return result("simulated", value, max(crossed, 0), value)

    changes = change(X, X)
    if noise_covariance is not None:
        losses = _linear_losses(model, X, y, loss, people, switch, noise_covariance)
        if loss == "squared_error":  # a linear model's mean residual does not feel the noise
            values = ls.squared_cld(losses, people.groups.shares(weights), np.array([places]))
            return result("gaussian", *(value[0] for value in values))
    if not switch.columns:
        return result("blind", 0, 0, 0)
    if loss == "residual" and np.ptp(changes) <= _LINEAR_TOLERANCE * np.abs(changes).max():
        return result("additive", *[abs(changes.mean())] * 3)
    if repeats is not None:
        tables = as_tables(repeats, people)
        changes = np.mean([changes, *(change(table, table) for table in tables)], axis=0)
    changes = changes * weights
    return result("bounded", None, _cell_bound(changes, y, people.groups), np.abs(changes).mean())


def _signed_losses(model: Any, X: Any, y: Any, loss: RowLoss) -> FloatArray:
    """One value a row. Unlike a scorer's, this loss may be signed, as "residual" is."""
    if callable(loss := resolve_loss(check_loss(loss, "residual"), model)):
        if len(losses := as_vector(loss(model, X, y), "The result of loss")) != len(y):
            raise InputError(f"loss gave {len(losses)} values for {len(y)} rows, not one a row.")
        return losses
    if loss == "residual":
        return as_vector(residuals(model, X, as_vector(y, "y")), "The model's loss")
    known = np.asarray(getattr(model, "classes_", [])).tolist()
    for label in set(np.ravel(y).tolist()):
        if is_null(label) or (known and label not in known):
            raise InputError(f"y holds {label!r}, which is missing or not a class of the model.")
    return row_losses(loss, model, X, y)


class _GroupSwitch:
    """The columns of X through which a model sees the group."""

    def __init__(self, X: Any, group_columns: Any, groups: Groups) -> None:
        keys = [] if group_columns is None else np.ravel(group_columns).tolist()
        names = column_names(X)
        self.columns = [j for key in keys for j in find_feature(key, names, "group_columns")]
        self._X, self._examples = X, np.unique(groups.codes, return_index=True)[1]
        for j in self.columns:
            values = X.iloc[:, j].to_numpy() if is_pandas(X) else X[:, j]
            if (values != values[self._examples[groups.codes]]).any():
                raise InputError(
                    f"group_columns names {names[j]!r}, which varies within a group. It must list "
                    "only the columns that encode the group."
                )

    def apply(self, table: Any, group: int) -> Any:
        """Return a copy of `table`, which is laid out like X, with everybody put in `group`."""
        if np.shape(table) != self._X.shape:
            raise InputError(
                f"Repeated or noisy measurements have shape {np.shape(table)}, but they must be "
                f"laid out like X, whose shape is {self._X.shape}."
            )
        if not is_pandas(self._X):
            switched = np.array(table, dtype=np.result_type(np.asarray(table), self._X))
            switched[:, self.columns] = self._X[self._examples[group], self.columns]
            return switched
        frame = type(self._X)(table, columns=self._X.columns, copy=True)
        rows = np.full(len(table), self._examples[group])
        for j in self.columns:
            frame.isetitem(j, self._X.iloc[rows, j].array)
        return frame


def _cell_bound(changes: FloatArray, y: Any, groups: Groups) -> float:
    """Average within cells of group and outcome, which the noise cannot move a person out of."""
    _, ranks = np.unique(np.ravel(y), return_inverse=True)
    total = 0.0
    for rows in groups.members:
        ordered = rows[np.argsort(ranks[rows], kind="stable")]
        sorted_ranks = ranks[ordered]
        n_cells = int(np.clip(len(rows) // _CELL_ROWS, 1, _MAX_CELLS))
        # Cut only between distinct outcomes, so that the order of the rows plays no part.
        edges = np.unique(sorted_ranks[np.arange(1, n_cells) * len(rows) // n_cells])
        cells = np.split(changes[ordered], np.searchsorted(sorted_ranks, edges))
        total += sum(abs(cell.sum()) for cell in cells)
    return total / len(changes)


def _linear_losses(
    model: Any, X: Any, y: Any, loss: RowLoss, people: People, switch: _GroupSwitch, stated: Any
) -> ls.Losses:
    """Recover a linear model's coefficients from its predictions, and score it on the true z."""
    groups, weights = people.groups, people.weights
    others = np.setdiff1d(np.arange(X.shape[1]), switch.columns)
    numeric = X.copy()
    for j in switch.columns if is_pandas(X) else ():
        numeric.isetitem(j, np.zeros(len(X)))  # the group may be coded as text
    x, names = as_features(numeric)
    noise = read_noise_covariance(stated, names, groups)[:, others[:, None], others]
    x = x[:, others]

    as_each = [predict(model, switch.apply(X, k)) for k in range(len(groups.labels))]
    predictions = np.column_stack([as_vector(p, "The model's prediction") for p in as_each])
    centred = predictions - predictions.mean(axis=0)
    scale = np.where(varying_columns(x), x.std(axis=0), np.inf)
    design = (x - x.mean(axis=0)) / scale
    slopes = np.linalg.lstsq(design, centred[:, 0], rcond=1e-10)[0]
    misfit = np.abs(centred - (design @ slopes)[:, None]).max()
    is_linear = misfit <= _LINEAR_TOLERANCE * np.abs(predictions).max()
    if loss not in ("squared_error", "residual") or not is_linear:
        raise InputError(
            "noise_covariance identifies the CLD only for the squared error or the residual of a "
            "model that is linear in X with an intercept for each group. Leave it out for bounds."
        )
    coef = slopes / scale
    moments = sample_moments(np.column_stack([x, as_vector(y, "y")]), groups, weights)
    intercepts = predictions.mean(axis=0) - x.mean(axis=0) @ coef
    losses = ls.evaluate(moments.deconvolve(noise), coef, intercepts)
    # Under the exact model the clean variance may be near 0, so allow for sampling error.
    slack = 4 * np.sqrt(2 * groups.sums(weights**2)) / groups.sums(weights) * losses.noise_variance
    if (excess := (losses.clean_variance < -slack) & (slack > 0)).any():
        largest = 1 + (losses.clean_variance[excess] / losses.noise_variance[excess]).min()
        raise InputError(
            "noise_covariance is larger than the data allow: it would add more variance to the "
            "predictions than a group's residuals have. The largest admissible scale is "
            f"{largest:.4g}."
        )
    return losses
