"""The input table, and the options that settle how it is read."""

import argparse
import codecs
from collections.abc import Collection
from pathlib import Path

from uvdro._cli.parser import Parser, given_options, whole_number
from uvdro._io.table_model import TableModel
from uvdro._io.tables import Table, read_table
from uvdro._io.tables.cells import is_number
from uvdro._utils.optional import require


def add_file(parser: Parser) -> None:
    """Declare the input table, and the options that settle an ambiguous one."""
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="CSV, TSV, Parquet, Excel, JSON Lines or Stata"
    )
    group = parser.add_advanced_group("reading FILE")
    group.add_argument(
        "--encoding", type=_encoding, metavar="NAME", help="such as cp1251 or utf-16-le"
    )
    group.add_argument("--separator", type=_separator, metavar="CHAR", help="a character, or tab")
    group.add_argument("--decimal", type=_decimal, metavar="{point,comma}", help="the decimal mark")
    group.add_argument(
        "--na-values",
        nargs="+",
        action="extend",
        default=[],
        metavar="[COL=]CODE",
        help="codes for a missing value, such as -999 or age=99; a model remembers them",
    )
    group.add_argument("--dates", choices=["day-first", "month-first"], help="as in 01/02/2024")
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    header = group.add_mutually_exclusive_group()
    header.add_argument(
        "--header-row", type=whole_number(1), metavar="N", help="the row that names the columns"
    )
    header.add_argument(
        "--no-header",
        dest="header_row",
        action="store_const",
        const=0,
        help="call the columns column1, column2, ...",
    )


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
    mark = {"point": ".", "comma": ","}.get(text, text)
    if mark not in (".", ","):
        raise argparse.ArgumentTypeError(f"{text!r} is neither point nor comma")
    return mark


def _codes(setting: str) -> list[str]:
    """Split "-999,-200", but not "-999,0" or "refused, twice"."""
    return (
        [setting] if is_number(setting) or " " in setting or "=" in setting else setting.split(",")
    )


def read_file(
    args: argparse.Namespace,
    expect: Collection[str | None],
    path: Path | None = None,
    *,
    model: TableModel | None = None,
) -> Table:
    """Read the table that `add_file` declared, or another with the same options.

    For a `model` to predict, a row is kept wherever there is doubt that it is one.
    """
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
