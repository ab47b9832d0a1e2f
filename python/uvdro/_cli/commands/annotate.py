"""``uvdro annotate export | import``: sheets for annotators, and their answers."""

import argparse
import re
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from uvdro._cli.columns import describe_file
from uvdro._cli.console import Console
from uvdro._cli.files import add_file, read_file
from uvdro._cli.notes import add_id, id_column, join_sheets, read_sheets, row_ids
from uvdro._cli.outputs import (
    OutputKind,
    add_force,
    check_outputs,
    read_end,
)
from uvdro._cli.parser import COLUMNS, Commands, add_command, add_seed, whole_number
from uvdro._io.sheets.answers import Answers, notes_in
from uvdro._io.sheets.choices import CHOICES_COLUMN, SEPARATOR
from uvdro._io.sheets.export import DEFAULT_QUESTION, SUFFIXES, write_sheet
from uvdro._io.sheets.ids import ASKED_COLUMN, DISPLAY_PREFIX, ID_COLUMN, KEY_COLUMN, KEY_PREFIX
from uvdro._io.sheets.label_studio import configuration_path
from uvdro._io.tables import Table, write_csv
from uvdro._utils.wording import count

_EXPORT_EXAMPLE = "uvdro annotate export data.csv --target outcome --output sheet.csv"
_IMPORT_EXAMPLE = "uvdro annotate import data.csv answers.csv --output notes.csv"
_CHOICES: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "TEXT"}
_NOTES_HEADER = re.compile(
    rb"(\xef\xbb\xbf)?id([,\t](display_[^,\t]*|uvdro_id|choices|note_\d+|rows_asked))+\r?\n"
)
# Whether a sheet may be replaced is for `write_sheet` to say, in Python too.
_SHEET = OutputKind("a sheet", "CSV or JSON", SUFFIXES, lambda _: True)
_CONFIGURATION = OutputKind("a configuration", "XML", [".xml"], lambda _: True)
_NOTES = OutputKind(
    "a file of notes",
    "CSV",
    [".csv", ".tsv", ".txt"],
    lambda path: bool(_NOTES_HEADER.match(read_end(path))),
)


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "annotate",
        help="write a sheet for annotators, or read their answers",
        description="Collect notes or labels on what the features leave out.",
        epilog=f"example:\n  {_EXPORT_EXAMPLE}\n  {_IMPORT_EXAMPLE}",
    )
    steps = parser.add_subparsers(title="steps", metavar="STEP", required=True)

    export = add_command(
        steps,
        "export",
        run_export,
        summary="write a sheet to fill in, or tasks for Label Studio",
        example=_EXPORT_EXAMPLE,
    )
    add_file(export)
    export.add_argument("--target", required=True, metavar="COL", help="the label to explain")
    export.add_argument(
        "--output",
        type=Path,
        required=True,
        metavar="SHEET",
        help="CSV; or .json for Label Studio, with its labelling configuration beside it as .xml",
    )
    export.add_argument("--features", **COLUMNS, help="features to show (default: all but ids)")
    export.add_argument("--display", **COLUMNS, help="context to show that is never a feature")
    export.add_argument("--image", metavar="COL", help="each row's image path or URL")
    export.add_argument("--question", default=DEFAULT_QUESTION, metavar="TEXT", help="what to ask")
    export.add_argument("--choices", **_CHOICES, help="fixed answers, which come back as labels")
    export.add_argument(
        "--rows", type=whole_number(1), metavar="N", help="only the N rows most worth asking about"
    )
    export.add_argument(
        "--overwrite",
        "--force",
        action="store_true",
        help="replace the file; answers on it are first copied",
    )
    group = export.add_advanced_group("the sheet's form")
    add_id(group)
    add_seed(group, "draws the rows")
    group.add_argument(
        "--replicates",
        type=whole_number(1),
        default=2,
        metavar="K",
        help="notes a row (default: 2)",
    )
    group.add_argument(
        "--layout", choices=["wide", "long"], default="wide", help="a line a row, or a line a note"
    )

    collect = add_command(
        steps,
        "import",
        run_import,
        summary="join answers to rows by id, check them, and write the notes for uvdro compare",
        example=_IMPORT_EXAMPLE,
    )
    add_file(collect)
    add_force(collect)
    collect.add_argument(
        "answers",
        type=Path,
        nargs="+",
        metavar="ANSWERS",
        help="filled sheets, or exports of Label Studio, Qualtrics or Mechanical Turk",
    )
    collect.add_argument("--output", type=Path, metavar="CSV", help="for uvdro compare --notes")
    collect.add_argument("--text", **COLUMNS, help="the columns of ANSWERS that hold notes")
    collect.add_argument(
        "--choices", **_CHOICES, help="fixed answers, if ANSWERS does not list them"
    )
    group = collect.add_advanced_group("joining and checking")
    add_id(group)
    group.add_argument(
        "--embedder", metavar="NAME", help="a sentence-transformers model, for agreement"
    )


def run_export(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    configuration, args.force = configuration_path(args.output), args.overwrite
    check_outputs(
        args, [(args.output, _SHEET), (configuration, _CONFIGURATION)], inputs=[args.file]
    )
    table = read_file(args, [args.target, args.id])
    name = id_column(table, args)
    written = write_sheet(
        table,
        row_ids(table, name),
        args.output,
        label=args.target,
        id_column=name,
        features=[column.name for column in table.select(args.features)] or None,
        display=[column.name for column in table.select(args.display)],
        image=args.image,
        question=args.question,
        choices=args.choices,
        rows=args.rows,
        random_state=args.seed,
        replicates=args.replicates,
        layout=args.layout,
        overwrite=args.overwrite,
    )
    remarks = describe_file(table) + written
    if name is None:
        remarks.append(
            "No column of ids was named with --id, so each id is a hash of its row. Sorting the "
            "file is safe; editing a row or adding a column changes the ids."
        )
    n_rows = args.rows or len(table)
    n_notes = n_rows * (1 if configuration and args.layout == "wide" else args.replicates)
    asked = f"{count(n_notes, 'answer' if args.choices else 'note')} on {count(n_rows, 'row')}"
    console.tell([*remarks, f"Wrote {args.output}, which asks for {asked}."])
    if configuration:
        console.say(
            f"Import it into a Label Studio project with the labelling setup {configuration}."
        )
    return {
        "n_rows": n_rows,
        "n_notes": n_notes,
        "output": args.output,
        "configuration": configuration,
        "remarks": remarks,
    }


def run_import(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    check_outputs(args, [(args.output, _NOTES)], inputs=[args.file, *args.answers])
    table = read_file(args, [args.id or ID_COLUMN])
    sheets = read_sheets(args.answers, table, args)
    answers, found = join_sheets(sheets, table, args, args.text, args.choices)
    if args.output and args.output.is_file() and not args.force:
        _refuse_to_lose_notes(args.output, answers)
    agreement = answers.agreement(args.embedder)
    remarks = describe_file(table) + found
    console.tell([*remarks, str(agreement)])
    if args.output:
        write_csv(args.output, _as_sheet(answers, table), for_excel=True)
        console.say(f"Wrote {args.output}; pass it to uvdro compare with --notes.")
    return {
        "n_rows": len(table),
        "n_notes": sum(map(len, answers.notes)),
        "missing_ids": answers.missing_ids,
        "unknown_ids": answers.unknown_ids,
        "n_rejected": answers.n_rejected,
        "n_repeated": answers.n_repeated,
        "n_asked": answers.n_asked or len(table),
        "labels": None if answers.labels is None else answers.labels.value_counts().to_dict(),
        "outside_choices": answers.outside_choices,
        "agreement": asdict(agreement),
        "output": args.output,
        "remarks": remarks,
    }


def _refuse_to_lose_notes(output: Path, answers: Answers) -> None:
    """A file that looks like ours may have been typed or corrected by hand."""
    new = {(row_id, note) for row_id, notes in answers.notes.items() for note in notes}
    if lost := (notes_in(output) or set()) - new:
        raise ValueError(
            f"{output} has {count(len(lost), 'note')} that these answers lack. Choose another "
            "name, or pass --force to replace it."
        )


def _as_sheet(answers: Answers, table: Table) -> dict[str, Any]:
    """The answers, with all that training must know of the sheet that asked for them."""
    ids = answers.notes.index
    columns = {ID_COLUMN: ids}
    for name in answers.display_columns:
        if name in table:
            columns[DISPLAY_PREFIX + name] = table[name].text()
    if answers.labels is not None:
        columns[KEY_COLUMN] = KEY_PREFIX + ids
        columns[CHOICES_COLUMN] = [SEPARATOR.join(answers.labels.cat.categories)] * len(ids)
    replicates = list(zip_longest(*answers.notes, fillvalue="")) or [("",) * len(ids)]
    columns |= {f"note_{k + 1}": notes for k, notes in enumerate(replicates)}
    if answers.n_asked is None:
        return columns
    asked = np.flatnonzero(ids.isin(answers.missing_ids) | (answers.notes.map(len) > 0))
    columns[ASKED_COLUMN] = [answers.n_asked] * len(ids)
    return {name: [cells[i] for i in asked] for name, cells in columns.items()}
