"""A table's features side by side, as a model's inputs."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from uvdro._io.features.kinds import CategoryFeature, Feature
from uvdro._io.tables.column import ALL, Column, Selection
from uvdro._io.tables.dates import read_dates
from uvdro._io.tables.limits import check_shape
from uvdro._io.tables.table import Table
from uvdro._utils.messages import InputError, count, listing
from uvdro._utils.optional import require
from uvdro._utils.typing import FloatArray


class InputMatrix(NamedTuple):
    """A model's inputs, and how many cells of each column were made up for them."""

    X: Any  # an array or, for trees, a DataFrame under names that LightGBM takes
    names: list[str]
    filled: dict[str, int]
    unseen: dict[str, dict[str, int]]
    outside: dict[str, Any]  # a share of rows, and the range of training

    def describe(self, *, quoting: bool = False) -> list[str]:
        """A rare value may be private, so it is not quoted where a report will repeat it."""
        remarks = [
            f"{name!r} has values too rare or not seen in training in "
            f"{count(sum(values.values()), 'row')}{f' ({listing(values)})' * quoting}, which count "
            "as missing."
            for name, values in self.unseen.items()
        ]
        blanks = f"Filled {count(sum(self.filled.values()), 'blank')} in {listing(self.filled)}."
        return remarks + [blanks] * bool(self.filled)


def encode_features(
    features: Sequence[Feature], table: Table, rows: Selection = ALL
) -> InputMatrix:
    """Find each feature's column by name, and encode the given rows."""
    columns = [table[feature.column].under(feature.convention) for feature in features]
    names = [name for feature in features for name in feature.inputs]
    check_shape(f"{table.source}, with a column for each category,", len(table), len(names))
    blocks, filled, unseen, outside = [], {}, {}, {}
    for feature, column in zip(features, columns, strict=True):
        encoded = feature.encode(column)
        blocks.append(encoded.values[rows])
        if encoded.filled is not None and encoded.filled[rows].any():
            filled[feature.column] = int(encoded.filled[rows].sum())
        if encoded.outside is not None and (bounds := getattr(feature, "bounds", None)):
            outside[feature.column] = (float(encoded.outside[rows].mean()), *bounds)
        if encoded.unseen is not None and encoded.unseen[rows].any():
            unseen[feature.column] = dict(Counter(column.text()[rows][encoded.unseen[rows]]))
            _refuse_if_garbled(feature, column, unseen[feature.column])
    X = _for_trees(features, blocks) if features[0].style == "trees" else np.hstack(blocks)
    return InputMatrix(X, names, filled, unseen, outside)


def as_frame(data: Any) -> Any:
    return require("pandas", extra="cli", purpose="This command").DataFrame(data)


def _for_trees(features: Sequence[Feature], blocks: list[FloatArray]) -> Any:
    pandas = require("pandas", extra="cli", purpose="A model of trees")
    inputs = []
    for feature, block in zip(features, blocks, strict=True):
        if isinstance(feature, CategoryFeature):
            codes = np.nan_to_num(block[:, 0], nan=-1).astype(int)
            inputs.append(pandas.Categorical.from_codes(codes, range(len(feature.categories))))
        else:
            inputs += list(block.T)
    return pandas.DataFrame({f"x{j}": values for j, values in enumerate(inputs)})


def _refuse_if_garbled(feature: Feature, column: Column, unseen: Iterable[str]) -> None:
    """Beside the model's own accents or script, unknown ones point to the wrong encoding."""
    odd = r"[^\0-\x7f]" if column.origin.is_encoding_guessed else r"\ufffd|\\x[89a-f]"
    garbled = [text for text in unseen if re.search(odd, text)]
    if garbled and not "".join(getattr(feature, "categories", ())).isascii():
        raise InputError(
            f"{column} has {listing(garbled, 3)}, which the model does not know, and the text is "
            "not UTF-8. Save it as UTF-8, or name its encoding with --encoding."
        )


def named_frame(kinds: Mapping[Column, type[Feature]], rows: Selection) -> Any:
    """The features as people know them: by name, in the file's units and spelling, with blanks."""
    pandas, inputs = require("pandas", extra="cli", purpose="This command"), {}
    for column, kind in kinds.items():
        if kind.kind == "date":
            inputs[column.name] = read_dates(column)[rows]
        elif kind.kind in ("category", "flag"):
            inputs[column.name] = pandas.Categorical(column.labels()[rows])
        else:
            feature = kind.learn(column, rows, "trees")
            inputs |= zip(feature.inputs, feature.encode(column).values[rows].T, strict=True)
    return pandas.DataFrame(inputs)
