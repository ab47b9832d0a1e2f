"""An estimator together with the encoding of its columns."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from uvdro._io.features import Feature, InputMatrix, encode_features
from uvdro._io.features.kinds import CategoryFeature, DateFeature, NumberFeature
from uvdro._io.features.outcomes import read_target_again, read_weights
from uvdro._io.features.shifts import in_file_terms
from uvdro._io.tables import Table, read_table, table_from_frame
from uvdro._io.tables.cells import cell_text, label_key
from uvdro._io.tables.read import is_frame
from uvdro._migrations import Upgraded
from uvdro._utils.messages import InputError, warn
from uvdro._utils.typing import FloatArray

_DRAWS = 64  # of a category, over which trees are averaged where it is unknown


@dataclass(frozen=True, kw_only=True, eq=False)
class TableModel(Upgraded):
    """A model made by a command, as `load` returns it. It predicts from raw columns.

    Attributes
    ----------
    estimator : fitted uvdro estimator
        It takes its inputs in the order of `input_names`.
    target : str
        The column that it predicts.
    id_columns : list of str
        Columns that ``uvdro predict`` copies to its output if they are there.
    roles : dict or None
        What each other column of the training file was, such as "the weight". Old models lack it.
    """

    estimator: Any
    target: str
    id_columns: list[str] = field(repr=False)
    _features: list[Feature] = field(repr=False)
    _target: Feature | None = field(default=None, repr=False)  # how training wrote it
    roles: Mapping[str, str] | None = field(default=None, repr=False)

    @property
    def columns(self) -> list[str]:
        """The columns that a later file needs."""
        return [feature.column for feature in self._features]

    @property
    def input_names(self) -> list[str]:
        """The estimator's inputs: a column's name, ``column=category``, or a part of a date."""
        return [name for feature in self._features for name in feature.inputs]

    @property
    def input_units(self) -> list[tuple[float, float]]:
        """A center and a scale for each input. In the file it is ``center + scale * input``."""
        return [
            (f.center, f.scale)
            if isinstance(f, NumberFeature | DateFeature) and f.style == "linear" and k == 0
            else (0.0, 1.0)
            for f in self._features
            for k in range(len(f.inputs))
        ]

    def transform(self, data: Any) -> Any:
        """Encode a DataFrame, or the file at a path, with columns matched by name.

        Returns
        -------
        ndarray or, for trees, DataFrame
            What `estimator` takes.

        Warns
        -----
        UserWarning
            If rows of a file are skipped, values are filled in, or categories are new.
        """
        return self._read(data).X

    def predict(self, data: Any) -> NDArray[Any]:
        """Predict the target for each row of `data`, which is as for `transform`."""
        return self.answer(self._read(data), "predict")

    def predict_proba(self, data: Any) -> FloatArray:
        """Return each row's probabilities, in the order of ``estimator.classes_``."""
        return self.answer(self._read(data), "predict_proba")

    def for_mix(self, mix: str | Mapping[Any, float]) -> Self:
        """Give a copy that predicts for another mix, as `ShiftRobustRegressor.for_mix` does."""
        return replace(self, estimator=self._adaptable().for_mix(mix))

    def adapt(self, data: Any) -> Self:
        """Give a copy for rows like `data`, as `ShiftRobustRegressor.adapt` does.

        The target and weight columns are used if they are there, and ``estimator.change_`` says
        what was found.
        """
        table = self._read_table(data)
        adapted, remarks = self.adapt_to(table, None, self.weight_in(table))
        for remark in table.remarks + remarks:
            warn(remark)
        return adapted

    def _adaptable(self) -> Any:
        if not hasattr(self.estimator, "adapt"):
            raise InputError(
                f"This model is a {type(self.estimator).__name__}, as uvdro fit saves, which has "
                "one mix and cannot adapt. Refit it with uvdro compare --output."
            )
        return self.estimator

    def _read_table(self, data: Any) -> Table:
        if isinstance(data, str | os.PathLike):
            return read_table(data, expect=self.columns, every_row=True)
        if is_frame(data):
            return table_from_frame(data)
        raise InputError(
            f"data is a {type(data).__name__}, but this model finds its columns by name. "
            "Pass a DataFrame or the path of a file."
        )

    def _read(self, data: Any) -> InputMatrix:
        design = self.encode(table := self._read_table(data))
        for remark in table.remarks + design.describe(quoting=True):
            warn(remark)
        return design

    def encode(self, table: Table) -> InputMatrix:
        """For the commands: the inputs of a table that has been read, and what was made up."""
        design = encode_features(self._features, table)
        if self.target or not hasattr(self.estimator, "feature_names_in_"):
            return design
        import pandas  # it was fitted in Python, on a frame with names and categories of its own

        X = pandas.DataFrame(design.X).set_axis(self.estimator.feature_names_in_, axis=1)
        for name, labels in zip(X.select_dtypes("category"), _labels(self.estimator), strict=True):
            X[name] = X[name].cat.rename_categories(labels)
        return design._replace(X=X)

    def answer(self, design: InputMatrix, method: str) -> NDArray[Any]:
        """For the commands: predict. Trees get the average over any category that is unknown."""
        X, outputs = design.X, np.array(getattr(self.estimator, method)(design.X))
        starts = np.cumsum([0, *(len(feature.inputs) for feature in self._features)])
        shares = {
            X.columns[start]: feature.shares
            for start, feature in zip(starts, self._features, strict=False)
            if isinstance(feature, CategoryFeature) and feature.style == "trees" and feature.shares
        }
        if not shares or not (rows := X[list(shares)].isna().any(axis=1).to_numpy()).any():
            return outputs
        rng, quantiles = np.random.default_rng(0), (np.arange(_DRAWS) + 0.5) / _DRAWS
        draws = [np.searchsorted(np.cumsum(s), rng.permutation(quantiles)) for s in shares.values()]
        classes: Any = getattr(self.estimator, "classes_", None)
        predict = self.estimator.predict if classes is None else self.estimator.predict_proba
        mean = sum(
            predict(X[rows].fillna(dict(zip(shares, codes, strict=True)))) * (times / _DRAWS)
            for codes, times in Counter(zip(*draws, strict=True)).items()
        )
        outputs[rows] = mean if np.ndim(mean) == outputs.ndim else classes[np.argmax(mean, axis=1)]
        return outputs

    def weight_in(self, table: Table) -> str | None:
        """For the commands: training's column of weights, if a later table has it too."""
        roles = (self.roles or {}).items()
        return next((name for name, role in roles if role == "the weight" and name in table), None)

    def adapt_to(
        self, table: Table, target: str | None, weight: str | None
    ) -> tuple[Self, list[str]]:
        """For the commands: adapt, and say what was made up. The target defaults to training's."""
        estimator, design = self._adaptable(), self.encode(table)
        y, weights = None, None if weight is None else read_weights(table[weight])
        if target is None and self.target and self.target in table:
            target = self.target
        if target is not None and not table[target].missing.all():  # where blank can mean "no"
            classes = getattr(estimator, "classes_", None)
            y, is_blank = read_target_again(table[target], self._target, classes)
            y = np.where(is_blank, np.array(None), y)
        estimator = estimator.adapt(design.X, y, sample_weight=weights)
        if self.target:  # or else it was fitted in Python, and knows the names
            change, units = estimator.change_, self.input_units
            shifts = tuple(in_file_terms(shift, self._features, units) for shift in change.features)
            estimator._set_state(replace(estimator._state, change=replace(change, features=shifts)))
        return replace(self, estimator=estimator), design.describe()


def as_table_model(model: Any, path: str | os.PathLike[str]) -> TableModel:
    """Give an estimator that was saved from Python its named columns, taken as they are."""
    if isinstance(model, TableModel):
        return model
    if not hasattr(model, "feature_names_in_"):
        raise InputError(
            f"{path} was fitted on an array, so its columns have no names to match. Fit it on a "
            "DataFrame, or predict in Python with uvdro.load."
        )
    booster = _booster(model)
    places = booster.params.get("categorical_feature", ()) if _labels(model) else ()
    keys = [[label_key(cell_text(label)) for label in labels] for labels in _labels(model)]
    if len(places) != len(keys) or any(len(set(own)) < len(own) for own in keys):
        raise InputError(
            f"{path} was fitted on categories that are ordered, or differ only in case, which a "
            "file cannot show. Predict in Python with uvdro.load."
        )
    style, categories = "trees" if booster else "raw", dict(zip(sorted(places), keys, strict=True))
    bounds = model._state.bounds if getattr(model, "_state", None) else {}
    features: list[Feature] = [
        CategoryFeature(name, categories[j], [], style=style)
        if j in categories
        else NumberFeature(name, None, 0.0, 1.0, style=style, codes=None, bounds=bounds.get(name))
        for j, name in enumerate(model.feature_names_in_)
    ]
    return TableModel(estimator=model, target="", id_columns=[], _features=features)


def _booster(model: Any) -> Any:
    return getattr(getattr(model, "_wrapped", None), "booster_", None)


def _labels(model: Any) -> Sequence[Sequence[Any]]:
    return getattr(_booster(model), "pandas_categorical", None) or ()
