"""The annotations that a command is given: columns of its table, and files of answers."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from uvdro._cli.columns import describe_file
from uvdro._cli.parser import COLUMNS, Parser, given_options
from uvdro._io.features.outcomes import read_quantity
from uvdro._io.sheets.answers import Answers, describe_answers, join_answers, read_answer_file
from uvdro._io.sheets.choices import choices_on
from uvdro._io.sheets.ids import DISPLAY_PREFIX, ID_COLUMN, id_positions, row_ids
from uvdro._io.sheets.submissions import line_ids, named_column, sheet_column
from uvdro._io.tables import Column, Table
from uvdro._utils.messages import InputError, listing
from uvdro._utils.typing import IndexArray

_CHECKED_LINES = 200
_FILES: Any = {"type": Path, "nargs": "+", "action": "extend", "metavar": "FILE"}


class TableAnnotations(NamedTuple):
    columns: dict[str, Any]
    metrics: dict[str, str]
    roles: dict[str, list[Column]]
    left_out: dict[str, str]  # columns that a sheet bars from the features, and why
    remarks: list[str]


def add_annotation_options(parser: Parser, *, default_embedder: str) -> None:
    group = parser.add_argument_group("annotations (used in training only, never as features)")
    group.add_argument("--text", **COLUMNS, help="notes: columns of FILE, or of the --notes files")
    group.add_argument("--category", **COLUMNS, help="labels, such as a site")
    group.add_argument("--numeric", **COLUMNS, help="quantities")
    group.add_argument("--notes", **_FILES, help="filled sheets or a tool's exports, joined by id")
    group = parser.add_advanced_group("embedding notes")
    embedder = f"a sentence-transformers model (default: {default_embedder})"
    group.add_argument("--embedder", metavar="NAME", help=embedder)
    group.add_argument(
        "--text-columns",
        choices=["replicates", "separate"],
        help="whether text columns describe one thing (the default) or one each",
    )
    group.add_argument(
        "--replicate-distance",
        choices=["mean_embedding", "mean_distance"],
        help="how replicates combine (default: mean_embedding)",
    )


def read_annotations(
    file: Table, table: Table, kept: IndexArray, args: argparse.Namespace
) -> TableAnnotations:
    """`table` has the rows `kept` of `file`. An open sheet has first claim on a name in --text."""
    sheets = read_sheets(args.notes or (), table, args)
    theirs = [
        name
        for name in args.text
        if any(named_column(s, name) and not (choices_on(s) and name in table) for s in sheets)
    ]
    own = [name for name in args.text if name not in theirs]
    if sheets and (lost := [name for name in own if name not in table and "*" not in name]):
        raise InputError(
            f"Neither {table.source} nor {sheets[0].source} has a column {lost[0]!r}. The answers "
            f"have {listing(sheets[0].names, 15)}."
        )
    text, labels, numeric = map(table.select, (own, args.category, args.numeric))
    named = [*text, *labels, *numeric]
    if named and not sheets and all(column.is_blank.all() for column in named):
        raise InputError(f"No row has an annotation in {listing(c.name for c in named)}.")
    found = {column.name: (_notes(column), "text") for column in text}
    found |= {column.name: (column.labels(), "categorical") for column in labels}
    for column in numeric:
        values = np.ma.masked_invalid(read_quantity(column, "For labels, use --category instead."))
        scale = len(numeric) > 1 and values.count() and values.std()  # so that no unit dominates
        found[column.name] = values / (scale or 1.0), "euclidean"
    left_out = {n: "is display-only" for n in table.names if n.startswith(DISPLAY_PREFIX)}
    left_out |= {table[name].name: "holds notes" for name in theirs if name in table}
    remarks = []
    for closed in sorted({bool(choices_on(sheet)) for sheet in sheets}):
        alike = [sheet for sheet in sheets if bool(choices_on(sheet)) == closed]
        names = [name for name in theirs if any(named_column(s, name) for s in alike)]
        answers, said = join_sheets(alike, file, args, names)
        if not (named or any(answers.notes)):
            raise InputError(f"No row has an annotation in {listing(s.source for s in alike)}.")
        name, metric = ("answers", "categorical") if closed else ("notes", "text")
        cells = (answers.labels if closed else answers.notes).to_numpy(object, na_value=None)
        found[name + " from --notes" * (name in found)] = cells[kept], metric
        left_out |= {
            table[n].name: "is display-only" for n in answers.display_columns if n in table
        }
        remarks += said
    columns, metrics = ({name: pair[k] for name, pair in found.items()} for k in (0, 1))
    roles = {"text": text, "a category annotation": labels, "a numeric annotation": numeric}
    return TableAnnotations(columns, metrics, roles, left_out, remarks)


def _notes(column: Column) -> Any:
    notes = column.notes()
    return notes if max(map(len, notes)) > 1 else np.array(list(map("".join, notes)), dtype=object)


def id_column(table: Table, args: argparse.Namespace) -> str | None:
    return table[args.id or ID_COLUMN].name if args.id or ID_COLUMN in table else None


def read_sheets(paths: Sequence[Path], table: Table, args: argparse.Namespace) -> list[Table]:
    """A tool writes UTF-8 and commas whatever FILE has, so the options for FILE are only hints."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A file of answers is named twice, so its notes would count twice.")
    hints = given_options(args, ["encoding", "separator", "sheet"])
    name = id_column(table, args) or ID_COLUMN
    return [read_answer_file(path, name, args.text, as_hints=True, **hints) for path in paths]


def join_sheets(
    sheets: Sequence[Table], table: Table, args: argparse.Namespace, columns: Sequence[str]
) -> tuple[Answers, list[str]]:
    """Join the answers to the rows of `table`, and say what was found."""
    ids = row_ids(table, name := id_column(table, args))
    for sheet in sheets if name else ():
        _check_same_ids(sheet, table, str(name))
    answers = join_answers(sheets, ids, name or ID_COLUMN, columns, getattr(args, "choices", None))
    remarks = [remark for sheet in sheets for remark in describe_file(sheet)]
    return answers, remarks + describe_answers(answers)


def _check_same_ids(sheet: Table, table: Table, name: str) -> None:
    """Two columns of serial numbers would join without a complaint, and on the wrong rows."""
    if (features := sheet_column(sheet, "features")) is None:
        return
    owners = line_ids(sheet, name, id_positions(table[name].ids().tolist()))[:_CHECKED_LINES]
    shown = features.take(slice(_CHECKED_LINES)).text()
    lines = [dict(part.partition(": ")[::2] for part in cell.split("; ")) for cell in shown]
    cells = {key: table[key].text() for key in set().union(*lines).intersection(table.names)}

    def count_matches(column: Column) -> int:
        """How many of the values that the sheet shows are those of the rows that it would join."""
        rows = id_positions(column.ids().tolist())
        pairs = ((rows[i], line) for i, line in zip(owners, lines, strict=True) if i in rows)
        return sum(line.get(key) == cells[key][row] for row, line in pairs for key in cells)

    if 2 * (n_matches := count_matches(table[name])) < sum(map(len, lines)):
        rivals = (column for column in table if len(column.distinct) == len(table))
        if count_matches(best := max(rivals, key=count_matches)) > n_matches:
            raise InputError(
                f"The ids of {sheet.source} fit the column {best.name!r}, not {name!r}. Give the "
                "--id with which the sheet was exported."
            )
