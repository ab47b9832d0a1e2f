"""The files that a command writes: checked before any work, and never over someone's own."""

import argparse
import errno
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from uvdro._cli.console import Console
from uvdro._results import Section, Summary, TextTable
from uvdro._results.render import SIGNATURE, as_page
from uvdro._utils.atomic import write_atomically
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
    is_replaceable: Callable[[Path], bool]  # whether a file is just an earlier output of this kind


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


def add_force(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--force", action="store_true", help="replace a file that is not an earlier such output"
    )


def check_outputs(
    args: argparse.Namespace,
    outputs: Iterable[tuple[Path | None, OutputKind]],
    *,
    inputs: Iterable[Path | None] = (),
) -> None:
    """Refuse an output that cannot be written, or that would cost a file. Needs `add_force`."""
    taken = [(path, "an input") for path in inputs if path]
    for output, kind in outputs:
        if output is None:
            continue
        for other, role in taken:
            exist = output.exists() and other.exists()
            if output.samefile(other) if exist else output.resolve() == other.resolve():
                raise ValueError(
                    f"{output} is {role}, and is not overwritten. Choose another name."
                )
        taken.append((output, "another output"))
        _check_writable(output)
        if output.suffix.lower() in _KNOWN_SUFFIXES - set(kind.suffixes):
            raise ValueError(
                f"Cannot write {output}: {kind.name} is written as {kind.format}. End its name "
                f"in {kind.suffixes[0]}."
            )
        has_content = output.is_file() and output.stat().st_size > 0
        if has_content and not args.force and not kind.is_replaceable(output):
            raise ValueError(
                f"{output} exists, and is not just {kind.name} that uvdro wrote. Choose another "
                "name, or pass --force to replace it."
            )
        if kind is REPORT:
            require("matplotlib.figure", extra="cli", purpose="--report")


def _check_writable(output: Path) -> None:
    folder = output.resolve().parent
    if output.is_dir():
        raise ValueError(f"{output} is a folder. Name a file to write.")
    if not folder.is_dir():
        raise ValueError(f"Cannot write {output}: there is no folder {output.parent}.")
    needed = [output] if output.exists() else []
    if output.is_file() or not output.exists():  # a file is replaced by renaming a draft beside it
        needed.append(folder)
    for path in needed:
        if not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)


def write_report(
    path: Path, summary: Summary, console: Console, *readings: list[str] | TextTable
) -> None:
    """Write the page of `summary`, with the command's warnings and how it read its input."""
    sections = [
        Section("Warnings", [console.warnings]),
        *summary.sections,
        Section("What was read and decided", readings),
    ]
    write_atomically(path, as_page(replace(summary, sections=sections)))
    console.say(f"Wrote {path}.")
