"""The sheet that annotators fill in."""

import os
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np

from uvdro._held_out.selection import choose_rows
from uvdro._inputs.frames import first_index
from uvdro._io.features import KINDS, named_frame
from uvdro._io.features.outcomes import check_target, read_target
from uvdro._io.sheets import ids as keys
from uvdro._io.sheets.choices import CHOICES_COLUMN, SEPARATOR, check_choices
from uvdro._io.sheets.label_studio import configuration_path, write_tasks
from uvdro._io.tables import Column, Table, table_from_frame, write_csv
from uvdro._io.tables.column import Origin
from uvdro._io.tables.limits import check_shape
from uvdro._io.tables.read import is_frame
from uvdro._io.tables.roles import ID_LIKE, decide_role
from uvdro._utils.messages import InputError, Message, arg, listing
from uvdro._utils.typing import IndexArray, Seed
from uvdro._utils.validation import check_choice, check_count

DEFAULT_QUESTION = (
    "What is special about this case or its circumstances that the features do not show? "
    "Do not repeat the label."
)
SUFFIXES = (".csv", ".tsv", ".txt", ".json")
_CLOSED_QUESTION = "Which of the choices describes this case best?"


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
    choices: Iterable[object] | None = None,
    rows: int | None = None,
    random_state: Seed = None,
    replicates: int = 2,
    layout: Literal["wide", "long"] = "wide",
    overwrite: bool = False,
) -> None:
    """Write a sheet on which people describe each row, or the same as Label Studio tasks.

    Its columns are ``id``, ``uvdro_id``, ``features``, one ``display_NAME`` for each of
    `display`, ``image`` if there is one, ``label``, ``question``, and the empty ones for the
    notes. Text that a spreadsheet would run as a formula gets a leading apostrophe.

    Parameters
    ----------
    data : DataFrame
        The rows to annotate.
    path : str or path-like
        The CSV file to write. A name that ends in ``.json`` gives Label Studio tasks instead, and
        their labelling configuration beside them, ending in ``.xml``.
    label : column name
        The label that annotators are asked to explain.
    id_column : column name, optional
        Unique row ids. The default is the index of `data`.
    features : list of column names, optional
        Shown together in one cell, as ``age: 31; smoker: no``. The default is every column with
        no other role, except those that look like ids, such as names and e-mail addresses.
    display : list of column names, optional
        Context for the annotators that is not a feature.
    image : column name, optional
        The path or URL of each row's image. For Label Studio, a path must be below the folder that
        it serves as local files.
    question : str, optional
        What to ask. The default asks what the features leave out, or which choice fits best.
    choices : list, optional
        Fixed answers, which make the question a closed one. They come back as labels.
    rows : int, optional
        Ask about only so many rows, which `choose_rows` picks by the features and the label.
    random_state : int, Generator or RandomState, optional
        For that choice.
    replicates : int, default=2
        Number of notes wanted for each row.
    layout : {"wide", "long"}, default="wide"
        "wide" has a line for each row, with the columns ``note_1`` to ``note_k``. "long"
        has a line for each note. Label Studio gets a task for each line.
    overwrite : bool, default=False
        Replace an existing file, and with it any answers on it.

    Raises
    ------
    ValueError
        If a column is unknown or has two roles, or an id is missing or repeated.
    FileExistsError
        If `path` exists and `overwrite` is false.
    """
    if not (is_frame(data) or isinstance(data, Table)):  # which the command has read
        raise InputError("data must be a DataFrame with at least one row and one column.")
    check_count(replicates, "replicates")
    check_choice(layout, "layout", ["wide", "long"])
    allowed, configuration = check_choices(choices), configuration_path(path := Path(path))
    _check_outputs(path, configuration, overwrite)
    table = data if isinstance(data, Table) else table_from_frame(data, Origin("data"))
    if id_column is not None or table is data:
        ids = keys.row_ids(table, None if id_column is None else str(id_column))
    else:
        index = first_index(data)
        ids = keys.read_ids(range(len(table)) if index is None else index, "data's index")
    check_shape(f"A sheet with {replicates:,} replicates", len(ids) * replicates, 1)

    context, outcome = _columns(table, display), table[str(label)]
    others = {*context, *_columns(table, [n for n in (label, id_column, image) if n is not None])}
    shown = _all_but_ids(table, others, outcome) if features is None else _columns(table, features)
    if both := set(shown) & set(context):
        raise InputError(f"{both.pop()} is both a feature and display-only. Give it one role.")
    columns: dict[str, Any] = {keys.ID_COLUMN: ids}
    columns[keys.KEY_COLUMN] = [keys.KEY_PREFIX + i for i in ids]
    if shown:
        described = [[f"{c.name}: {cell or 'unknown'}" for cell in _readable(c)] for c in shown]
        columns["features"] = ["; ".join(row) for row in zip(*described, strict=True)]
    columns |= {keys.DISPLAY_PREFIX + "_".join(c.name.split()): c.text() for c in context}
    if image is not None:
        columns["image"] = table[str(image)].text()
    columns["label"] = [cell or "" for cell in outcome.labels()]
    is_closed = allowed and question == DEFAULT_QUESTION
    columns["question"] = [_CLOSED_QUESTION if is_closed else question] * len(ids)
    if allowed:
        columns[CHOICES_COLUMN] = [SEPARATOR.join(allowed)] * len(ids)
    if rows is not None:
        asked = _worth_asking(shown, outcome, rows, random_state, named=features is not None)
        columns = {name: [cells[i] for i in asked] for name, cells in columns.items()}
        columns[keys.ASKED_COLUMN] = [rows] * rows

    blanks = [f"note_{k + 1}" for k in range(replicates)]
    if layout == "long":  # a whole pass for each replicate, so that nobody copies the note above
        columns = {name: list(cells) * replicates for name, cells in columns.items()}
        columns["replicate"] = np.repeat(np.arange(replicates) + 1, rows or len(ids))
        blanks = ["note"]
    if configuration:
        write_tasks(path, configuration, columns, allowed)
    else:
        empty = [""] * len(columns["label"])
        write_csv(path, columns | dict.fromkeys(blanks, empty), for_excel=True)


def _check_outputs(path: Path, configuration: Path | None, overwrite: bool) -> None:
    if path.suffix.lower() not in ("", *SUFFIXES):
        raise InputError(
            f"Cannot write {path.name}: a sheet is CSV, and programs would take it for "
            f"{path.suffix}. End its name in .csv or .tsv, or in .json for Label Studio."
        )
    for output in (path, configuration):
        if output and output.exists() and not overwrite:
            raise SheetExistsError(
                f"{output} exists and may hold answers. Choose another name, or replace it with "
                f"{arg.overwrite:True}."
            )


def _columns(table: Table, names: Iterable[Hashable]) -> list[Column]:
    return table.select([names] if isinstance(names, str) else map(str, names))


def _all_but_ids(table: Table, others: set[Column], label: Column) -> list[Column]:
    hidden = []
    for column in (column for column in table if column not in others):
        with suppress(ValueError):  # people can read a column that a model cannot
            hidden += [column.name] * (decide_role(column, target=label) == ID_LIKE)
    table.remarks += [f"Did not show {listing(hidden)}, as ids (see --features)."] * bool(hidden)
    return [column for column in table if column not in others and column.name not in hidden]


def _worth_asking(
    shown: Sequence[Column], label: Column, n: int, random_state: Seed, *, named: bool
) -> IndexArray:
    """The positions that `choose_rows` gives, in the table's order, which hints at nothing."""
    check_count(n, "rows")
    task, y, lacking = read_target(label, None)
    if n > len(rows := np.flatnonzero(~lacking)):
        raise InputError(
            f"{arg.rows} is {n:,}, but only {len(rows):,} rows have a label. Ask for fewer."
        )
    kinds = {}
    for column in shown:
        with suppress(ValueError):
            if kind := KINDS.get(decide_role(column, rows, named=named)):
                kind.learn(column, rows, "trees")
                kinds[column] = kind
    if not kinds:
        raise InputError(
            f"{arg.rows} picks the rows that the features predict worst, but none of the features "
            f"holds numbers, flags or categories. Name some with {arg.features}."
        )
    X, y = named_frame(kinds, rows), check_target(label, task, y[rows])
    return np.sort(rows[choose_rows(X, y, n, random_state=random_state)])


def _readable(column: Column) -> Iterable[str]:
    if not (column.is_flag and (column.has_flag_words or column.has_ticks)):
        return column.text()
    words = {1.0: "yes", 0.0: "no"}
    return [words.get(value, "") for value in column.flags(blank_is_no=column.has_ticks)]
