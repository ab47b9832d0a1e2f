"""What one file of answers says, whichever tool wrote it: a submission for each line."""

import re
from collections.abc import Hashable, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from uvdro._io.sheets.ids import ID_COLUMN, KEY_COLUMN, KEY_PREFIX
from uvdro._io.tables import Column, Table, unescape_formula
from uvdro._io.tables.cells import cell_text, fold, name_key, nested_value, unpack
from uvdro._io.tables.column import Objects, Origin
from uvdro._io.tables.read import table_from_records
from uvdro._utils.messages import InputError, arg, listing
from uvdro._utils.typing import BoolArray

_NOTE_NAME = re.compile(r"(answer\.)?(note|answer|response|explanation)s?\d*(\.\d+)?")
_SURVEY_QUESTION = re.compile(r"q(id)?\d+(text)?")
# Qualtrics' Status of previews, tests and spam, as a word or as a code.
_NO_RESPONSE = re.compile(r".*(preview|test|spam).*|1|2|8|9|12|17|40")
_WITHDRAWN = {"discarded", "draft", "rejected"}
# Together these tell a submission from all others. Label Studio's numbers start again at 1 on
# each server, hence the time.
_IDENTITIES = (("AssignmentId",), ("ResponseId",), ("annotation_id", "created_at"))


class Submission(NamedTuple):
    """One person's answers on one row."""

    identity: Hashable  # the same in every download that holds it
    row_id: str
    notes: list[str]
    rejected: bool
    recency: tuple[bool, str]  # whether it has been reviewed, and when it last changed


def read_submissions(
    table: Table, positions: Mapping[str, int], id_column: str, note_columns: Sequence[str] | None
) -> list[Submission]:
    """`positions` holds the ids of the data."""
    ids = line_ids(table, id_column, positions)
    columns = [_standing_notes(table, column) for column in _note_columns(table, note_columns)]
    status, changed = _cells(table, "AssignmentStatus"), _cells(table, "updated_at")
    rejected = (void_rows(table) | _is_withdrawn(_cells(table, "status"))).tolist()
    names = next((names for names in _IDENTITIES if names[0] in table), _IDENTITIES[0])
    blank = None
    if survey := _survey_columns(table):
        names, blank = survey[:1], "-99"  # for a question that was seen but not answered
    identities = zip(*(_cells(table, name) for name in names), strict=True)
    return [
        Submission(
            (*identity, positions.get(ids[i], ids[i])) if identity[0] else object(),
            ids[i],
            [unescape_formula(note) for column in columns for note in column[i] if note != blank],
            rejected[i],
            (fold(status[i]) in ("approved", "rejected"), changed[i]),
        )
        for i, identity in enumerate(identities)
    ]


def void_rows(table: Table) -> BoolArray:
    """The rows that a tool marks as no response: previews, tests, spam and rejected assignments."""
    void = _is_withdrawn(_cells(table, "AssignmentStatus"))
    if survey := _survey_columns(table):
        void |= [bool(_NO_RESPONSE.fullmatch(fold(word))) for word in _cells(table, survey[1])]
    return void


def _survey_columns(table: Table) -> tuple[str, str] | None:
    """The names under which a Qualtrics export has its responses' ids and status."""
    for names in (("ResponseId", "Status"), ("V1", "V7")):
        if names[0] in table and any(cell.startswith("R_") for cell in table[names[0]].spelt):
            return names
    return None


def _is_withdrawn(statuses: Objects) -> BoolArray:
    return np.array([status.lower() in _WITHDRAWN for status in statuses])


def _standing_notes(table: Table, column: Column) -> Sequence[list[str]]:
    """Argilla lists each response's status in a column beside the responses."""
    if (name := f"{column.name}.status") not in table:
        return list(column.notes())
    found = []
    for cell, statuses in zip(column.text(), table[name].notes(), strict=True):
        responses = value if isinstance(value := nested_value(cell), list) else [cell]
        pairs = zip_longest(responses, statuses, fillvalue="")
        found.append(
            [n for r, s in pairs if s.lower() not in _WITHDRAWN for n in unpack(cell_text(r))]
        )
    return found


def sheet_column(table: Table, *names: str) -> Column | None:
    """The first of these columns that the table has, also under Mechanical Turk's prefix."""
    spellings = (prefix + name for name in names for prefix in ("", "Input."))
    return next((table[name] for name in spellings if name in table), None)


def line_ids(table: Table, id_column: str, positions: Mapping[str, int]) -> list[str]:
    """The row that each line is about. Raise if the file cannot be trusted to say."""
    key = sheet_column(table, KEY_COLUMN)
    if id_column != ID_COLUMN and (named := sheet_column(table, id_column)):
        key = key if named.name == getattr(key, "name", None) else None
    column = sheet_column(table, id_column, ID_COLUMN) or key or table[id_column]
    ids = [unescape_formula(cell) for cell in column.ids()]
    renumbered = (
        sum(name in table for name in ("annotation_id", "annotator", "lead_time")) > 1
        and name_key(column.name) == ID_COLUMN
        and all(cell.isdecimal() and not cell.startswith("0") for cell in ids)
    )
    if key is None:
        if renumbered:
            raise InputError(
                f"{table.source} is a Label Studio export with no column {KEY_COLUMN!r}. Its "
                "column 'id' may hold Label Studio's task numbers, which would put notes on the "
                "wrong rows. Export the project as JSON (not JSON-MIN), which keeps your ids, or "
                f"name another column of ids with {arg.id_column}."
            )
        return ids
    keys = [cell.removeprefix(KEY_PREFIX) for cell in key.ids()]
    places = ([positions.get(cell, cell) for cell in pair] for pair in zip(keys, ids, strict=True))
    differ = np.array(["" not in (k, i) and k != i for k, i in places])
    if renumbered or 2 * differ.sum() > np.count_nonzero(key.ids() != ""):  # a tool replaced `id`
        return keys
    if (clash := differ & [cell in positions for cell in ids]).any():
        raise InputError(
            f"{column.cite(clash)} is another row's id than the {key.name} beside it, so the "
            "line cannot be joined. Correct one of the two."
        )
    return [i if edited else k or i for k, i, edited in zip(keys, ids, differ, strict=True)]


def _cells(table: Table, name: str) -> Objects:
    return table[name].ids() if name in table else np.full(len(table), "", dtype=object)


def answer_fields(table: Table) -> Table:
    """The table that has the answers: a Mechanical Turk form can pack them into one JSON cell."""
    if "Answer.taskAnswers" not in table:
        return table
    lines = []
    for cell in table["Answer.taskAnswers"].text():
        form: Any = nested_value(cell)
        form = form[0] if isinstance(form, list) and len(form) == 1 else form
        lines.append(form if isinstance(form, dict) else {"taskAnswers": cell} if cell else {})
    fields = [{f"Answer.{name}": answer for name, answer in line.items()} for line in lines]
    return table_from_records(fields, Origin(table.source)) if any(fields) else table


def named_column(table: Table, name: str) -> Column | None:
    """The column of answers that the user calls `name`."""
    for source in (table, answer_fields(table)):
        for spelling in (name, f"Answer.{name}"):
            if spelling in source:
                return source[spelling]
    return None


def _note_columns(table: Table, names: Sequence[str] | None) -> list[Column]:
    if names:
        return [named_column(table, name) or answer_fields(table)[name] for name in names]
    fields = [column for column in answer_fields(table) if fold(column.name).startswith("answer.")]
    if notes := [c for c in fields or table if _NOTE_NAME.fullmatch(name_key(c.name))]:
        return notes
    if len({name_key(column.name).rstrip("0123456789") for column in fields}) == 1:
        return fields
    questions = [column for column in table if _SURVEY_QUESTION.fullmatch(name_key(column.name))]
    if len(questions) == 1:
        return questions
    names = listing([column.name for column in fields or questions or table], 12)
    raise InputError(
        f"Cannot tell which columns of {table.source} hold the notes: it has {names}. Name them "
        f"with {arg.note_columns}."
    )
