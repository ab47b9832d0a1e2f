"""An estimator together with the encoding of its columns."""

import os
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from uvdro._inputs.frames import is_pandas
from uvdro._io.tables import read_table, table_from_frame
from uvdro._io.tables.features import Feature, encode_features
from uvdro._io.tables.read import as_pandas
from uvdro._utils.messages import warn
from uvdro._utils.typing import FloatArray


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class TableModel:
    """A model made by ``uvdro fit``, as `load` returns it. It predicts from raw columns.

    Attributes
    ----------
    estimator : fitted UV-DRO estimator
        Its coefficients are in the order of `input_names`.
    target : str
        The column that it predicts.
    id_columns : list of str
        Columns that ``uvdro predict`` copies to its output if they are there.
    """

    estimator: Any
    target: str
    id_columns: list[str] = field(repr=False)
    _features: list[Feature] = field(repr=False)

    @property
    def input_names(self) -> list[str]:
        """The estimator's inputs: a column's name, or ``column=category``."""
        return [name for feature in self._features for name in feature.inputs]

    def transform(self, data: Any) -> FloatArray:
        """Encode a DataFrame, or the file at a path, with columns matched by name.

        Warns
        -----
        UserWarning
            If rows of a file are skipped, values are filled in, categories are new, or numbers are
            written otherwise than in training.
        """
        data = as_pandas(data)
        if isinstance(data, str | os.PathLike):
            table = read_table(data, expect=[feature.column for feature in self._features])
        elif is_pandas(data) and data.ndim == 2:
            table = table_from_frame(data)
        else:
            raise ValueError(
                f"data is a {type(data).__name__}, but this model finds its columns by name. "
                "Pass a pandas DataFrame or the path of a file."
            )
        design = encode_features(self._features, table)
        for remark in table.remarks + design.remarks:
            warn(remark, UserWarning)
        return design.X

    def predict(self, data: Any) -> NDArray[Any]:
        """Predict the target for each row of `data`, which is as for `transform`."""
        predictions: NDArray[Any] = self.estimator.predict(self.transform(data))
        return predictions

    def predict_proba(self, data: Any) -> FloatArray:
        """Return each row's probabilities, in the order of ``estimator.classes_``."""
        probabilities: FloatArray = self.estimator.predict_proba(self.transform(data))
        return probabilities


def with_features(
    estimator: Any, features: list[Feature], target: str, id_columns: list[str]
) -> TableModel:
    """Join an estimator to the features from which its inputs were encoded."""
    return TableModel(estimator=estimator, target=target, id_columns=id_columns, _features=features)


def features_of(model: TableModel) -> list[Feature]:
    return model._features
