"""The sheet that annotators fill in."""

import itertools
import os
import shutil
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import numpy as np

from uvdro._held_out.choice import choose_rows
from uvdro._inputs.frames import is_pandas
from uvdro._io.features import KINDS, named_frame
from uvdro._io.sheets.answers import notes_in
from uvdro._io.sheets.choices import CHOICES_COLUMN, SEPARATOR, check_choices
from uvdro._io.sheets.ids import (
    ASKED_COLUMN,
    DISPLAY_PREFIX,
    ID_COLUMN,
    KEY_COLUMN,
    KEY_PREFIX,
    ids_as_column,
    unique_ids,
)
from uvdro._io.sheets.label_studio import configuration_path, write_tasks
from uvdro._io.tables import Column, Table, table_from_frame, write_csv
from uvdro._io.tables.limits import check_shape
from uvdro._io.tables.read import is_frame
from uvdro._io.tables.roles import ID_LIKE, decide_role
from uvdro._io.tables.target import as_classes, as_numbers, read_target
from uvdro._utils.messages import InputError, Message
from uvdro._utils.typing import IndexArray, Seed
from uvdro._utils.validation import check_count
from uvdro._utils.wording import listing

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
        Replace an existing file. A sheet with answers is first copied to ``NAME.filled.csv``.

    Raises
    ------
    ValueError
        If a column is unknown or has two roles, or an id is missing or repeated.
    FileExistsError
        If `path` exists and `overwrite` is false.
    """
    if not is_frame(data):
        raise ValueError("data must be a DataFrame with at least one row and one column.")
    table = table_from_frame(data, source="data")
    if id_column is None:
        index = data.index if is_pandas(data) else range(len(table))
        ids = unique_ids(ids_as_column(index, source="data's index"))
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
        choices=choices,
        rows=rows,
        random_state=random_state,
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
    choices: Iterable[object] | None,
    rows: int | None,
    random_state: Seed,
    replicates: int,
    layout: str,
    overwrite: bool,
) -> list[str]:
    """`export_sheet` for a table that has been read already. It returns remarks."""
    if not isinstance(replicates, Integral) or replicates < 1:
        raise ValueError(f"replicates is {replicates!r}. Ask for at least 1 note a row.")
    if layout not in ("wide", "long"):
        raise ValueError(f"layout must be 'wide' or 'long'; got {layout!r}.")
    allowed = check_choices(choices)
    if (suffix := Path(path).suffix.lower()) not in ("", *SUFFIXES):
        raise ValueError(
            f"Cannot write {Path(path).name}: a sheet is CSV, and programs would take it for "
            f"{suffix}. End its name in .csv or .tsv, or in .json for Label Studio."
        )
    configuration = configuration_path(Path(path))
    for output in filter(None, (path, configuration)):
        if not overwrite and Path(output).exists():
            raise SheetExistsError(
                "{path} exists and may hold answers. Choose another name, or replace it with "
                "{arg.overwrite:True}.",
                path=output,
            )
    check_shape(f"A sheet with {replicates:,} replicates", len(ids) * replicates, 1)

    others = {table[name].name for name in (label, id_column, image, *display) if name is not None}
    remarks = []
    if features is None:
        hidden = [c.name for c in table if c.name not in others and _identifies(c)]
        shown = [column for column in table if column.name not in {*others, *hidden}]
        remarks += [f"Did not show {listing(hidden)}, as ids (see --features)."] * bool(hidden)
    else:
        shown = [table[name] for name in features]
    if both := {column.name for column in shown} & {table[name].name for name in display}:
        raise ValueError(f"{both.pop()!r} is both a feature and display-only. Give it one role.")

    columns: dict[str, Any] = {ID_COLUMN: ids, KEY_COLUMN: [KEY_PREFIX + i for i in ids]}
    if shown:
        described = [[f"{c.name}: {cell or 'unknown'}" for cell in _readable(c)] for c in shown]
        columns["features"] = ["; ".join(row) for row in zip(*described, strict=True)]
    for column in (table[name] for name in display):
        columns[DISPLAY_PREFIX + "_".join(column.name.split())] = column.text()
    if image is not None:
        columns["image"] = table[image].text()
    columns["label"] = [cell or "" for cell in table[label].labels()]
    if allowed and question == DEFAULT_QUESTION:
        question = _CLOSED_QUESTION
    columns["question"] = [question] * len(ids)
    if allowed:
        columns[CHOICES_COLUMN] = [SEPARATOR.join(allowed)] * len(ids)
    if rows is not None:
        asked = _worth_asking(shown, table[label], rows, random_state, named=features is not None)
        columns = {name: [cells[i] for i in asked] for name, cells in columns.items()}
        columns[ASKED_COLUMN] = [rows] * rows

    n_lines = len(columns[ID_COLUMN])
    blanks = [f"note_{k + 1}" for k in range(replicates)]
    if layout == "long":  # a whole pass for each replicate, so that nobody copies the note above
        columns = {name: list(cells) * replicates for name, cells in columns.items()}
        columns["replicate"] = np.repeat(np.arange(replicates) + 1, n_lines)
        blanks, n_lines = ["note"], n_lines * replicates
    if kept := _keep_answers(Path(path)):
        remarks.append(f"Copied the answers in the old sheet to {kept}.")
    if configuration:
        write_tasks(Path(path), configuration, columns, allowed)
    else:
        write_csv(path, columns | dict.fromkeys(blanks, ("",) * n_lines), for_excel=True)
    return remarks


def _identifies(column: Column) -> bool:
    with suppress(ValueError):  # people can read a column that a model cannot
        return decide_role(column) == ID_LIKE
    return False


def _keep_answers(path: Path) -> Path | None:
    """Copy a sheet that is about to be replaced, if anyone has written on it."""
    if not path.is_file() or not notes_in(path):
        return None
    names = (f"{path.stem}.filled{k if k > 1 else ''}{path.suffix}" for k in itertools.count(1))
    return shutil.copy(path, next(p for p in map(path.with_name, names) if not p.exists()))


def _worth_asking(
    shown: Sequence[Column], label: Column, n: int, random_state: Seed, *, named: bool
) -> IndexArray:
    """The positions that `choose_rows` gives, in the table's order, which hints at nothing."""
    check_count(n, "rows")
    task, y, lacking = read_target(label, None)
    rows = np.flatnonzero(~lacking)
    if n > len(rows):
        raise InputError(
            "{arg.rows} is {n:,}, but only {available:,} rows have a label. Ask for fewer.",
            n=n,
            available=len(rows),
        )
    kinds = {}
    for column in shown:
        with suppress(ValueError):  # people can read a column that a model cannot
            if kind := KINDS.get(decide_role(column, rows, named=named)):
                kind.learn(column, rows, "trees")
                kinds[column] = kind
    if not kinds:
        raise InputError(
            "{arg.rows} picks the rows that the features predict worst, but none of the features "
            "holds numbers, flags or categories. Name some with {arg.features}."
        )
    y, _ = (as_classes if task == "classification" else as_numbers)(label, y[rows])
    return np.sort(rows[choose_rows(named_frame(kinds, rows), y, n, random_state=random_state)])


def _readable(column: Column) -> Iterable[str]:
    if not (column.is_flag and (column.has_flag_words or column.has_ticks)):
        return column.text()
    words = {1.0: "yes", 0.0: "no"}
    return [words.get(value, "") for value in column.flags(blank_is_no=column.has_ticks)]
