"""The files that a command writes: checked before any work, and never over someone's own."""

import argparse
import errno
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from uvdro._cli.parser import Parser
from uvdro._results.render import SIGNATURE
from uvdro._utils.messages import InputError
from uvdro._utils.optional import require

_KNOWN_SUFFIXES = {
    *(".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".parquet", ".feather", ".jsonl", ".dta"),
    *(".json", ".xml", ".html", ".htm", ".xhtml", ".svg", ".md", ".docx", ".pdf", ".png"),
    *(".gz", ".zip", ".pkl", ".pickle", ".joblib"),
}


class OutputKind(NamedTuple):
    name: str  # as in "a model"
    format: str  # as in "JSON"
    suffixes: Sequence[str]  # another format's is refused, since programs go by the name
    is_ours: Callable[[Path], bool] | None = None  # an earlier output; None if the command tells


def read_end(path: Path, *, last: bool = False) -> bytes:
    """The start of a file, or its end."""
    with path.open("rb") as stream:
        stream.seek(max(path.stat().st_size - 4096, 0) if last else 0)
        return stream.read(4096)


MODEL = OutputKind("a model", "JSON", [".json"], lambda path: b'"uvdro-model"' in read_end(path))
REPORT = OutputKind(
    "a report",
    "HTML",
    [".html", ".htm"],
    lambda path: SIGNATURE.encode() in read_end(path, last=True),
)


def add_output(parser: Parser, option: str, kind: OutputKind, purpose: str, **more: Any) -> None:
    """Declare a file to write. Every other path among the options is then an input."""
    action = parser.add_argument(option, type=Path, metavar=kind.format, help=purpose, **more)
    if "--force" not in parser._option_string_actions:
        purpose = "replace a file that is not an earlier such output"
        parser.add_argument("--force", action="store_true", help=purpose)
    parser.set_defaults(outputs=(parser.get_default("outputs") or {}) | {action.dest: kind})


def check_outputs(args: argparse.Namespace) -> None:
    """Refuse an output that cannot be written, or that would cost a file."""
    outputs: dict[str, OutputKind] = getattr(args, "outputs", {})
    values = (value for name, value in vars(args).items() if name not in outputs)
    given = (each for value in values for each in (value if isinstance(value, list) else [value]))
    taken = [(path, "an input") for path in given if isinstance(path, Path)]
    for name, kind in outputs.items():
        if (output := getattr(args, name)) is None:
            continue
        for other, role in taken:
            exist = output.exists() and other.exists()
            if output.samefile(other) if exist else output.resolve() == other.resolve():
                raise InputError(
                    f"{output} is {role}, and is not overwritten. Choose another name."
                )
        taken.append((output, "another output"))
        _check_writable(output)
        if output.suffix.lower() in _KNOWN_SUFFIXES - set(kind.suffixes):
            raise InputError(
                f"Cannot write {output}: {kind.name} is written as {kind.format}. End its name "
                f"in {kind.suffixes[0]}."
            )
        if kind.is_ours:
            check_replaceable(args, kind.is_ours, name)
        if kind is REPORT:
            require("matplotlib.figure", extra="cli", purpose="--report")


def check_replaceable(
    args: argparse.Namespace, is_ours: Callable[[Path], bool], name: str = "output"
) -> None:
    output = getattr(args, name)
    if (
        output
        and output.is_file()
        and output.stat().st_size
        and not (args.force or is_ours(output))
    ):
        raise InputError(
            f"{output} exists, and is not just {args.outputs[name].name} that uvdro wrote. Choose "
            "another name, or pass --force to replace it."
        )


def _check_writable(output: Path) -> None:
    folder = output.resolve().parent
    if output.is_dir():
        raise InputError(f"{output} is a folder. Name a file to write.")
    if not folder.is_dir():
        raise InputError(f"Cannot write {output}: there is no folder {output.parent}.")
    needed = [output] if output.exists() else []
    if output.is_file() or not output.exists():  # a file is replaced by renaming a draft beside it
        needed.append(folder)
    for path in needed:
        if not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
