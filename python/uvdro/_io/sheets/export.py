"""The sheet that annotators fill in."""

import os
from collections.abc import Hashable, Iterable, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import numpy as np

from uvdro._io.sheets.ids import DISPLAY_PREFIX, ID_COLUMN, ids_as_column, unique_ids
from uvdro._io.tables import Column, Table, table_from_frame, write_csv
from uvdro._io.tables.limits import check_shape
from uvdro._utils.messages import Message
from uvdro._utils.pandas import is_pandas

DEFAULT_QUESTION = "Why do you think this row has this label?"


class SheetExistsError(Message, FileExistsError):
    """A sheet would be replaced, and with it perhaps hours of answers."""


def export_sheet(
    data: Any,
    path: str | os.PathLike[str],
    *,
    label: Hashable,
    id_column: Hashable | None = None,
    features: Sequence[Hashable] | None = None,
    display: Sequence[Hashable] = (),
    image: Hashable | None = None,
    question: str = DEFAULT_QUESTION,
    replicates: int = 2,
    layout: Literal["wide", "long"] = "wide",
    overwrite: bool = False,
) -> None:
    """Write a CSV on which people explain each row's label in their own words.

    Its columns are ``id``, ``features``, one ``display_NAME`` for each of `display`, ``image``
    if there is one, ``label``, ``question``, and the empty ones for the notes. Text that a
    spreadsheet would run as a formula gets a leading apostrophe.

    Parameters
    ----------
    data : DataFrame
        The rows to annotate.
    path : str or path-like
        The file to write.
    label : column name
        The label that annotators are asked to explain.
    id_column : column name, optional
        Unique row ids. The default is the index of `data`.
    features : list of column names, optional
        Shown together in one cell, as ``age: 31; smoker: no``. The default is every column with
        no other role.
    display : list of column names, optional
        Context for the annotators that is not a feature.
    image : column name, optional
        The path or URL of each row's image.
    question : str, optional
        What to ask.
    replicates : int, default=2
        Number of notes wanted for each row.
    layout : {"wide", "long"}, default="wide"
        "wide" has a line for each row, with the columns ``note_1`` to ``note_k``; it is also the
        form for a Mechanical Turk batch. "long" has a line for each note.
    overwrite : bool, default=False
        Replace an existing file, which may hold answers.

    Raises
    ------
    ValueError
        If a column is unknown or has two roles, or an id is missing or repeated.
    FileExistsError
        If `path` exists and `overwrite` is false.
    """
    if not is_pandas(data) or data.ndim != 2 or data.empty:
        raise ValueError("data must be a pandas DataFrame with at least one row and one column.")
    table = table_from_frame(data, source="data")
    if id_column is None:
        ids = unique_ids(ids_as_column(data.index, source="data's index"))
    else:
        ids = unique_ids(table[str(id_column)])
    write_sheet(
        table,
        ids,
        path,
        label=str(label),
        id_column=None if id_column is None else str(id_column),
        features=None if features is None else _names(features),
        display=_names(display),
        image=None if image is None else str(image),
        question=question,
        replicates=replicates,
        layout=layout,
        overwrite=overwrite,
    )


def _names(columns: Iterable[Hashable]) -> list[str]:
    return [columns] if isinstance(columns, str) else [str(name) for name in columns]


def write_sheet(
    table: Table,
    ids: Sequence[str],
    path: str | os.PathLike[str],
    *,
    label: str,
    id_column: str | None,
    features: Sequence[str] | None,
    display: Sequence[str],
    image: str | None,
    question: str,
    replicates: int,
    layout: str,
    overwrite: bool,
) -> None:
    """`export_sheet` for a table that has been read already."""
    if not isinstance(replicates, Integral) or replicates < 1:
        raise ValueError(f"replicates is {replicates!r}. Ask for at least 1 note a row.")
    if layout not in ("wide", "long"):
        raise ValueError(f"layout must be 'wide' or 'long'; got {layout!r}.")
    if not overwrite and Path(path).exists():
        raise SheetExistsError(
            "{path} exists and may hold answers. Choose another name, or replace it with "
            "{arg.overwrite:True}.",
            path=path,
        )
    check_shape(f"A sheet with {replicates:,} replicates", len(ids) * replicates, 1)

    others = {table[name].name for name in (label, id_column, image, *display) if name is not None}
    if features is None:
        shown = [column for column in table if column.name not in others]
    else:
        shown = [table[name] for name in features]
    if both := {column.name for column in shown} & {table[name].name for name in display}:
        raise ValueError(f"{both.pop()!r} is both a feature and display-only. Give it one role.")

    columns: dict[str, Any] = {ID_COLUMN: ids}
    if shown:
        described = [[f"{c.name}: {cell or 'unknown'}" for cell in _readable(c)] for c in shown]
        columns["features"] = ["; ".join(row) for row in zip(*described, strict=True)]
    for column in (table[name] for name in display):
        columns[DISPLAY_PREFIX + "_".join(column.name.split())] = column.text()
    if image is not None:
        columns["image"] = table[image].text()
    columns["label"] = [cell or "" for cell in table[label].labels()]
    columns["question"] = [question] * len(ids)

    if layout == "wide":
        columns |= {f"note_{k + 1}": [""] * len(ids) for k in range(replicates)}
    else:  # a whole pass for each replicate, so that nobody copies the note above
        columns = {name: list(cells) * replicates for name, cells in columns.items()}
        columns["replicate"] = np.repeat(np.arange(replicates) + 1, len(ids))
        columns["note"] = [""] * (len(ids) * replicates)
    write_csv(path, columns, for_excel=True)


def _readable(column: Column) -> Iterable[str]:
    if not (column.is_flag and (column.has_flag_words or column.has_ticks)):
        return column.text()
    words = {1.0: "yes", 0.0: "no"}
    return [words.get(value, "") for value in column.flags(blank_is_no=column.has_ticks)]
