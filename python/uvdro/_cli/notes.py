"""Row ids and files of answers, as options that several commands share."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from uvdro._cli.columns import describe_file
from uvdro._cli.parser import given_options
from uvdro._io.sheets.answers import Answers, describe_answers, join_answers, read_answer_file
from uvdro._io.sheets.ids import ID_COLUMN, content_ids, id_positions, unique_ids
from uvdro._io.sheets.submissions import line_ids, sheet_column
from uvdro._io.tables import Column, Table

_CHECKED_LINES = 200


def add_id(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--id", metavar="COL", help="FILE's row ids (default: the column id, or a hash of the row)"
    )


def id_column(table: Table, args: argparse.Namespace) -> str | None:
    name = args.id or (ID_COLUMN if ID_COLUMN in table else None)
    return None if name is None else table[name].name


def row_ids(table: Table, name: str | None) -> list[str]:
    return content_ids(table) if name is None else unique_ids(table[name])


def read_sheets(paths: Sequence[Path], table: Table, args: argparse.Namespace) -> list[Table]:
    """Read files of answers about the rows of `table`."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError("A file of answers is named twice, so its notes would count twice.")
    # A tool writes UTF-8 and commas whatever FILE has, so the options for FILE cannot bind.
    hints = given_options(args, ["encoding", "separator", "sheet"])
    name = id_column(table, args) or ID_COLUMN
    return [read_answer_file(path, name, args.text, as_hints=True, **hints) for path in paths]


def join_sheets(
    sheets: Sequence[Table],
    table: Table,
    args: argparse.Namespace,
    columns: Sequence[str],
    choices: Sequence[str] | None = None,
) -> tuple[Answers, list[str]]:
    """Join the answers to the rows of `table`, and say what was found."""
    name = id_column(table, args)
    ids = row_ids(table, name)
    for sheet in sheets if name else ():
        _check_same_ids(sheet, table, str(name))
    answers = join_answers(sheets, ids, name or ID_COLUMN, columns, choices)
    remarks = [remark for sheet in sheets for remark in describe_file(sheet)]
    return answers, remarks + describe_answers(answers)


def _check_same_ids(sheet: Table, table: Table, name: str) -> None:
    """Two columns of serial numbers would join without a complaint, and on the wrong rows."""
    if (features := sheet_column(sheet, "features")) is None:
        return
    owners = line_ids(sheet, name, id_positions(table[name].ids().tolist()))[:_CHECKED_LINES]
    lines = [
        dict(p.partition(": ")[::2] for p in c.split("; ")) for c in features.text()[: len(owners)]
    ]
    cells = {key: table[key].text() for key in set().union(*lines).intersection(table.names)}

    def count_matches(column: Column) -> int:
        """How many of the values that the sheet shows are those of the rows that it would join."""
        rows = id_positions(column.ids().tolist())
        pairs = ((rows[i], line) for i, line in zip(owners, lines, strict=True) if i in rows)
        return sum(line.get(key) == cells[key][row] for row, line in pairs for key in cells)

    n_matches = count_matches(table[name])
    if 2 * n_matches < sum(map(len, lines)):
        rivals = (column for column in table if len(column.distinct) == len(table))
        if count_matches(best := max(rivals, key=count_matches)) > n_matches:
            raise ValueError(
                f"The ids of {sheet.source} fit the column {best.name!r}, not {name!r}. Give the "
                "--id with which the sheet was exported."
            )
