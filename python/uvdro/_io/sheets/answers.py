"""Answers read back from sheets and from annotation tools, joined to rows by id."""

import os
import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from uvdro._annotations.embedders import check_embedder
from uvdro._io.sheets.agreement import Agreement, measure_agreement
from uvdro._io.sheets.choices import check_choices, choices_on, spellings
from uvdro._io.sheets.ids import (
    ASKED_COLUMN,
    DISPLAY_PREFIX,
    ID_COLUMN,
    KEY_COLUMN,
    id_positions,
    read_ids,
)
from uvdro._io.sheets.label_studio import read_export
from uvdro._io.sheets.submissions import Submission, read_submissions, sheet_column
from uvdro._io.tables import Table, table_from_frame
from uvdro._io.tables.cells import label_key
from uvdro._io.tables.column import Origin
from uvdro._io.tables.convention import ReadOptions
from uvdro._io.tables.formats import read_bytes
from uvdro._io.tables.read import JSON, is_frame, parse_table
from uvdro._migrations import Upgraded
from uvdro._results import Result, Summary
from uvdro._utils.labels import majority
from uvdro._utils.messages import InputError, arg, count, listing
from uvdro._utils.optional import require


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Answers(Upgraded, Result):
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

    notes: Any
    missing_ids: list[str]
    unknown_ids: list[str]
    n_rejected: int
    display_columns: list[str]
    labels: Any = None
    outside_choices: Sequence[tuple[str, str]] = ()
    n_repeated: int = 0
    n_asked: int | None = None
    remarks: Sequence[str] = ()

    def agreement(self, embedder: Any = None) -> Agreement:
        """Compare replicates with random pairs of notes.

        Both means are exact for a closed question, and for notes on up to 5,000 rows. Beyond that
        they come from fixed samples of so many rows.

        Parameters
        ----------
        embedder : str, path, transformer or callable, optional
            As for the estimators. The default is character n-gram TF-IDF. Answers to a closed
            question are alike (1) or not (0).
        """
        check_embedder(embedder)
        return measure_agreement(list(self.notes), embedder, is_closed=self.labels is not None)

    def _summarize(self) -> Summary:
        names = ("missing_ids", "unknown_ids", "n_rejected", "n_repeated", "outside_choices")
        values = {name: getattr(self, name) for name in names} | {
            "n_notes": sum(map(len, self.notes)),
            "n_asked": self.n_asked or len(self.notes),
            "labels": None if self.labels is None else self.labels.value_counts().to_dict(),
        }
        rows = [{"id": i, "note": note} for i, notes in self.notes.items() for note in notes]
        return Summary("Answers", describe_answers(self), values=values, frames={"notes": rows})


def describe_answers(answers: Answers) -> list[str]:
    noun = "note" if answers.labels is None else "answer"
    sizes = np.array([len(notes) for notes in answers.notes])
    whole = (
        f"the {answers.n_asked:,} rows asked about" if answers.n_asked else count(len(sizes), "row")
    )
    lines = [f"{count(sizes.sum(), noun)} on {np.count_nonzero(sizes):,} of {whole}."]
    if answers.labels is not None:
        tally = (f"{label} ({n:,})" for label, n in answers.labels.value_counts(sort=False).items())
        lines.append(f"Labels: {', '.join(tally)}.")
        if n_tied := np.count_nonzero(sizes) - answers.labels.count():
            lines.append(f"No label for {count(n_tied, 'row')} on which the answers tie.")
    if answers.outside_choices:
        texts = dict.fromkeys(text[:40] for _, text in answers.outside_choices)
        lines.append(
            f"Left out {count(len(answers.outside_choices), 'answer')} outside the choices, "
            f"starting at the id {answers.outside_choices[0][0]!r}: {listing(texts)}."
        )
    if answers.missing_ids:
        lines.append(f"No {noun} for the ids {listing(answers.missing_ids)}.")
    if answers.unknown_ids:
        lines.append(f"Left out the {noun}s of unknown ids: {listing(answers.unknown_ids)}.")
    if answers.n_rejected:
        rejected = count(answers.n_rejected, "rejected assignment")
        lines.append(f"Left out {rejected} (a survey's previews and spam count as such).")
    if answers.n_repeated:
        lines.append(f"Counted {count(answers.n_repeated, 'repeated submission')} once.")
    return [*lines, *answers.remarks]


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
        Tables in any format that the commands read: sheets, or exports of Label Studio (also its
        JSON), Qualtrics, Argilla or Mechanical Turk.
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
            path = Path(source).resolve()
            tables[path] = read_answer_file(Path(source), id_column, note_columns, **options)
        elif is_frame(source):
            tables[len(tables)] = table_from_frame(source, Origin("answers"))
        else:
            raise InputError(f"answers is a {type(source).__name__}. Pass a path or a DataFrame.")
    ids = ids if isinstance(ids, pandas.Series | pandas.Index) else pandas.Index(list(ids))
    joined = join_answers(
        [*tables.values()], read_ids(ids, "ids"), id_column, note_columns, choices
    )
    joined.notes.index = ids.index if isinstance(ids, pandas.Series) else ids
    if joined.labels is not None:
        joined.labels.index = joined.notes.index
    remarks = [f"{table.source}: {text}" for table in tables.values() for text in table.remarks]
    return replace(joined, remarks=remarks)


def read_answer_file(
    path: Path, id_column: str, notes: Sequence[str] | None, **options: Any
) -> Table:
    """A table of answers, with the options of `read_table`, or Label Studio's JSON."""
    content = read_bytes(path)
    is_lines = ".jsonl" in path.suffixes or re.search(rb"}\s*\n\s*{", content[: 2**20])
    if JSON.match(content) and not is_lines:
        return read_export(content, path.name)
    ids = [id_column, ID_COLUMN, KEY_COLUMN]
    expect = [*ids, *(f"Input.{name}" for name in ids), "note", "note_1", *(notes or ())]
    return parse_table(content, Origin(path.name, ReadOptions(expect=expect, **options)))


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
        raise InputError(
            f"No answer is one of the choices {listing(allowed)}: they are "
            f"{listing(dict.fromkeys(note for _, note in outside), 3)}. Export the answers as "
            "text, not as codes."
        )
    if unknown and not any(notes):
        raise InputError(
            f"No note belongs to a known id: the answers have the ids {listing(unknown, 3)}, and "
            f"the data {listing(ids, 3)}. Use the ids with which the sheet was exported."
        )

    asked, n_asked = set(range(len(ids))), None
    sizes = [column.numbers() for table in tables if (column := sheet_column(table, ASKED_COLUMN))]
    if tables and len(sizes) == len(tables):
        asked = {positions[s.row_id] for s in submissions if s.row_id in positions}
        n_asked = int(np.nanmax([len(asked), *np.concatenate(sizes)]))
    marked = re.compile(rf"(?i)(?:Input\.)?{DISPLAY_PREFIX}(.*)")
    display = [m[1] for table in tables for m in map(marked.fullmatch, table.names) if m]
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
            f"{tables[listed.index(max(listed))].source} answers a closed question, and "
            f"{tables[listed.index([])].source} lists no choices. Read them separately or, if both "
            f"answer that question, give its {arg.choices}."
        )
    return list(dict.fromkeys(choice for choices in listed for choice in choices))
