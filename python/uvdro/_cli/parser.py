"""What the commands' options have in common."""

import argparse
import errno
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

from uvdro._cli.console import Console
from uvdro._io.tables import Table, read_table
from uvdro._io.tables.cells import is_number
from uvdro._utils.optional import require

Commands: TypeAlias = "argparse._SubParsersAction[Parser]"
Run: TypeAlias = Callable[[argparse.Namespace, Console], Mapping[str, Any]]

COLUMNS: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COL"}


class Parser(argparse.ArgumentParser):
    """Takes no abbreviations, which a new option would break, and fails with one line."""

    def __init__(self, **options: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(allow_abbrev=False, formatter_class=formatter, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"uvdro: error: {message}. See {self.prog} --help.\n")


def add_command(
    commands: Commands, name: str, run: Run, *, summary: str, example: str
) -> argparse.ArgumentParser:
    """Declare a command, with its example and ``--json``."""
    parser = commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=f"example:\n  {example}",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of text")
    parser.set_defaults(run=run)
    return parser


def whole_number(minimum: int) -> Callable[[str], int]:
    """An option type for integers from `minimum` up."""

    def parse(text: str) -> int:
        if not text.isdecimal() or not minimum <= int(text) < 2**32:
            raise argparse.ArgumentTypeError(
                f"{text!r} is not a whole number in [{minimum}, 2**32)"
            )
        return int(text)

    return parse


def option_name(parameter: str) -> str:
    return "--" + parameter.replace("_", "-")


def given_options(args: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    """The options that were given, so that the others keep the library's defaults."""
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def add_seed(parser: argparse._ActionsContainer, purpose: str) -> None:
    parser.add_argument(
        "--seed", type=whole_number(0), default=0, metavar="N", help=f"{purpose} (default: 0)"
    )


def add_file(parser: argparse.ArgumentParser) -> None:
    """Declare the input table, and the options that settle an ambiguous one."""
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="CSV or TSV (also .gz or .zip), Parquet or xlsx"
    )
    group = parser.add_argument_group("reading FILE (only needed when a message asks)")
    group.add_argument("--encoding", metavar="NAME", help="such as cp1251 or utf-16-le")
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
    args: argparse.Namespace, expect: Collection[str | None], path: Path | None = None
) -> Table:
    """Read the table that `add_file` declared, or another with the same options."""
    require("pandas", extra="cli", purpose="This command")  # said now, not after a long fit
    return read_table(
        path or args.file,
        expect=[name for name in expect if name],
        encoding=args.encoding,
        separator=args.separator,
        decimal=args.decimal,
        sheet=args.sheet,
        header_row=args.header_row,
        na_values=[code for setting in args.na_values for code in _codes(setting)],
    )


def check_outputs(outputs: Iterable[Path | None], *, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or would replace another file."""
    taken = [(path, "an input") for path in inputs if path]
    for output in filter(None, outputs):
        for other, role in taken:
            exist = output.exists() and other.exists()
            if output.samefile(other) if exist else output.resolve() == other.resolve():
                raise ValueError(
                    f"{output} is {role}, and is not overwritten. Choose another name."
                )
        folder = output.resolve().parent
        if output.is_dir():
            raise ValueError(f"{output} is a folder. Name a file to write.")
        if not folder.is_dir():
            raise ValueError(f"Cannot write {output}: there is no folder {output.parent}.")
        if not os.access(output if output.exists() else folder, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), output)
        taken.append((output, "another output"))
