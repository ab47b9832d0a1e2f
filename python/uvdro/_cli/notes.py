"""Row ids and files of answers, as options that several commands share."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from uvdro._cli.columns import describe_file
from uvdro._cli.parser import given_options
from uvdro._io.sheets.answers import Answers, join_answers, read_answer_file
from uvdro._io.sheets.ids import ID_COLUMN, content_ids, id_positions, unique_ids
from uvdro._io.sheets.submissions import line_ids, sheet_column
from uvdro._io.tables import Table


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
        _check_same_ids(sheet, str(name), ids)
    answers = join_answers(sheets, ids, name or ID_COLUMN, columns, choices)
    remarks = [remark for sheet in sheets for remark in describe_file(sheet)]
    return answers, remarks + str(answers).splitlines()


def _check_same_ids(sheet: Table, name: str, ids: Sequence[str]) -> None:
    """Two columns of serial numbers would join without a complaint, and on the wrong rows."""
    if (features := sheet_column(sheet, "features")) is None:
        return
    owners = line_ids(sheet, name, id_positions(ids))
    for cell, own in zip(features.text(), owners, strict=True):
        if (
            own
            and dict(part.partition(": ")[::2] for part in cell.split("; ")).get(name, own) != own
        ):
            raise ValueError(
                f"The ids of {sheet.source} are not those of the column {name!r}. Give the --id "
                "with which the sheet was exported."
            )
