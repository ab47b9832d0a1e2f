"""Answers read back from sheets and from annotation tools, joined to rows by id."""

import os
import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from uvdro._annotations.embedders import check_embedder, embed
from uvdro._io.sheets.choices import check_choices, choices_on, majority, spellings
from uvdro._io.sheets.ids import (
    ASKED_COLUMN,
    DISPLAY_PREFIX,
    ID_COLUMN,
    KEY_COLUMN,
    id_positions,
    ids_as_column,
    unique_ids,
)
from uvdro._io.sheets.label_studio import read_export
from uvdro._io.sheets.submissions import Submission, read_submissions, sheet_column
from uvdro._io.tables import Table, table_from_frame
from uvdro._io.tables.cells import label_key
from uvdro._io.tables.convention import ReadOptions
from uvdro._io.tables.formats import JSON, read_bytes
from uvdro._io.tables.read import is_frame, parse_table
from uvdro._migrations import Upgraded
from uvdro._utils.messages import InputError
from uvdro._utils.optional import require
from uvdro._utils.wording import count, listing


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


@dataclass(frozen=True, kw_only=True, eq=False)
class Answers(Upgraded):
    """Notes joined to their rows. Printing it gives a summary.

    Attributes
    ----------
    notes : pandas.Series
        A list of notes for each id asked for, in that order; pass it as ``annotations=``.
    missing_ids : list of str
        Ids that got no note. Their lists are empty. Rows that a sheet left out are not listed.
    unknown_ids : list of str
        Ids in the answers that were not asked for, with "" for a note that has no id.
    n_rejected : int
        Submissions left out for their status: Mechanical Turk's rejected assignments, and
        Qualtrics' previews, tests and spam.
    display_columns : list of str
        Columns that the sheet marks as display-only. Keep them out of the features.
    labels : pandas.Series of categories, or None
        For a closed question, each row's commonest answer; pass it as ``annotations=``. It is
        missing where there is no answer, or a tie. `notes` then holds the single answers.
    outside_choices : list of (str, str)
        The id and the text of each answer that is none of the choices. They are left out.
    n_repeated : int
        Submissions that came again, as in overlapping downloads, and count once.
    n_asked : int or None
        How many rows were asked about, if not all.
    remarks : list of str
        What reading the files took, such as rows skipped or an encoding assumed.
    """

    notes: Any = field(repr=False)
    missing_ids: list[str] = field(repr=False)
    unknown_ids: list[str] = field(repr=False)
    n_rejected: int
    display_columns: list[str]
    labels: Any = field(default=None, repr=False)
    outside_choices: Sequence[tuple[str, str]] = field(default=(), repr=False)
    n_repeated: int = 0
    n_asked: int | None = None
    remarks: Sequence[str] = field(default=(), repr=False)

    def agreement(self, embedder: Any = None) -> Agreement:
        """Compare replicates with random pairs of notes. Both means are exact, not sampled.

        Parameters
        ----------
        embedder : str, path, transformer or callable, optional
            As for the estimators. The default is character n-gram TF-IDF. Answers to a closed
            question are alike (1) or not (0).
        """
        check_embedder(embedder)
        strings = sorted({note for notes in self.notes for note in notes})
        if not strings:
            return Agreement(replicates=np.nan, random_pairs=np.nan, n_pairs=0)
        vectors = sparse.csr_array(
            embed(strings, embedder) if self.labels is None else np.eye(len(strings))
        )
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
        noun = "note" if self.labels is None else "answer"
        sizes = np.array([len(notes) for notes in self.notes])
        whole = (
            f"{len(sizes):,} rows"
            if self.n_asked is None
            else f"the {self.n_asked:,} rows asked about"
        )
        lines = [f"{count(sizes.sum(), noun)} on {np.count_nonzero(sizes):,} of {whole}."]
        if self.labels is not None:
            tally = (
                f"{label} ({n:,})" for label, n in self.labels.value_counts(sort=False).items()
            )
            lines.append(f"Labels: {', '.join(tally)}.")
            if n_tied := np.count_nonzero(sizes) - self.labels.count():
                lines.append(f"No label for {count(n_tied, 'row')} on which the answers tie.")
        if self.outside_choices:
            texts = dict.fromkeys(text[:40] for _, text in self.outside_choices)
            lines.append(
                f"Left out {count(len(self.outside_choices), 'answer')} outside the choices, "
                f"starting at the id {self.outside_choices[0][0]!r}: {listing(texts)}."
            )
        if self.missing_ids:
            lines.append(f"No {noun} for the ids {listing(self.missing_ids)}.")
        if self.unknown_ids:
            lines.append(f"Left out the {noun}s of unknown ids: {listing(self.unknown_ids)}.")
        if self.n_rejected:
            rejected = count(self.n_rejected, "rejected assignment")
            lines.append(f"Left out {rejected} (a survey's previews and spam count as such).")
        if self.n_repeated:
            lines.append(f"Counted {count(self.n_repeated, 'repeated submission')} once.")
        return "\n".join([*lines, *self.remarks])


def read_answers(
    answers: Any,
    ids: Iterable[object],
    *,
    id_column: str = ID_COLUMN,
    note_columns: Sequence[str] | None = None,
    choices: Iterable[object] | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | None = None,
) -> Answers:
    """Read filled sheets or an annotation tool's exports, and join their notes to rows by id.

    Lines may come in any order, and any number of lines and columns may hold notes on one row.

    Parameters
    ----------
    answers : path, DataFrame, or a list of them
        CSV, TSV, xlsx or Parquet files: sheets, or exports of Label Studio (also its JSON),
        Qualtrics or Mechanical Turk.
    ids : iterable
        The id of each row of the data, such as ``data.index`` or ``data["id"]``.
    id_column : str, default="id"
        The answers' column of ids, where they lack the ``uvdro_id`` of a sheet. Mechanical Turk's
        ``Input.`` before it is understood.
    note_columns : list of str, optional
        The default is Mechanical Turk's ``Answer.*``, or else the columns called note, answer,
        response or explanation, with or without a number, or else a survey's only question.
    choices : list, optional
        The answers to a closed question. The default is those that the sheet lists, if any.
    encoding, separator, sheet : str, optional
        For a file in which they cannot be told.

    Returns
    -------
    Answers

    Raises
    ------
    ValueError
        If a file cannot be read, `ids` repeat, no answer has a known id, or a tool may have
        replaced the ids with its own.
    """
    pandas = require("pandas", extra="cli", purpose="Reading answers")
    if isinstance(note_columns, str):
        note_columns = [note_columns]
    options = {"encoding": encoding, "separator": separator, "sheet": sheet}
    tables: dict[object, Table] = {}
    for source in answers if isinstance(answers, list | tuple) else [answers]:
        if isinstance(source, str | os.PathLike):  # a file that is named twice counts once
            tables[Path(source).resolve()] = read_answer_file(
                source, id_column, note_columns, **options
            )
        elif is_frame(source):
            tables[len(tables)] = table_from_frame(source, source="answers")
        else:
            raise ValueError(f"answers is a {type(source).__name__}. Pass a path or a DataFrame.")
    ids = ids if isinstance(ids, pandas.Series | pandas.Index) else pandas.Index(list(ids))
    known = unique_ids(ids_as_column(ids, source="ids"))
    joined = join_answers(list(tables.values()), known, id_column, note_columns, choices)
    joined.notes.index = ids.index if isinstance(ids, pandas.Series) else ids
    if joined.labels is not None:
        joined.labels.index = joined.notes.index
    remarks = [f"{table.source}: {text}" for table in tables.values() for text in table.remarks]
    return replace(joined, remarks=remarks)


def read_answer_file(
    path: str | os.PathLike[str], id_column: str, note_columns: Sequence[str] | None, **options: Any
) -> Table:
    """A table of answers, with the options of `read_table`, or Label Studio's JSON."""
    content, source = read_bytes(Path(path)), Path(path).name
    is_lines = ".jsonl" in Path(path).suffixes or re.search(rb"}\s*\n\s*{", content[: 2**20])
    if JSON.match(content) and not is_lines:
        return read_export(content, source)
    ids = [
        before + name for name in (id_column, ID_COLUMN, KEY_COLUMN) for before in ("", "Input.")
    ]
    expect = [*ids, "note", "note_1", *(note_columns or ())]
    return parse_table(content, source, ReadOptions(expect=expect, **options))


def join_answers(
    tables: Sequence[Table],
    ids: Sequence[str],
    id_column: str,
    note_columns: Sequence[str] | None,
    choices: Iterable[object] | None,
) -> Answers:
    """`read_answers` for tables that have been read already."""
    pandas = require("pandas", extra="cli", purpose="Reading answers")
    positions = id_positions(ids)
    files = [read_submissions(table, positions, id_column, note_columns) for table in tables]
    submissions = _once_each(files)
    allowed = check_choices(choices) or _shared_choices(tables)
    chosen = spellings(allowed)

    notes: list[list[str]] = [[] for _ in ids]
    unknown: dict[str, None] = {}
    outside = []
    for _, row_id, found, *_ in (s for s in submissions if not s.rejected):
        if row_id not in positions:
            unknown |= {row_id: None} if row_id or found else {}
        elif allowed:
            notes[positions[row_id]] += [chosen[k] for k in map(label_key, found) if k in chosen]
            outside += [(row_id, note) for note in found if label_key(note) not in chosen]
        else:
            notes[positions[row_id]] += found
    if outside and not any(notes):
        raise ValueError(
            f"No answer is one of the choices {listing(allowed)}: they are "
            f"{listing(dict.fromkeys(note for _, note in outside), 3)}. Export the answers as "
            "text, not as codes."
        )
    if unknown and not any(notes):
        raise ValueError(
            f"No note belongs to a known id: the answers have the ids {listing(unknown, 3)}, and "
            f"the data {listing(ids, 3)}. Use the ids with which the sheet was exported."
        )

    asked, n_asked = set(range(len(ids))), None
    sizes = [column.numbers() for table in tables if (column := sheet_column(table, ASKED_COLUMN))]
    if tables and len(sizes) == len(tables):
        asked = {positions[s.row_id] for s in submissions if s.row_id in positions}
        n_asked = int(np.nanmax([len(asked), *np.concatenate(sizes)]))
    names = (name.removeprefix("Input.") for table in tables for name in table.names)
    display = [
        name[len(DISPLAY_PREFIX) :] for name in names if name.lower().startswith(DISPLAY_PREFIX)
    ]
    labels = pandas.Categorical(list(map(majority, notes)), categories=allowed) if allowed else None
    return Answers(
        notes=pandas.Series(notes, index=list(ids), dtype=object, name="notes"),
        missing_ids=[ids[i] for i in sorted(asked) if not notes[i]],
        unknown_ids=list(unknown),
        n_rejected=sum(submission.rejected for submission in submissions),
        display_columns=list(dict.fromkeys(display)),
        labels=pandas.Series(labels, index=list(ids), name="labels") if allowed else None,
        outside_choices=outside,
        n_repeated=sum(map(len, files)) - len(submissions),
        n_asked=n_asked,
    )


def _once_each(files: Sequence[Sequence[Submission]]) -> list[Submission]:
    """Keep the latest version of each submission, whatever the order of the downloads."""
    latest: dict[Hashable, tuple[int, Submission]] = {}
    for number, submissions in enumerate(files):
        for new in submissions:
            file, old = latest.get(new.identity, (None, new))
            if file == number and new.recency == old.recency:  # one submission on several lines
                new = new._replace(notes=old.notes + [n for n in new.notes if n not in old.notes])
            if new.recency >= old.recency:
                latest[new.identity] = number, new
    return [submission for _, submission in latest.values()]


def _shared_choices(tables: Sequence[Table]) -> list[str]:
    listed = [choices_on(table) for table in tables]
    if any(listed) and not all(listed):
        raise InputError(
            "{closed} answers a closed question, and {open} lists no choices. Read them "
            "separately or, if both answer that question, give its {arg.choices}.",
            closed=tables[listed.index(max(listed))].source,
            open=tables[listed.index([])].source,
        )
    return list(dict.fromkeys(choice for choices in listed for choice in choices))
