"""Row ids and files of answers, as options that several commands share."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path

from uvdro._cli.columns import describe_file
from uvdro._io.sheets.answers import Answers, join_answers, read_answer_file
from uvdro._io.sheets.ids import ID_COLUMN, KEY_COLUMN, content_ids, id_positions, unique_ids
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
    return [_read_sheet(path, id_column(table, args) or ID_COLUMN, args) for path in paths]


def _read_sheet(path: Path, name: str, args: argparse.Namespace) -> Table:
    """Apply the options for FILE where they fit. Tools write UTF-8 and commas whatever FILE has."""
    encodings = ["utf-8", args.encoding, None] if args.encoding else [None]
    for encoding, separator in product(encodings, dict.fromkeys([args.separator, None])):
        with suppress(ValueError):
            sheet = read_answer_file(path, name, args.text, encoding=encoding, separator=separator)
            if sheet_column(sheet, name, ID_COLUMN, KEY_COLUMN):
                return sheet
    options = ("encoding", "separator", "sheet", "header_row")
    return read_answer_file(path, name, args.text, **{key: getattr(args, key) for key in options})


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
