"""Answers read back from sheets and from Mechanical Turk, joined to rows by id."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from uvdro._annotations.embedders import check_embedder, embed
from uvdro._io.sheets.ids import DISPLAY_PREFIX, ID_COLUMN, id_positions, ids_as_column, unique_ids
from uvdro._io.tables import Column, Table, read_table, table_from_frame, unescape_formula
from uvdro._io.tables.cells import fold, name_key
from uvdro._utils.messages import InputError
from uvdro._utils.optional import require
from uvdro._utils.wording import count, listing

_NOTE_NAME = re.compile(r"(answer\.)?(note|answer|response|explanation)s?\d*")
_TURK_BLANK = "{}"  # what Mechanical Turk writes for a field left empty


@dataclass(frozen=True, slots=True, kw_only=True)
class Agreement:
    """How much more alike two notes are when they describe the same row.

    Attributes
    ----------
    replicates : float
        Mean cosine similarity over all pairs of notes on one row. NaN if there are none.
    random_pairs : float
        The same over all pairs of notes on different rows. NaN if there are none.
    n_pairs : int
        Number of pairs of replicates.
    """

    replicates: float
    random_pairs: float
    n_pairs: int

    def __str__(self) -> str:
        if self.n_pairs == 0:
            return "No row has two notes, so agreement cannot be measured."
        return (
            f"Notes on the same row have a similarity of {self.replicates:.2f} "
            f"({count(self.n_pairs, 'pair')}), against {self.random_pairs:.2f} for random pairs."
        )


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Answers:
    """Notes joined to their rows. Printing it gives a summary.

    Attributes
    ----------
    notes : pandas.Series
        A list of notes for each id asked for, in that order; pass it as ``annotations=``.
    missing_ids : list of str
        Ids that got no note. Their lists are empty.
    unknown_ids : list of str
        Ids in the answers that were not asked for, with "" for a note that has no id.
    n_rejected : int
        Mechanical Turk assignments left out because their status is Rejected.
    display_columns : list of str
        Columns that the sheet marks as display-only. Keep them out of the features.
    """

    notes: Any = field(repr=False)
    missing_ids: list[str] = field(repr=False)
    unknown_ids: list[str] = field(repr=False)
    n_rejected: int
    display_columns: list[str]

    def agreement(self, embedder: Any = None) -> Agreement:
        """Compare replicates with random pairs of notes. Both means are exact, not sampled.

        Parameters
        ----------
        embedder : str, path, transformer or callable, optional
            As for the estimators. The default is character n-gram TF-IDF.
        """
        check_embedder(embedder)
        strings = sorted({note for notes in self.notes for note in notes})
        if not strings:
            return Agreement(replicates=np.nan, random_pairs=np.nan, n_pairs=0)
        vectors = sparse.csr_array(embed(strings, embedder))
        known = abs(vectors).sum(axis=1) > 0
        position = {string: k for k, string in enumerate(strings)}
        rows = np.repeat(np.arange(len(self.notes)), [len(notes) for notes in self.notes])
        which = np.array([position[note] for notes in self.notes for note in notes])
        tally = sparse.csr_array(
            (known[which].astype(np.float64), (rows, which)), shape=(len(self.notes), len(strings))
        )
        # The squared length of a sum of unit vectors is the sum of all their dot products.
        sums, sizes = tally @ vectors, tally.sum(axis=1)
        within, overall = sums.power(2).sum(), np.square(sums.sum(axis=0)).sum()
        n_same, n_other = sizes @ (sizes - 1), sizes.sum() ** 2 - sizes @ sizes
        return Agreement(
            replicates=float((within - sizes.sum()) / n_same) if n_same else np.nan,
            random_pairs=float((overall - within) / n_other) if n_other else np.nan,
            n_pairs=int(n_same) // 2,
        )

    def __str__(self) -> str:
        n_rows, n_notes = len(self.notes), sum(map(len, self.notes))
        lines = [
            f"{count(n_notes, 'note')} on {n_rows - len(self.missing_ids):,} of {n_rows:,} rows."
        ]
        if self.missing_ids:
            lines.append(f"No note for the ids {listing(self.missing_ids)}.")
        if self.unknown_ids:
            lines.append(f"Left out the notes of unknown ids: {listing(self.unknown_ids)}.")
        if self.n_rejected:
            lines.append(f"Left out {count(self.n_rejected, 'rejected assignment')}.")
        return "\n".join(lines)


def read_answers(
    answers: Any,
    ids: Iterable[object],
    *,
    id_column: str = ID_COLUMN,
    note_columns: Sequence[str] | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | None = None,
) -> Answers:
    """Read filled sheets or Mechanical Turk results, and join their notes to rows by id.

    Lines may come in any order, and any number of lines and columns may hold notes on one row.

    Parameters
    ----------
    answers : path, DataFrame, or a list of them
        CSV, TSV, xlsx or Parquet files.
    ids : iterable
        The id of each row of the data, such as ``data.index`` or ``data["id"]``.
    id_column : str, default="id"
        The answers' column of ids. Mechanical Turk's ``Input.`` before it is understood.
    note_columns : list of str, optional
        The default is Mechanical Turk's ``Answer.*``, or else the columns called note, answer,
        response or explanation, with or without a number.
    encoding, separator, sheet : str, optional
        For a file in which they cannot be told.

    Returns
    -------
    Answers

    Raises
    ------
    ValueError
        If a file cannot be read, `ids` repeat, or no answer has a known id.
    """
    pandas = require("pandas", extra="cli", purpose="Reading answers")
    if isinstance(note_columns, str):
        note_columns = [note_columns]
    tables = []
    for source in answers if isinstance(answers, list | tuple) else [answers]:
        if isinstance(source, str | os.PathLike):
            expect = expected_names(id_column, note_columns)
            options = {"encoding": encoding, "separator": separator, "sheet": sheet}
            tables.append(read_table(source, expect=expect, header_row=None, **options))
        elif isinstance(source, pandas.DataFrame):
            tables.append(table_from_frame(source, source="answers"))
        else:
            raise ValueError(f"answers is a {type(source).__name__}. Pass a path or a DataFrame.")
    labels = ids if isinstance(ids, pandas.Series | pandas.Index) else pandas.Index(list(ids))
    joined = join_answers(
        tables, unique_ids(ids_as_column(labels, source="ids")), id_column, note_columns
    )
    joined.notes.index = labels.index if isinstance(labels, pandas.Series) else labels
    return joined


def expected_names(id_column: str, note_columns: Sequence[str] | None) -> list[str]:
    """Names by which the header of a file of answers can be recognised."""
    return [id_column, ID_COLUMN, f"Input.{ID_COLUMN}", "note", "note_1", *(note_columns or ())]


def join_answers(
    tables: Sequence[Table], ids: Sequence[str], id_column: str, note_columns: Sequence[str] | None
) -> Answers:
    """`read_answers` for tables that have been read already."""
    pandas = require("pandas", extra="cli", purpose="Reading answers")
    positions = id_positions(ids)
    notes: list[list[str]] = [[] for _ in ids]
    unknown: dict[str, None] = {}
    display: dict[str, None] = {}
    n_rejected = 0
    for table in tables:
        rejected = np.zeros(len(table), dtype=bool)
        if "AssignmentStatus" in table:
            rejected = table["AssignmentStatus"].category_keys() == "rejected"
        n_rejected += int(rejected.sum())
        row_ids = _find(table, id_column, f"Input.{id_column}", ID_COLUMN, f"Input.{ID_COLUMN}")
        texts = [column.text()[~rejected] for column in _note_columns(table, note_columns)]
        for cell, *written in zip(row_ids.ids()[~rejected], *texts, strict=True):
            found = [unescape_formula(note) for note in written if note not in ("", _TURK_BLANK)]
            if (row_id := unescape_formula(cell)) in positions:
                notes[positions[row_id]] += found
            elif row_id or found:
                unknown[row_id] = None
        for name in (name.removeprefix("Input.") for name in table.names):
            if name.lower().startswith(DISPLAY_PREFIX):
                display[name[len(DISPLAY_PREFIX) :]] = None
    if unknown and not any(notes):
        raise ValueError(
            f"No note belongs to a known id: the answers have the ids {listing(unknown, 3)}, and "
            f"the data {listing(ids, 3)}. Use the ids with which the sheet was exported."
        )
    return Answers(
        notes=pandas.Series(notes, index=list(ids), dtype=object, name="notes"),
        missing_ids=[row_id for row_id, found in zip(ids, notes, strict=True) if not found],
        unknown_ids=list(unknown),
        n_rejected=n_rejected,
        display_columns=list(display),
    )


def _find(table: Table, *names: str) -> Column:
    """The first of the names that the table has; the error is about the very first."""
    return table[next((name for name in names if name in table), names[0])]


def _note_columns(table: Table, names: Sequence[str] | None) -> list[Column]:
    if names:
        return [_find(table, name, f"Answer.{name}") for name in names]
    fields = [column for column in table if fold(column.name).startswith("answer.")]
    if notes := [c for c in fields or table if _NOTE_NAME.fullmatch(name_key(c.name))]:
        return notes
    if len({name_key(column.name).rstrip("0123456789") for column in fields}) == 1:
        return fields
    raise InputError(
        "Cannot tell which columns of {source} hold the notes: it has {names}. Name them with "
        "{arg.note_columns}.",
        source=table.source,
        names=listing([column.name for column in fields or table], 12),
    )
