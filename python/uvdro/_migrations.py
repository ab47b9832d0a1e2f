"""All that it takes to open what earlier releases saved."""

import sys
from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from hashlib import blake2b
from importlib.machinery import ModuleSpec
from math import nan
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, TypeAlias

State: TypeAlias = dict[str, Any]

# From a module or a class, as a release pickled it, to where it is now.
MOVED = {
    "uvdro._annotations.encoded": "uvdro._annotations.encode",
    "uvdro._backend.structures": "uvdro._solver.backend.structures",
    "uvdro._compare.intervals.Interval": "uvdro._results.intervals:Estimate",
    "uvdro._compare.verdict.Mix": "uvdro._compare.scores:AlongMix",
    "uvdro._distances.rows": "uvdro._solver.distances.rows",
    "uvdro._io.tables.features": "uvdro._io.features.kinds",
    "uvdro._risk.objective": "uvdro._solver.risk.objective",
    "uvdro._risk.solver": "uvdro._solver.risk.solver",
    "uvdro._table_model": "uvdro._io.table_model",
    "uvdro._tables": "uvdro._io.tables",
    "uvdro._tables._features": "uvdro._io.features.kinds",
    "uvdro.noise._audit_result": "uvdro.noise._audit.result",
    "uvdro.noise._audit_rows": "uvdro.noise._audit.rows",
    "uvdro.noise._bootstrap": "uvdro._results",
    "uvdro.noise._empirical": "uvdro.noise._estimation.empirical",
    "uvdro.noise._estimation.decisions": "uvdro.noise._gaps.decisions",
    "uvdro.noise._estimation.group_gaps": "uvdro.noise._gaps.losses",
    "uvdro.noise._experiment_result": "uvdro.noise._experiments.result",
    "uvdro.noise._group_gaps": "uvdro.noise._gaps.losses",
    "uvdro.noise._least_squares": "uvdro.noise._theory.least_squares",
    "uvdro.noise._least_squares.Moments": "uvdro.noise._theory.least_squares:JointMoments",
    "uvdro.noise._population": "uvdro.noise._theory.population",
    "uvdro.noise._shift": "uvdro.noise._theory.shift",
    "uvdro.noise._theory_results": "uvdro.noise._theory.results",
    "uvdro.sheets._answers": "uvdro._io.sheets.answers",
}


def _added(**defaults: Any) -> Callable[[State], State]:
    return lambda state: defaults | state


def _row_finder(state: State) -> State:
    """A key was a digest for each of X, y and the index, against which an id could be tried."""
    if "_positions" in state:
        digests = state.pop("_positions").items()
        state["_rows"] = {blake2b(key, digest_size=16).digest(): row for key, row in digests}
    return state


def _risk_scorer(state: State) -> State:
    if (stored := state["_stored"]) is not None:  # it held the notes, though it never read them
        variables = (replace(variable, values=None) for variable in stored.variables)
        state["_stored"] = stored._from_variables(variables, stored._weights)
    return state


def _streaming_loss(state: State) -> State:
    """Its tensors were buffers, which DistributedDataParallel overwrites."""
    if buffers := dict(state["_buffers"]):
        rates, _ = buffers.pop("_draw_rates"), buffers.pop("_draw_weights")
        state |= {"_of_rows": buffers.pop("_cells"), "_buffers": {}, "_recent": [], **buffers}
        state["_draws"] = resolve_name("uvdro.torch._draws:Draws")()
        state["_untallied"] = [(i, losses, 1 / rates[i], i) for i, losses in state["_untallied"]]
    return state


def _one_weighted_fit(state: State) -> State:
    """Up to format 2, a model was one estimator that had been refitted under weights."""
    return state | {"_sole_estimator": state["estimator_"]} if "estimator_" in state else state


def _group_gaps(state: State) -> State:
    """The releases kept no interval for a group's own mean."""
    estimate = resolve_name("uvdro._results:Estimate")
    by_group = {group: estimate(mean, nan, nan) for group, mean in state["means"].items()}
    return {"by_group": by_group, "by_column": {}} | state


def _number_feature(feature: State) -> State:
    """A feature of formats 1 and 2, from a model file or a pickle, as format 3 has it."""
    if "style" in feature:
        return feature
    feature = feature | {"style": "linear"}
    # A column that was constant but for rounding had been scaled by that rounding.
    if "scale" in feature and 0 < feature["scale"] < 1e-14 * abs(feature["center"]):
        feature["scale"] = 1.0
    return feature


def upgrade_feature(feature: State) -> State:
    """The same for a model file, in which no class supplies the defaults."""
    unknown: State = {"decimal": None, "unit": None, "na_values": [], "day_first": None}
    convention = unknown | feature.get("convention", {})
    return {"codes": [], "bounds": None} | _number_feature(feature) | {"convention": convention}


# From a class's name to a function that brings any release's pickled attributes up to date.
UPGRADES: dict[str, Callable[[State], State]] = {
    "BaseShiftRobust": _one_weighted_fit,
    "DecisionGaps": _added(base_rates={}, counts={}, by_column={}),
    "EncodedAnnotations": _added(_weights=None),
    "GroupGaps": _group_gaps,
    "NumberFeature": _number_feature,
    "RobustRiskScorer": _risk_scorer,
    "RowFinder": _row_finder,
    "StreamingUVDROLoss": _streaming_loss,
    "UVDROClassifier": _added(class_weight=None),
    "UVDRORegressor": _added(loss="squared_error"),
    "WorstGroupScorer": _added(metric=None),
}


class Upgraded:
    """A base for a class whose attributes have changed since a release pickled them."""

    def __setstate__(self, state: list[Any] | State) -> None:
        if isinstance(state, list):  # a dataclass with slots, to whose end fields may be added
            names = (field.name for field in fields(self))  # type: ignore[arg-type]
            state = dict(zip(names, state, strict=False))
        for kind in type(self).__mro__:
            state = UPGRADES.get(kind.__name__, dict)(state)
        getattr(super(), "__setstate__", vars(self).update)(state)


class _OldModules:
    """Stands in for the modules that are gone, when pickle asks for one."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        is_old = any(f"{old}.".startswith(f"{name}.") for old in MOVED)
        return ModuleSpec(name, self, is_package=True) if is_old else None  # type: ignore[arg-type]

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_find, module.__name__)


def _find(module: str, name: str) -> Any:
    if f"{module}.{name}" in MOVED:
        return resolve_name(MOVED[f"{module}.{name}"])
    if module in MOVED and not name.startswith("__"):
        return resolve_name(f"{MOVED[module]}:{name}")
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def keep_old_pickles_loading() -> None:
    sys.meta_path.append(_OldModules())
