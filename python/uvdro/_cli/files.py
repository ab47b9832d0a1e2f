"""The input table, and the options that settle how it is read."""

import argparse
import codecs
from collections.abc import Collection
from pathlib import Path
from typing import Any

from uvdro._cli.parser import COLUMNS, Parser, given_options, whole_number
from uvdro._io.table_model import TableModel
from uvdro._io.tables import Table, read_table
from uvdro._io.tables.cells import is_number
from uvdro._utils.optional import require


def add_file(parser: Parser) -> None:
    """Declare the input table, and the options that settle an ambiguous one."""
    formats = "CSV, TSV, Parquet, Excel, JSON Lines or Stata"
    parser.add_argument("file", type=Path, metavar="FILE", help=formats)
    add = (group := parser.add_advanced_group("reading FILE")).add_argument
    add("--encoding", type=_encoding, metavar="NAME", help="such as cp1251 or utf-16-le")
    add("--separator", type=_separator, metavar="CHAR", help="a character, or tab")
    add("--decimal", type=_decimal, metavar="{point,comma}", help="the decimal mark")
    codes: dict[str, Any] = COLUMNS | {"metavar": "[COL=]CODE"}
    add("--na-values", **codes, help="codes for a missing value, such as -999 or age=99")
    add("--dates", choices=["day-first", "month-first"], help="as in 01/02/2024")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add = group.add_mutually_exclusive_group().add_argument
    add("--header-row", type=whole_number(1), metavar="N", help="the row that names the columns")
    add("--no-header", dest="header_row", action="store_const", const=0, help="use column1, ...")


def add_id(parser: argparse._ActionsContainer) -> None:
    purpose = "FILE's row ids (default: the column id, or a hash of the row)"
    parser.add_argument("--id", metavar="COL", help=purpose)


def _encoding(text: str) -> str:
    try:
        return codecs.lookup(text).name
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a known text encoding") from None


def _separator(text: str) -> str:
    character = {"tab": "\t", "\\t": "\t"}.get(text, text)
    if len(character) != 1 or not character.isascii() or character in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is not one character, such as ';', or tab")
    return character


def _decimal(text: str) -> str:
    if (mark := {"point": ".", "comma": ","}.get(text, text)) not in (".", ","):
        raise argparse.ArgumentTypeError(f"{text!r} is neither point nor comma")
    return mark


def _codes(setting: str) -> list[str]:
    """Split "-999,-200", but not "-999,0" or "refused, twice"."""
    return [setting] if is_number(setting) or {" ", "="} & set(setting) else setting.split(",")


def read_file(
    args: argparse.Namespace,
    expect: Collection[str | None],
    path: Path | None = None,
    *,
    model: TableModel | None = None,
) -> Table:
    """Read FILE, or another with its options. For a `model`, a row in doubt is kept."""
    require("pandas", extra="cli", purpose="This command")  # said now, not after a long fit
    table = read_table(
        path or args.file,
        expect=[name for name in expect if name],
        na_values=[code for setting in args.na_values for code in _codes(setting)],
        day_first=args.dates and args.dates == "day-first",
        every_row=model is not None,
        **given_options(args, ["encoding", "separator", "decimal", "sheet", "header_row"]),
    )
    for kind in ("number", "category"):
        names = getattr(args, f"as_{kind}", ())
        for column in table.select(name for name in names if path is None or name in table):
            column.forced = kind
    return table
