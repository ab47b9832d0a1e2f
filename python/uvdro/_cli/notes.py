"""Row ids and files of answers, as options that several commands share."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from uvdro._cli.columns import describe_file
from uvdro._cli.parser import read_file
from uvdro._io.sheets.answers import Answers, expected_names, join_answers
from uvdro._io.sheets.ids import ID_COLUMN, content_ids, unique_ids
from uvdro._io.tables import Table, read_table


def add_id(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--id", metavar="COL", help="FILE's row ids (default: the column id, or a hash of the row)"
    )


def id_column(table: Table, args: argparse.Namespace) -> str | None:
    name = args.id or (ID_COLUMN if ID_COLUMN in table else None)
    return None if name is None else table[name].name


def row_ids(table: Table, name: str | None) -> list[str]:
    return content_ids(table) if name is None else unique_ids(table[name])


def read_notes(
    paths: Sequence[Path], table: Table, args: argparse.Namespace, columns: Sequence[str]
) -> tuple[Answers, list[str]]:
    """Join files of answers to the rows of `table`, and say what was found."""
    name = id_column(table, args)
    expect = expected_names(name or ID_COLUMN, columns)
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError("A file of answers is named twice, so its notes would count twice.")
    files = []
    for path in paths:
        try:
            files.append(read_table(path, expect=expect))
        except ValueError:  # the options for FILE may settle this file too
            files.append(read_file(args, expect, path))
        if name:
            _check_same_ids(files[-1], name)
    answers = join_answers(files, row_ids(table, name), name or ID_COLUMN, columns)
    remarks = [remark for file in files for remark in describe_file(file)]
    return answers, remarks + str(answers).splitlines()


def _check_same_ids(sheet: Table, name: str) -> None:
    """Two columns of serial numbers would join without a complaint, and on the wrong rows."""
    for column in (sheet[key] for key in ("features", "Input.features") if key in sheet):
        shown = dict(part.partition(": ")[::2] for part in column.text()[0].split("; "))
        own = next((sheet[key].ids()[0] for key in ("id", "Input.id") if key in sheet), None)
        if shown.get(name, own) != own:
            raise ValueError(
                f"The ids of {sheet.source} are not those of the column {name!r}. Give the --id "
                "with which the sheet was exported."
            )
